"""The commands that make, read, export and delete versions, and those about jobs."""

from typing import Any

import click

from logitd.cli import arguments
from logitd.cli.arguments import ModelRef
from logitd.cli.calling import Run, command, unless_done
from logitd.cli.reports import show_version
from logitd.cli.terminal import (
    Document,
    count,
    metric,
    moment,
    open_answer,
    progress_bar,
    say,
    table,
)

_name = click.option("--name", "-n", required=True, help="The model that gets a new version.")


@command(options="TrainOptions")
@arguments.optional_file
@_name
def train(run: Run, file: str | None, name: str, **options: Any) -> None:
    """Fit a model's next version on a table.

    FILE is CSV, TSV, JSON, JSON Lines, Parquet or a workbook. Ctrl-C cancels the fit.
    """
    body = arguments.one_table(file, options)
    if not options.keys() & {"target", "like", "recorded"}:
        raise click.UsageError("Name the column to predict with --target.")
    with progress_bar("queued") as progress:
        version = run.client.train(name, body, progress=progress, **options)
    _announce(run, version)


train.sections = {
    "To begin with": "name target exclude like",
    "The outcome": "positive negative threshold points odds pdo true_base_rate",
    "The columns": "features numeric categorical dates text reference min_level_rows missing "
    "na_values on_unknown",
    "The fit": "form increasing decreasing log interactions offset penalty "
    "strength l1_ratio solver",
    "The rows": "weights counts trials group time dependence baselines",
    "The request": "force description source recorded since until columns decimal encoding sheet",
}


@command("import", options="ImportOptions")
@click.argument("file", type=arguments.FILE)
@_name
def import_model(run: Run, file: str, name: str, **options: Any) -> None:
    """Store an export, or a model fitted elsewhere."""
    _announce(run, run.client.import_model(name, arguments.table_at(file), **options))


@command(options="ReviseOptions")
@arguments.model_argument
def revise(run: Run, model: ModelRef, **options: Any) -> None:
    """Store a version with another threshold, without a new fit."""
    _announce(run, run.client.revise(*model, **options))


def _announce(run: Run, version: Document) -> None:
    run.answer(version, show_version)
    if run.as_json:
        return
    name, number = version["model"], version["version"]
    say("")
    if version["serving"]:
        say(f"Version {number} is being served.")
    else:
        force = " --force" if version["changes"] and version["changes"]["breaking"] else ""
        say(f"Version {number} is not served. To serve it: logitd promote {name} {number}{force}")


@command()
def jobs(run: Run) -> None:
    """List recent trainings, the newest first."""
    run.answer(run.client.jobs(), _show_jobs)


def _show_jobs(jobs: list[Document]) -> None:
    table(
        ["Job", "Model", ">Started (UTC)", "State"],
        ([job["id"], job["model"], moment(job["created_at"]), _state(job)] for job in jobs),
        empty="There are no jobs.",
    )


def _state(job: Document) -> str:
    if job["state"] == "running":
        return f"{job['stage']}, {job['progress']:.0%}"
    if job["state"] == "failed":
        return f"failed: {job['error']['code']}"
    return f"stored version {job['result']['version']}" if job["result"] else job["state"]


@command()
@click.argument("job")
def cancel(run: Run, job: str) -> None:
    """Stop a training."""
    run.answer(run.client.cancel(job), lambda job: say(f"Job {job['id']} is {job['state']}."))


@command("list")
@click.argument("name", required=False)
def list_models(run: Run, name: str | None) -> None:
    """List the models, or one model's versions."""
    if name is None:
        run.answer(run.client.models(), _show_models)
    else:
        run.answer(run.client.model(name), _show_versions)


def _show_models(models: list[Document]) -> None:
    table(
        ["Model", ">Serving", ">Latest", "Aliases", "Error"],
        (
            [
                model["name"],
                model["serving"],
                model["latest"],
                ", ".join(f"{alias}={number}" for alias, number in model["aliases"].items()),
                model["error"],
            ]
            for model in models
        ),
        empty="There are no models. `logitd train` makes one.",
    )


def _show_versions(model: Document) -> None:
    def row(version: Document) -> list[object]:
        number = version["version"]
        return [
            f"* {number}" if number == model["serving"] else number,
            moment(version.get("created_at")),
            count(version.get("rows")),
            metric(version.get("auc")),
            metric(version.get("log_loss")),
            ", ".join(alias for alias, at in model["aliases"].items() if at == number),
            version.get("error") or version["description"],
        ]

    titles = [">Version", ">Stored (UTC)", ">Rows", ">AUC", ">Log-loss", "Aliases", "Description"]
    table(titles, map(row, model["versions"]))
    say("* is being served", "dim")


@command()
@arguments.model_argument
def show(run: Run, model: ModelRef) -> None:
    """Print a version's effects, coefficients, metrics and notes."""
    run.answer(run.client.show(*model), show_version)


@command(options="ExportOptions")
@arguments.model_argument
@arguments.output_option
def export(run: Run, model: ModelRef, output: str, **options: Any) -> None:
    """Write a version as JSON, ONNX or SQL, or its scorecard as CSV.

    Without --format, the extension of --output says which.
    """
    if output.lower().endswith(".csv"):
        options.setdefault("format", "scorecard")
    options = arguments.with_format("ExportOptions", options, output)
    with open_answer(output) as file:
        file.write(run.client.export(*model, **options))


@command()
@arguments.model_argument
@arguments.yes_option
def delete(run: Run, model: ModelRef, yes: bool) -> None:
    """Delete one version (NAME@REF) or all of them (NAME)."""
    name, ref = model
    # The question names a number, so that a ref which moves meanwhile deletes no other version.
    number = ref if ref is None or ref.isdecimal() else run.client.show(name, ref)["version"]
    what = (
        f"every version and record of {name!r}"
        if number is None
        else f"version {number} of {name!r}"
    )
    arguments.confirm(f"delete {what}", yes)
    deleted = {"model": name, "version": None if number is None else int(number)}

    def is_done(code: str) -> bool:
        """A number that the history lacks was mistyped."""
        events = run.client.history(name) if code == "unknown_version" else []
        return any(event["version"] == deleted["version"] for event in events)

    with unless_done(run, f"Version {number} is deleted already.", is_done):
        if number is None:
            run.client.delete_model(name)
        else:
            run.client.delete_version(name, number)
        run.answer(deleted, f"Deleted {what}.")


COMMANDS = [train, import_model, revise, jobs, cancel, list_models, show, export, delete]
