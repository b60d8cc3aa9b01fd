"""The commands that make, use, read, export and delete versions, and those about jobs."""

import json
import os
import sys
from typing import IO, Any

import click

from logitd.cli import arguments, reports, terminal
from logitd.cli.arguments import ModelRef, in_flags
from logitd.cli.calling import Exit, Run, command, fail, unless_done
from logitd.cli.terminal import Document, Row, as_typed, metric, moment, say, table, tell
from logitd.phrases import counted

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
    with terminal.progress_bar("queued") as progress:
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
    run.answer(version, reports.show_version)
    if run.as_json:
        return
    name, number = version["model"], version["version"]
    say("")
    if version["serving"]:
        say(f"Version {number} is being served.")
    else:
        codes = {note["code"] for note in (version["changes"] or {}).get("breaking", ())}
        force = f" --force {','.join(sorted(codes))}" if codes else ""
        say(f"Version {number} is not served. To serve it: logitd promote {name} {number}{force}")


@command()
def jobs(run: Run) -> None:
    """List recent trainings, the newest first."""
    run.answer(run.client.jobs(), _show_jobs)


def _show_jobs(jobs: list[Document]) -> None:
    def row(job: Document) -> Row:
        started, state = moment(job["created_at"]), _state(job)
        return {"Job": job["id"], "Model": job["model"], ">Started (UTC)": started, "State": state}

    table(map(row, jobs), empty="There are no jobs.")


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


# Using a version

_WARNINGS = {
    "imputed": "was filled in with its training average",
    "out_of_range": "is far outside its training range",
}


@command(options="PredictOptions")
@arguments.model_argument
@click.argument("inputs", nargs=-1, metavar="[FILE | COLUMN=VALUE...]")
@arguments.output_option
def predict(
    run: Run, model: ModelRef, inputs: tuple[str, ...], output: str, **options: Any
) -> None:
    """Score a file, standard input or one row.

    A file gives CSV, in the same order. If some rows fail, the others are still written, and the
    exit code is 3.
    """
    if not inputs and sys.stdin.isatty():
        raise click.UsageError("Give a FILE, or one row as in age=34 weight=81.")
    first, *others = inputs or ("-",)
    if not others and ("=" not in first or os.path.exists(first)):
        _predict_table(run, model, arguments.table_at(first), output, options)
    elif output != "-":
        raise click.UsageError("--output is for a FILE. One row's answer is printed.")
    else:
        answer = run.client.predict(model.name, _row(inputs), ref=model.ref, **options)
        run.answer(answer, _show_row)


def _row(pairs: tuple[str, ...]) -> dict[str, str]:
    """The server reads a text as its input's type, and a blank as missing."""
    row: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or name in row:
            raise click.UsageError(f"Give one FILE, or each COLUMN=VALUE once, not {pair!r}.")
        row[name] = value
    return row


def _show_row(answer: Document) -> None:
    say(
        f"{as_typed(answer['outcome'])}: the probability of "
        f"{as_typed(answer['positive'])} is {answer['probability']:.4g} "
        f"(version {answer['version']}, threshold {answer['threshold']:g})"
    )
    if "score" in answer:
        say(f"Its score is {answer['score']}.")
    if "id" in answer:
        say(f"Its id is {answer['id']}.")
    if answer.get("probability_low") is not None:
        low, high = answer["probability_low"], answer["probability_high"]
        say(f"Its 95% interval is {low:.4g} to {high:.4g}.")
    for warning in answer.get("warnings", ()):
        tell(f"Warning: {warning['feature']} {_WARNINGS.get(warning['code'], warning['code'])}.")
    if explanation := answer.get("explanation"):
        say(explanation["sentence"])
        say("")
        average = {"feature": "(average row)", "value": "", "log_odds": explanation["baseline"]}
        average["points"] = explanation.get("baseline_points")
        table(map(_contribution, [average, *explanation["contributions"]]))


def _contribution(part: Document) -> Row:
    points = part.get("points")
    return {
        "Input": part["feature"],
        "Value": as_typed(part["value"]),
        ">Log-odds": f"{part['log_odds']:+.3f}",
        ">Points": None if points is None else f"{round(points, 1):+zg}",
    }


def _predict_table(
    run: Run, model: ModelRef, source: str | IO[bytes], output: str, options: Document
) -> None:
    until = "downloading" if output == "-" else None
    with terminal.open_answer(output) as file, terminal.progress_bar("scoring", until) as progress:
        scored = run.client.predict_file(
            model.name,
            source,
            file,
            ref=model.ref,
            format="json" if run.as_json else "csv",
            progress=progress,
            **options,
        )
    rows, failed = scored["rows"], scored["failed"]
    for note in scored["notes"]:
        tell(f"Note: {in_flags(note['message'])}")
    if output != "-":
        tell(f"Wrote {counted(rows, 'row')} to {output}, from version {scored['version']}.")
    if failed:
        fail(
            f"{failed:,} of {rows:,} rows failed. Each one's error says why.", Exit.SOME_ROWS_FAILED
        )


@command(options="EvaluateOptions")
@arguments.model_argument
@arguments.optional_file
def evaluate(run: Run, model: ModelRef, file: str | None, **options: Any) -> None:
    """Measure a version on a labelled table.

    If some rows cannot be scored, the others are measured, and the exit code is 3.
    """
    body = arguments.one_table(file, options)
    with terminal.progress_bar("evaluating") as progress:
        evaluation = run.client.evaluate(
            model.name, body, ref=model.ref, progress=progress, **options
        )
    run.answer(evaluation, reports.show_evaluation)
    if evaluation["refused_rows"]:
        sys.exit(Exit.SOME_ROWS_FAILED)


@command()
@arguments.model_argument
def schema(run: Run, model: ModelRef) -> None:
    """Print the JSON Schema of one row."""
    click.echo(json.dumps(run.client.schema(*model), indent=2))


# Reading, exporting and deleting


@command("list")
@click.argument("name", required=False)
def list_models(run: Run, name: str | None) -> None:
    """List the models, or one model's versions."""
    if name is None:
        run.answer(run.client.models(), _show_models)
    else:
        run.answer(run.client.model(name), _show_versions)


def _show_models(models: list[Document]) -> None:
    def row(model: Document) -> Row:
        return {
            "Model": model["name"],
            ">Serving": model["serving"],
            ">Latest": model["latest"],
            "Aliases": ", ".join(f"{alias}={at}" for alias, at in model["aliases"].items()),
            "Error": model["error"],
        }

    table(map(row, models), empty="There are no models. `logitd train` makes one.")


def _show_versions(model: Document) -> None:
    def row(version: Document) -> Row:
        number = version["version"]
        return {
            ">Version": f"* {number}" if number == model["serving"] else number,
            ">Stored (UTC)": moment(version.get("created_at")),
            ">Rows": terminal.count(version.get("rows")),
            ">AUC": metric(version.get("auc")),
            ">Log-loss": metric(version.get("log_loss")),
            "Aliases": ", ".join(alias for alias, at in model["aliases"].items() if at == number),
            "Description": version.get("error") or version["description"],
        }

    table(map(row, model["versions"]))
    say("* is being served", "dim")


@command()
@arguments.model_argument
def show(run: Run, model: ModelRef) -> None:
    """Print a version's effects, coefficients, metrics and notes."""
    run.answer(run.client.show(*model), reports.show_version)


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
    with terminal.open_answer(output) as file:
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
