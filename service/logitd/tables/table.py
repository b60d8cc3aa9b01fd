"""A table as the rest of the service sees it: names, and parts that can be read one at a time."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Protocol

import polars as pl

from logitd.errors import Invalid, Problem, TooLarge, Unreadable
from logitd.model.spelling import fold
from logitd.model.version import Note
from logitd.options import ReadOptions
from logitd.phrases import listing, quote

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
    notes: list[Note] = field(default_factory=list)
    """What the reader had to assume, for the answer to pass on."""
    faults: dict[str, Problem] = field(default_factory=dict)
    """The columns that cannot be read. That matters only to a caller who reads one."""


@dataclass(frozen=True)
class Expectation:
    """What the caller knows of a table before it is opened."""

    options: ReadOptions
    max_columns: int
    names: Sequence[str] = ()
    """Columns that should be there. They tell the header from a title above it."""
    empty_rows_up_to: int = 0
    """In a table of at most so many columns, a line of only separators is a row, not a blank."""
    fractions: Collection[str] = ()
    """Columns in which a workbook's 36% is 0.36, as versions from 0.1.0 were trained on it."""

    @property
    def mark(self) -> str | None:
        """The decimal mark, if the options give one."""
        given = self.options.decimal
        return given and ("," if given in (",", "comma") else ".")


@contextmanager
def explaining(notes: Sequence[Note]) -> Iterator[None]:
    """Add what the reader assumed to a complaint about the table, as that may be its cause."""
    try:
        yield
    except (Invalid, Unreadable) as problem:
        detail = " ".join([problem.detail, *(note.message for note in notes)])
        raise problem.reworded(detail) from None


def refusing_faults(table: Table) -> Table:
    """The table with parts that raise a column's fault when they are asked for that column."""
    if not table.faults:
        return table
    return replace(table, parts=[_FaultyPart(part, table.faults) for part in table.parts])


@dataclass(frozen=True)
class _FaultyPart:
    part: Part
    faults: dict[str, Problem]

    def read(self, names: Sequence[str], as_text: Collection[str]) -> pl.DataFrame:
        for name in names:
            if name in self.faults:
                raise self.faults[name]
        return self.part.read(names, as_text)


def checked_names(header: Sequence[str], max_columns: int) -> list[str]:
    """The header's names, trimmed. A blank one is named for its place."""
    if len(header) > max_columns:
        raise TooLarge(
            "too_many_columns",
            f"The table has {len(header):,} columns, over the limit of {max_columns:,}. "
            "Send fewer, or raise LOGITD_MAX_COLUMNS.",
        )
    return [name.strip() or f"(column {place + 1})" for place, name in enumerate(header)]


def distinct_names(header: Sequence[str]) -> list[str]:
    """The names by which a part knows its columns, even those that the header has twice."""
    firsts = {name: index for index, name in reversed(list(enumerate(header)))}
    return [name if firsts[name] == i else f"{name}\0{i}" for i, name in enumerate(header)]


def table_of(header: Sequence[str], parts: list[Part]) -> Table:
    """A name that the header has twice is listed once, with a fault if its columns differ."""
    keys, indexes = distinct_names(header), dict[str, int]()
    firsts = [indexes.setdefault(fold(name), index) for index, name in enumerate(header)]
    twins = [(first, index) for index, first in enumerate(firsts) if first != index]
    wanted = [keys[index] for index in sorted({index for pair in twins for index in pair})]
    unequal = set[tuple[int, int]]()
    for part in parts if twins else ():
        cells = dict(zip(wanted, part.read(wanted, wanted), strict=True))
        unequal |= {(a, b) for a, b in twins if not cells[keys[a]].equals(cells[keys[b]])}

    faults: dict[str, Problem] = {}
    names = list(dict.fromkeys(header[first] for first, _ in sorted(unequal)))
    repeated = f" The names with this fault are {listing(names)}." if len(names) > 1 else ""
    for first, index in sorted(unequal):
        detail = (
            f"Columns {first + 1} and {index + 1} are both named {quote(header[index])}, and their "
            f"values differ. Rename or delete one.{repeated}"
        )
        faults.setdefault(header[first], Invalid.about(header[index], "duplicate_column", detail))
    return Table([header[index] for index in indexes.values()], parts, faults=faults)


def no_rows(reason: str = "") -> Invalid:
    return Invalid("empty_table", f"The table has no rows. {reason}".strip())
