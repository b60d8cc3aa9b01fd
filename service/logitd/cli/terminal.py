"""Writing for a person. Every text passes through `_escaped`, and none is read as markup."""

import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

import click

from logitd.cli.arguments import in_flags
from logitd.phrases import fixed, listing

if TYPE_CHECKING:
    from rich.console import Console

Document = dict[str, Any]
Row = Mapping[str, object]
"""Cells by title. One that starts with > is of figures, which stand right and do not wrap."""
_MOST_NOTES = 25
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNLIMITED = 10_000
DECIMALS = 4
_FEW = 10


def _escaped(text: str) -> str:
    """With each character that would steer a terminal spelled out, as in `\\x1b`."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def _console(stream: IO[str]) -> "Console":
    """Lines are wrapped only on a terminal, so that each stays whole for grep."""
    from rich.console import Console

    class Plain(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    width = None if stream.isatty() else _UNLIMITED
    return Plain(file=stream, width=width, markup=False, emoji=False, highlight=False)


def say(text: str, style: str | None = None) -> None:
    _console(sys.stdout).print(_escaped(text), style=style)


def say_left_out(number: int, what: str) -> None:
    if number > 0:
        say(f"{number:,} {what} are left out. --json has them.", "dim")


def tell(text: str) -> None:
    """On standard error, beside the answer."""
    _console(sys.stderr).print(_escaped(text))


def heading(text: str) -> None:
    say("")
    say(text, "bold")


def show_notes(notes: list[Document]) -> None:
    if notes:
        heading("Notes")
        messages(notes)


def messages(notes: list[Document]) -> None:
    """The first notes as a list, with their advice in flags."""
    for note in notes[:_MOST_NOTES]:
        say(f"- {in_flags(note['message'])}")
    say_left_out(len(notes) - _MOST_NOTES, "more notes")


def table(rows: Iterable[Row], empty: str = "") -> None:
    """A column with nothing in it is left out. With no rows, `empty` is said."""
    from rich.table import Table

    texts = [
        {title: "" if cell is None else _escaped(str(cell)) for title, cell in row.items()}
        for row in rows
    ]
    if not texts:
        return say(empty)
    titles = [title for title in texts[0] if any(row[title] for row in texts)]
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for title in titles:
        figures = title.startswith(">")
        grid.add_column(
            _escaped(title.removeprefix(">")),
            justify="right" if figures else "left",
            no_wrap=figures,
            overflow="fold",
        )
    for row in texts:
        grid.add_row(*(row[title] for title in titles))
    _console(sys.stdout).print(grid)


def metric(number: float | None) -> str:
    return fixed(number, DECIMALS)


def count(number: float | None) -> str:
    return "" if number is None else f"{number:,.0f}"


def moment(timestamp: str | None) -> str:
    return (timestamp or "")[:16].replace("T", " ")


def as_typed(cell: object) -> str:
    """A caller's value, as they would write it."""
    return cell if isinstance(cell, str) else json.dumps(cell).removesuffix(".0")


def first_few(texts: list[str]) -> str:
    return listing(texts, _FEW, str)


@contextmanager
def open_answer(path: str) -> Iterator[IO[bytes]]:
    """A pipe or a file gets the bytes as they are, and a terminal gets them made harmless."""
    from logitd.client.encoding import open_output

    if path != "-" or not sys.stdout.isatty():
        with open_output(sys.stdout.buffer if path == "-" else path) as file:
            yield file
            file.flush()
        return
    yield (held := io.BytesIO())
    for line in held.getvalue().splitlines():
        click.echo(_escaped(line.decode(errors="replace")))


@contextmanager
def progress_bar(waiting: str, until: str | None = None) -> Iterator[Callable[[str, float], None]]:
    """Drawn only on a terminal. `waiting` is what the server does once the upload is whole.

    The bar is taken down at the stage `until`, to make way for other output.
    """
    if not sys.stderr.isatty():
        yield lambda stage, done: None
        return
    from rich import progress

    with progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description:<11}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=_console(sys.stderr),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("uploading", total=1)

        def show(stage: str, done: float) -> None:
            if stage == until:
                bar.live.stop()
            if (stage, done) == ("uploading", 1):
                stage, done = waiting, 0
            bar.tasks[0].total = 1 if done else None  # with no total it pulses
            bar.update(task, description=_escaped(stage), completed=done)

        yield show
