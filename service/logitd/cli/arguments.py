"""What the commands take: a model, files to read and write, and a flag for each option."""

import re
import sys
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import IO, Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import click

_BINARY_FORMATS = {"onnx": "ONNX", "parquet": "Parquet"}
FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)
_ROUTES_AS_COMMANDS = {
    "GET /models lists": "`logitd list` lists",
    "GET /jobs lists": "`logitd jobs` lists",
    r"POST /models/\S+/(train|outcomes)": r"`logitd \1`",
    r"PUT /models/(\S+)/recording": r"`logitd record \1`",
    r"GET /models/(\S+)/recording": r"`logitd recording \1`",
    r"DELETE /models/(\S+)/recording": r"`logitd erase \1`",
    r'as in {"version": 5, "share": 0.1}': "as in `logitd canary NAME 5 --share 0.1`",
    r"PUT /models/(\S+)/aliases/live\?version=(\d+)&force=true": r"logitd promote \1 \2 --force",
}
_QUOTED_OR_OPTION = re.compile(r"""(?<!\w)('[^']*'|"[^"]*")|\??\b([a-z0-9_]+)=(true\b|[\w*])?""")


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
    """The body of a request that may name a table on the server instead of sending one."""
    if (path is not None) + len(options.keys() & {"recorded", "source"}) != 1:
        raise click.UsageError(
            "Give one table: FILE (- for standard input), --recorded, or to train on, --source."
        )
    return b"" if path is None else table_at(path)


def with_format(kind: str, options: dict[str, Any], output: str) -> dict[str, Any]:
    """The options of this class, with the `format` that the file's extension names by default."""
    extension = Path(output).suffix[1:].lower()
    if extension in get_args(fields_of(kind)["format"].annotation):
        options = {"format": extension} | options
    binary = _BINARY_FORMATS.get(options.get("format", ""))
    if binary and output == "-" and sys.stdout.isatty():
        raise click.UsageError(f"{binary} is binary. Name a file with --output.")
    return options


def confirm(deed: str, yes: bool) -> None:
    """Ask before something that cannot be undone, such as "delete version 3"."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise click.UsageError(f"Pass --yes to {deed}.")
    click.confirm(f"{deed[0].upper()}{deed[1:]}?", abort=True, err=True)


# The service's options as flags. Only those that are given are sent: defaults stay with the
# server, so `--like` can fill them.


class OptionsCommand(click.Command):
    """A command that has a flag for each field of some classes in `logitd.options`.

    The classes are given by name. Importing them loads pydantic, which `logitd --help` and a
    command line with no flag do without.
    """

    def __init__(self, *arguments: Any, options: str, without: str, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._options, self._without = options.split(), without.split()
        self.sections: dict[str, str] = {}
        """For the help: under each title, the names of some flags."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        completing = ctx.resilient_parsing
        ctx.meta["no_flags"] = not completing and not any(arg.startswith("-") for arg in args)
        # A bare --force may stand before a model's name, which click would take for its value.
        args = [
            "--force=true" if arg == "--force" and not _are_guard_codes(after) else arg
            for arg, after in pairwise([*args, ""])
        ]
        return super().parse_args(ctx, args)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return ([] if ctx.meta.get("no_flags") else self._flags) + super().get_params(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = (one for one in self.get_params(ctx) if isinstance(one, click.Option))
        records = {flag.name: flag.get_help_record(ctx) for flag in flags}
        for title, names in self.sections.items():
            with formatter.section(title):
                formatter.write_dl(filter(None, map(records.pop, names.split())))
        with formatter.section("Other options" if self.sections else "Options"):
            formatter.write_dl(filter(None, records.values()))

    @cached_property
    def _flags(self) -> list[click.Parameter]:
        """A parameter that the command declares itself replaces an option's flag."""
        fields = {name: x for kind in self._options for name, x in fields_of(kind).items()}
        taken = {*self._without, *(parameter.name for parameter in self.params)}
        return [_as_flag(name, field) for name, field in fields.items() if name not in taken]


def _are_guard_codes(word: str) -> bool:
    return word.partition(",")[0] in import_module("logitd.options").GUARD_CODES


def fields_of(options: str) -> dict[str, Any]:
    """The fields of a class of options: those that it declares, then those that it inherits."""
    kind = _declared()[options]
    declared_first = sorted(kind.model_fields, key=lambda name: name not in kind.__annotations__)
    return {name: kind.model_fields[name] for name in declared_first}


def _declared() -> dict[str, Any]:
    """The classes of options, by name."""
    members = vars(import_module("logitd.options"))
    return {name: x for name, x in members.items() if hasattr(x, "model_fields")}


def _as_flag(name: str, field: Any) -> click.Option:
    kind, *others = _alternatives(field.annotation)
    settings: dict[str, Any] = {}
    if get_origin(kind) is Literal:
        settings = {"type": click.Choice(get_args(kind))}
    elif get_origin(kind) in (list, dict):
        settings = {"multiple": True, "metavar": "TEXT,..."}
    elif not others:
        settings = {"is_flag": True} if kind is bool else {"type": kind}
    default = f"  [default: {field.default}]" if field.default else ""
    return click.Option(
        [_spelled(name)],
        help=in_flags(field.description or "") + ("" if "multiple" in settings else default),
        default=None,
        expose_value=False,
        callback=_pass_if_given,
        **settings,
    )


def _alternatives(annotation: Any) -> Iterator[Any]:
    """The types that an annotation allows, but for None."""
    if get_origin(annotation) is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for member in get_args(annotation):
            yield from _alternatives(member)
    elif annotation is not NoneType:
        yield annotation


def _pass_if_given(ctx: click.Context, flag: click.Parameter, value: object) -> None:
    """A list is comma-separated or repeated, as in a query."""
    if flag.name and value not in (None, ()):
        ctx.params[flag.name] = ",".join(value) if isinstance(value, tuple) else value


def _spelled(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def in_flags(message: str) -> str:
    """The server's advice as it is typed here: `penalty=l2` is `--penalty l2`."""

    def rewrite(match: re.Match[str]) -> str:
        quoted, option, start = match.groups()
        if quoted or not any(option in kind.model_fields for kind in _declared().values()):
            return match[0]
        return _spelled(option) + ("" if start in (None, "true") else f" {start}")

    for route, command in _ROUTES_AS_COMMANDS.items():
        message = re.sub(route, command, message)
    return _QUOTED_OR_OPTION.sub(rewrite, message)
