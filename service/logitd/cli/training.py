"""The commands that make versions, and those about jobs."""

from typing import Any

import click

from logitd.cli import arguments, figures
from logitd.cli.calling import Run, command
from logitd.cli.reports import show_version
from logitd.cli.terminal import Document, progress_bar, say, table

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


@command("import", options="ImportOptions")
@click.argument("file", type=arguments.FILE)
@_name
def import_model(run: Run, file: str, name: str, **options: Any) -> None:
    """Store an export, or a model fitted elsewhere."""
    _announce(run, run.client.import_model(name, arguments.table_at(file), **options))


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
    if not jobs:
        say("There are no jobs.")
        return
    table(
        ["Job", "Model", ">Started (UTC)", "State"],
        ([job["id"], job["model"], figures.moment(job["created_at"]), _state(job)] for job in jobs),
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


COMMANDS = [train, import_model, jobs, cancel]
