"""The arguments that many commands take: a model, a file to read and a file to write."""

import sys
from typing import IO, NamedTuple

import click

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)


class Model(NamedTuple):
    name: str
    ref: str | None

    @staticmethod
    def parse(text: str) -> "Model":
        name, at, ref = text.partition("@")
        return Model(name, ref if at else None)


model_argument = click.argument("model", callback=lambda _, __, text: Model.parse(text))
output_option = click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, readable=False, allow_dash=True),
    default="-",
    help="The file to write. A run that fails leaves it as it was.  [default: standard output]",
)


def table_at(path: str) -> str | IO[bytes]:
    return sys.stdin.buffer if path == "-" else path
