"""The group of commands, and what those that call a server share: client, answer and exit code."""

import enum
import io
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

from logitd import __version__
from logitd.cli import terminal
from logitd.cli.arguments import OptionsCommand, in_flags

if TYPE_CHECKING:
    from logitd.client import Client

T = TypeVar("T")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="logitd")
def main() -> None:
    """Train logistic-regression models, and serve them.

    \b
      logitd serve &
      logitd train people.csv --name people --target sex
      logitd predict people age=34 weight=81 height=183

    A MODEL is a name, for the version that is being served, or NAME@REF with a version number,
    an alias or `latest`. A FILE may be - for standard input.
    """


class Exit(enum.IntEnum):
    """click gives 2 for a wrong command line."""

    FAILED = 1
    SOME_ROWS_FAILED = 3
    UNREACHABLE = 4
    CHECK_FAILED = 5
    STALE = 6
    INTERRUPTED = 130
    PIPE_CLOSED = 141


@dataclass(frozen=True)
class Run:
    client: "Client"
    as_json: bool

    def answer(self, document: T, show: str | Callable[[T], object]) -> None:
        """Print it as JSON, or else for a person: as this sentence, or with this function."""
        if self.as_json:
            click.echo(json.dumps(document, indent=2))
        elif isinstance(show, str):
            terminal.say(show)
        else:
            show(document)


def command(
    name: str | None = None, *, options: str = "", without: str = ""
) -> Callable[[Callable[..., None]], OptionsCommand]:
    """Make a command of a function whose first argument is a `Run`.

    `options` names classes in `logitd.options`. Their fields become flags, except those that
    `without` names. The flags that are given arrive as keyword arguments.
    """

    def decorate(function: Callable[..., None]) -> OptionsCommand:
        @wraps(function)
        def call(url: str | None, token: str | None, as_json: bool, **arguments: Any) -> None:
            from logitd.client import Client

            with _exit_codes(as_json), Client(url, token) as client:
                function(Run(client, as_json), **arguments)

        made = click.command(name, OptionsCommand, options=options, without=without)(call)
        made.params += [
            click.Option(["--json", "as_json"], is_flag=True, help="Print the answer as JSON."),
            click.Option(["--url"], help="The server.  [default: LOGITD_URL, or 127.0.0.1:8000]"),
            click.Option(["--token"], help="[default: LOGITD_TOKEN, or LOGITD_PREDICT_TOKEN]"),
        ]
        main.add_command(made)
        return made

    return decorate


def fail(message: str, code: Exit) -> NoReturn:
    terminal.tell(message)
    sys.exit(code)


@contextmanager
def unless_done(run: Run, message: str, is_done: Callable[[str], bool]) -> Iterator[None]:
    """A refusal is no failure if the work is done already. `is_done` is given the error's code."""
    from logitd.client import LogitdError

    try:
        yield
    except LogitdError as error:
        if not is_done(error.code):
            raise
        run.answer({"done_already": True, "detail": message}, message)


@contextmanager
def _exit_codes(as_json: bool) -> Iterator[None]:
    from logitd.client import LogitdError, Unreachable

    # Under PYTHONUNBUFFERED a write that is cut short, as by a full disk, would raise nothing.
    if isinstance(getattr(out := sys.stdout, "buffer", None), io.RawIOBase):
        sys.stdout = os.fdopen(1, "w", encoding=out.encoding, errors=out.errors, closefd=False)
    try:
        yield
        sys.stdout.flush()
    except LogitdError as error:
        code = Exit.UNREACHABLE if isinstance(error, Unreachable) else Exit.FAILED
        if as_json:
            click.echo(json.dumps(vars(error)), err=True)
            sys.exit(code)
        hint = " Here, set LOGITD_TOKEN or pass --token." if error.status == 401 else ""
        fail(f"Error: {in_flags(error.detail)}{hint}", code)
    except KeyboardInterrupt as interrupt:
        fail(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", ())]), Exit.INTERRUPTED)
    except OSError as error:
        try:
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes once more as it exits
        if isinstance(error, BrokenPipeError):
            sys.exit(Exit.PIPE_CLOSED)
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        fail(f"Error: {cause}.", Exit.FAILED)
