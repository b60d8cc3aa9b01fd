"""A table as the rest of the service sees it: names, and parts that can be read one at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import polars as pl

from logitd.errors import Invalid, Problem, TooLarge, Unreadable
from logitd.model.spelling import fold
from logitd.model.version import Note
from logitd.options import ReadOptions
from logitd.phrases import listing, quote

PART_BYTES = 4 * 2**20


Reader = Callable[[Sequence[int], Collection[int]], pl.DataFrame]
"""Reads some consecutive rows: the columns at these indexes, of which those in the second argument
keep the spelling that the file has. It knows no names, since polars would take a name such as `^x$`
or `*` for a pattern."""


@dataclass(frozen=True)
class Part:
    """Some consecutive rows. A part is small to pickle, so any process can be asked to read it."""

    reader: Reader
    columns: dict[str, int | Problem]

    def read(self, names: Sequence[str], as_text: Collection[str]) -> pl.DataFrame:
        indexes = {}
        for name in names:
            if isinstance(found := self.columns[name], Problem):
                raise found
            indexes[name] = found
        frame = self.reader(list(indexes.values()), {indexes[n] for n in names if n in as_text})
        frame.columns = list(names)
        return frame


@dataclass(frozen=True)
class Table:
    columns: dict[str, int | Problem]
    """Each column's index, or why it cannot be read. That matters only to a caller who reads it."""
    readers: Sequence[Reader]
    marks: dict[str, str] = field(default_factory=dict)
    """The decimal mark of each column for which it is known."""
    notes: list[Note] = field(default_factory=list)
    """What the reader had to assume, for the answer to pass on."""

    @cached_property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def readable(self) -> dict[str, int]:
        return {name: index for name, index in self.columns.items() if isinstance(index, int)}

    @property
    def parts(self) -> list[Part]:
        return [Part(reader, self.columns) for reader in self.readers]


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


def checked_names(header: Sequence[str], max_columns: int) -> list[str]:
    """The header's names, trimmed. A blank one is named for its place."""
    if len(header) > max_columns:
        raise TooLarge(
            "too_many_columns",
            f"The table has {len(header):,} columns, over the limit of {max_columns:,}. "
            "Send fewer, or raise LOGITD_MAX_COLUMNS.",
        )
    return [name.strip() or f"(column {index + 1})" for index, name in enumerate(header)]


def table_of(header: Sequence[str], readers: Sequence[Reader]) -> Table:
    """A name that the header has twice is listed once, and cannot be read if its columns differ."""
    indexes = dict[str, int]()
    firsts = [indexes.setdefault(fold(name), index) for index, name in enumerate(header)]
    twins = [(first, index) for index, first in enumerate(firsts) if first != index]
    wanted, unequal = sorted(set(chain(*twins))), set[tuple[int, int]]()
    for read in readers if twins else ():
        cells = dict(zip(wanted, read(wanted, wanted), strict=True))
        unequal |= {(a, b) for a, b in twins if not cells[a].equals(cells[b])}

    columns: dict[str, int | Problem] = {header[index]: index for index in indexes.values()}
    names = list(dict.fromkeys(header[first] for first, _ in sorted(unequal)))
    repeated = f" The names with this fault are {listing(names)}." if len(names) > 1 else ""
    for first, index in sorted(unequal, reverse=True):
        detail = (
            f"Columns {first + 1} and {index + 1} are both named {quote(header[index])}, and their "
            f"values differ. Rename or delete one.{repeated}"
        )
        columns[header[first]] = Invalid.about(header[index], "duplicate_column", detail)
    return Table(columns, readers)


def no_rows(reason: str = "") -> Invalid:
    return Invalid("empty_table", f"The table has no rows. {reason}".strip())
