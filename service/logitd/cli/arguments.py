"""The arguments that many commands take: a model, a file to read and a file to write."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

import click

_BINARY_FORMATS = {"onnx": "ONNX", "parquet": "Parquet"}
FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)


class ModelRef(NamedTuple):
    name: str
    ref: str | None

    @staticmethod
    def parse(text: str) -> "ModelRef":
        name, at, ref = text.partition("@")
        return ModelRef(name, ref if at else None)


model_argument = click.argument("model", callback=lambda _, __, text: ModelRef.parse(text))
name_argument = click.argument("name")
optional_file = click.argument("file", type=FILE, required=False)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
output_option = click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, readable=False, allow_dash=True),
    default="-",
    help="The file to write. A run that fails leaves it as it was.  [default: standard output]",
)


def table_at(path: str) -> str | IO[bytes]:
    return sys.stdin.buffer if path == "-" else path


def one_table(path: str | None, options: dict[str, Any]) -> str | bytes | IO[bytes]:
    """The body of a request that may name a table on the server in place of sending one."""
    if (path is not None) + len(options.keys() & {"recorded", "source"}) != 1:
        raise click.UsageError(
            "Give one table: FILE (- for standard input), --recorded, or to train on, --source."
        )
    return b"" if path is None else table_at(path)


def format_option(*formats: str) -> Callable[[Any], Any]:
    text = f"[default: the output's extension, or {formats[0]}]"
    return click.option("--format", type=click.Choice(formats), help=text)


def output_format(given: str | None, output: str, formats: tuple[str, ...]) -> str:
    """The one that is given, or that the file's extension names, or else the first."""
    extension = Path(output).suffix[1:].lower()
    chosen = given or (extension if extension in formats else formats[0])
    if chosen in _BINARY_FORMATS and output == "-" and sys.stdout.isatty():
        raise click.UsageError(f"{_BINARY_FORMATS[chosen]} is binary. Name a file with --output.")
    return chosen


def confirm(deed: str, yes: bool) -> None:
    """Ask before something that cannot be undone, such as "delete version 3"."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise click.UsageError(f"Pass --yes to {deed}.")
    click.confirm(f"{deed[0].upper()}{deed[1:]}?", abort=True, err=True)
