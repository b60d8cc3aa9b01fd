"""The commands that read, export and delete versions."""

from typing import Any

import click

from logitd.cli import arguments, figures
from logitd.cli.arguments import ModelRef
from logitd.cli.calling import Run, command
from logitd.cli.reports import show_version
from logitd.cli.terminal import Document, open_answer, say, table

_FORMATS = ("json", "onnx", "sql")


@command("list")
@click.argument("name", required=False)
def list_models(run: Run, name: str | None) -> None:
    """List the models, or one model's versions."""
    if name is None:
        run.answer(run.client.models(), _show_models)
    else:
        run.answer(run.client.model(name), _show_versions)


def _show_models(models: list[Document]) -> None:
    if not models:
        say("There are no models. `logitd train` makes one.")
        return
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
    )


def _show_versions(model: Document) -> None:
    def row(version: Document) -> list[object]:
        number = version["version"]
        return [
            f"* {number}" if number == model["serving"] else number,
            figures.moment(version.get("created_at")),
            figures.count(version.get("rows")),
            figures.fixed(version.get("auc")),
            figures.fixed(version.get("log_loss")),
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
@arguments.format_option(*_FORMATS)
def export(run: Run, model: ModelRef, output: str, format: str | None, **options: Any) -> None:
    """Write a version as JSON, ONNX or SQL."""
    format = arguments.output_format(format, output, _FORMATS)
    with open_answer(output) as file:
        file.write(run.client.export(*model, format=format, **options))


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
    if number is None:
        run.client.delete_model(name)
    else:
        run.client.delete_version(name, number)
    deleted = {"model": name, "version": None if number is None else int(number)}
    run.answer(deleted, lambda _: say(f"Deleted {what}."))


COMMANDS = [list_models, show, export, delete]
