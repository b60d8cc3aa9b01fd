"""A table as the rest of the service sees it: names, and parts that can be read one at a time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import polars as pl

from logitd.errors import Invalid, TooLarge, quote
from logitd.model.spelling import fold
from logitd.model.version import Note
from logitd.options import ReadOptions

PART_BYTES = 4 * 2**20


class Part(Protocol):
    """Some consecutive rows. A part is small to pickle, so any process can be asked to read it."""

    def read(self, names: Sequence[str], as_text: Collection[str]) -> pl.DataFrame:
        """The named columns. Those in `as_text` keep the spelling that the file has."""


@dataclass(frozen=True)
class Table:
    names: list[str]
    parts: list[Part]
    marks: dict[str, str] = field(default_factory=dict)
    """The decimal mark of each column for which it is known."""
    typed: Collection[str] = ()
    """Columns that the format says hold no text."""
    may_have_commas: bool = True
    """False if no cell has a comma between two digits."""
    notes: list[Note] = field(default_factory=list)
    """What the reader had to assume, for the answer to pass on."""


@dataclass(frozen=True)
class Expectation:
    """What the caller knows of a table before it is opened."""

    options: ReadOptions
    max_columns: int
    names: Sequence[str] = ()
    """Columns that should be there. They tell the header from a title above it."""
    empty_rows_up_to: int = 0
    """In a table of at most so many columns, a line of only separators is a row, not a blank."""


def with_decimal_commas(marks: dict[str, str]) -> set[str]:
    """These must be read as text, or `1.250` would pass for a plain decimal."""
    return {name for name, mark in marks.items() if mark == ","}


def unnamed(place: int) -> str:
    return f"(column {place + 1})"


def checked_names(header: Sequence[str], max_columns: int) -> list[str]:
    """The header's names, trimmed. A blank one is named for its place."""
    if len(header) > max_columns:
        raise TooLarge(
            "too_many_columns",
            f"The table has {len(header):,} columns, over the limit of {max_columns:,}. "
            "Send fewer, or raise LOGITD_MAX_COLUMNS.",
        )
    names = [name.strip() or unnamed(place) for place, name in enumerate(header)]
    places: dict[str, int] = {}
    for place, name in enumerate(names):
        if (first := places.setdefault(fold(name), place)) != place:
            detail = (
                f"Columns {first + 1} and {place + 1} are both named {quote(name)}. Rename one."
            )
            raise Invalid("duplicate_column", detail, [{"column": name, "message": detail}])
    return names


def no_rows(reason: str = "") -> Invalid:
    return Invalid("empty_table", f"The table has no rows. {reason}".strip())
