"""The service's options as flags. Defaults stay with the server, so that `--like` can fill them."""

import re
import sys
from collections.abc import Callable
from typing import IO, Any, NamedTuple, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])
FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)


def _text(metavar: str, help: str) -> dict[str, Any]:
    return {"metavar": metavar, "help": help}


def _list(metavar: str, help: str) -> dict[str, Any]:
    """A list is comma-separated or repeated, as in a query."""
    return _text(f"{metavar},...", help) | {
        "multiple": True,
        "callback": lambda _, __, given: ",".join(given) if given else None,
    }


def _choice(choices: str, help: str) -> dict[str, Any]:
    return {"type": click.Choice(choices.split()), "help": help}


def _number(kind: type, help: str) -> dict[str, Any]:
    return {"type": kind, "help": help}


_FLAGS = {
    "target": _text("COLUMN", "The column to predict. Required, unless --like gives it."),
    "positive": _text("VALUE", "The target's value that the probability is of."),
    "negative": _text("VALUE", "The target's other value, or '*' for all others."),
    "features": _list("COLUMN", "The columns to use.  [default: every usable one]"),
    "exclude": _list("COLUMN", "Columns to leave out."),
    "categorical": _list("COLUMN", "Columns that are categories, even if they hold numbers."),
    "reference": _list("COLUMN:LEVEL", "The level that a column's others are compared with."),
    "missing": _choice("learn drop", "Learn from a missing value (the default), or drop its row."),
    "min_level_rows": _number(int, "In a column of over 50 levels, pool those with fewer rows."),
    "penalty": _choice(
        "auto none l2 l1 elasticnet firth",
        "The default, auto, is the plain fit where the data supports it, and ridge elsewhere.",
    ),
    "strength": _number(float, "The penalty's weight.  [default: chosen out of sample]"),
    "l1_ratio": _number(float, "The lasso's share of an elastic net."),
    "solver": _choice("newton gradient_descent", "Both reach the same minimum."),
    "description": _text("TEXT", "Stored with the version."),
    "baselines": {"is_flag": True, "help": "Also score four simpler methods."},
    "na_values": _list("TEXT", "The spellings of a missing value."),
    "like": _text("REF", "A version whose options and column types to reuse."),
    "source": _list("GLOB", "Files under the server's data root, in place of FILE."),
    "weights": _text("COLUMN", "Weight k counts as k copies of the row."),
    "keep": _list("COLUMN", "Columns to copy into the answer."),
    "explain": {"is_flag": True, "help": "Add the reasons for each probability."},
    "threshold": _number(float, "The probability from which the label is 1."),
    "on_unknown": _choice("reject average", "For a null or a level that training never saw."),
    "columns": _list("NAME", "Column names, for a file that has no header."),
    "decimal": _choice(
        "point comma . ,", "The decimal mark, where 1,234 could be read either way."
    ),
    "sheet": _text("NAME", "The sheet of a workbook.  [default: the first that fits]"),
}
_SHARED = ("threshold", "on_unknown", "columns", "decimal", "sheet")
PREDICT = ("keep", "explain", *_SHARED)
EVALUATE = ("weights", *_SHARED)
TRAIN = tuple(name for name in _FLAGS if name not in ("keep", "explain"))

_COMMANDS = {
    "GET /models lists": "`logitd list` lists",
    "GET /jobs lists": "`logitd jobs` lists",
    r"POST /models/\S+/train": "`logitd train`",
}
_QUOTED_OR_OPTION = re.compile(
    rf"""(?<!\w)('[^']*'|"[^"]*")|\??\b({"|".join([*_FLAGS, "force"])})=(true\b|[\w*])?"""
)


def _flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def flags(options: tuple[str, ...]) -> Callable[[F], F]:
    """One that is not given arrives as None."""

    def decorate(function: F) -> F:
        for option in reversed(options):
            function = click.option(_flag(option), default=None, **_FLAGS[option])(function)
        return function

    return decorate


def in_flags(message: str) -> str:
    """The server's advice as it is typed here: `penalty=l2` is `--penalty l2`."""

    def rewrite(match: re.Match[str]) -> str:
        quoted, option, start = match.groups()
        return quoted or _flag(option) + ("" if start in (None, "true") else f" {start}")

    for route, command in _COMMANDS.items():
        message = re.sub(route, command, message)
    return _QUOTED_OR_OPTION.sub(rewrite, message)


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
