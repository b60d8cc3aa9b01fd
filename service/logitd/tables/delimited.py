"""CSV and its relatives, cut into parts of whole rows.

polars reads a part whose every line is seen to have the right number of fields, since it would
pad a short one without a word. Any other part goes through the `csv` module, row by row.
"""

import contextlib
import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from logitd.errors import Invalid, TooLarge
from logitd.tables.files import CHUNK, chunks, not_text, open_file
from logitd.tables.layout import Layout, find_layout, is_blank, records
from logitd.tables.table import PART_BYTES, Expectation, Part, Table

_QUOTE, _LF, _CR = b'"\n\r'
_QUOTED_COMMA = r'"[^",\r\n]*[0-9],[0-9]'
_PLAIN_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]*)?([eE][-+]?[0-9]+)?|")


def open_delimited(location: str, expected: Expectation) -> tuple[Table, str]:
    """The table, and its separator."""
    with open_file(location) as file:
        head = file.read(CHUNK // 4)
        if head.count(b"\n") < 100:
            head += file.read(PART_BYTES)
        if file.read(1):
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
        layout = find_layout(head, expected)
        decimals = _decimal_columns(head[layout.start :], layout)
        keep_empty_rows = len(layout.names) <= expected.empty_rows_up_to
        parts: list[Part] = [
            DelimitedPart(location, layout, start, end, decimals, keep_empty_rows)
            for start, end in _cut(file, layout)
        ]
        file.seek(layout.start)
        commas = any(_has_commas(chunk + file.readline(CHUNK), layout) for chunk in chunks(file))
    return Table(layout.names, parts, may_have_commas=commas), layout.separator


def _has_commas(rows: bytes, layout: Layout) -> bool:
    if layout.separator != ",":
        return b"," in rows
    return _QUOTE in rows and pl.Series([rows.decode("latin-1")]).str.contains(_QUOTED_COMMA)[0]


def _decimal_columns(rows: bytes, layout: Layout) -> frozenset[str]:
    """The columns that begin with plain decimals, which are quickest read straight as numbers."""
    lines = [line.decode(errors="replace") for line in rows.splitlines()[:50]]
    cells = []
    with contextlib.suppress(csv.Error):  # reported when the part is read
        cells = [record.cells for record in records(lines, layout.separator)]
    return frozenset(
        name
        for name, column in zip(layout.names, zip(*cells, strict=False), strict=False)
        if any("." in cell for cell in column) and all(map(_PLAIN_DECIMAL.fullmatch, column))
    )


def _cut(file: IO[bytes], layout: Layout) -> Iterator[tuple[int, int]]:
    """Ranges of bytes that each end at a row's end."""
    start, size = layout.start, file.seek(0, 2)

    def row_end(within: int) -> int:
        file.seek(start)
        return start + _whole_rows(file.read(within), layout)

    while start < size:
        if size - start <= PART_BYTES:
            end = size
        elif start == layout.start:  # small if it can be, as it is read again for decimal marks
            end = row_end(PART_BYTES // 8)
            end = end if end > start else row_end(PART_BYTES)
        else:
            end = row_end(PART_BYTES)
        if end == start:
            raise TooLarge(
                "row_too_long",
                f"The row on line {_line_at(file, start):,} is over {PART_BYTES:,} bytes long. "
                "Look there for a quote that is never closed.",
            )
        yield start, end
        start = end


def _whole_rows(data: bytes, layout: Layout) -> int:
    """How many of these bytes, which begin at a row, make whole rows."""
    end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
    if _QUOTE not in data:
        return end
    quotes = _regular_quotes(np.frombuffer(data, np.uint8, end), layout.separator)
    if quotes is not None and len(quotes) % 2 == 0:
        return end
    lines = [line.decode("latin-1") for line in data.splitlines(keepends=True)]
    *_, last = records(lines, layout.separator)
    return sum(map(len, lines[: last.first_line]))


def _regular_quotes(data: NDArray[np.uint8], separator: str) -> NDArray[np.intp] | None:
    """Where the quotes are, if each one opens or closes a field or is doubled inside one."""
    quotes = np.flatnonzero(data == _QUOTE)
    border = np.zeros(256, np.bool_)
    border[[ord(separator), _QUOTE, _LF, _CR]] = True
    beside = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])
    return quotes if border[data.take(beside, mode="clip")].all() else None


def _line_at(file: IO[bytes], offset: int) -> int:
    file.seek(0)
    lines = 1
    while (left := offset - file.tell()) > 0:
        chunk = file.read(min(CHUNK, left))
        lines += chunk.count(b"\n") or chunk.count(b"\r")
    return lines


@dataclass(frozen=True)
class DelimitedPart:
    location: str
    layout: Layout
    start: int
    end: int
    decimals: frozenset[str]
    keep_empty_rows: bool

    def read(self, names: Sequence[str], as_text: Collection[str]) -> pl.DataFrame:
        with open_file(self.location) as file:
            file.seek(self.start)
            data = file.read(self.end - self.start)
        if self._is_regular(data):
            for numbers in (self.decimals - set(as_text), frozenset()):
                with contextlib.suppress(pl.exceptions.PolarsError):
                    return self._read_at_once(data, names, numbers)
        return self._read_by_row(data, names)

    def _is_regular(self, data: bytes) -> bool:
        """Whether each line is a row with one field for each name, and none is blank."""
        width = len(self.layout.names)
        text = np.frombuffer(data, np.uint8)
        separators, ends = text == ord(self.layout.separator), text == _LF
        if _CR in data and ((text[:-1] == _CR) & ~ends[1:]).any():
            return False
        if _QUOTE in data:
            quotes = _regular_quotes(text, self.layout.separator)
            if quotes is None or len(quotes) % 2:
                return False
            stretches = np.diff(quotes, prepend=0, append=len(text))
            outside = np.repeat(np.arange(len(stretches)) % 2 == 0, stretches)
            separators &= outside
            ends &= outside
        starts = np.append(0, np.flatnonzero(ends[:-1]) + 1)
        # Narrow sums are quicker. One that wraps around shows in the total.
        counts = np.add.reduceat(separators.view(np.uint8), starts, dtype=np.min_scalar_type(width))
        if np.count_nonzero(separators) != len(starts) * (width - 1):
            return False
        lengths = np.diff(starts, append=len(text))
        return bool((counts == width - 1).all() and (lengths > width + (_CR in data)).all())

    def _read_at_once(
        self, data: bytes, names: Sequence[str], numbers: frozenset[str]
    ) -> pl.DataFrame:
        # Users' names stay out of polars' hands here: it takes `^x$` or `*` for a pattern.
        places = {name: str(place) for place, name in enumerate(self.layout.names)}
        schema = {at: pl.Float64 if name in numbers else pl.String for name, at in places.items()}
        scan = pl.scan_csv(data, has_header=False, separator=self.layout.separator, schema=schema)
        frame = scan.select(places[name] for name in names).collect()
        frame.columns = list(names)
        return frame

    def _read_by_row(self, data: bytes, names: Sequence[str]) -> pl.DataFrame:
        separator, width = self.layout.separator, len(self.layout.names)
        if separator != " ":
            data = re.sub(rb'" +(?=[%s\r\n]|\Z)' % re.escape(separator.encode()), b'"', data)
        rows = []
        try:
            lines = [line.decode() for line in data.splitlines(keepends=True)]
            for cells, line, _ in records(lines, separator, strict=True):
                if is_blank(cells) and not self._is_empty_row(cells, lines[line]):
                    continue
                if len(cells) < width or not is_blank(cells[width:]):
                    raise self._broken(
                        line,
                        f"has {len(cells)} fields, and the header has {width}. Complete a row that "
                        "is cut short, put quotes around a cell that holds the separator, or "
                        "name every column in the header.",
                    )
                rows.append(cells)
        except UnicodeDecodeError:
            raise not_text() from None
        except csv.Error as error:
            advice = "Close it at the end of its cell, and double any quote inside the cell."
            raise self._broken(error.args[1], f"has a quote that is not closed. {advice}") from None
        columns = dict(zip(self.layout.names, zip(*rows, strict=False), strict=False))
        return pl.DataFrame([pl.Series(n, columns.get(n, ()), pl.String) for n in names])

    def _is_empty_row(self, cells: list[str], line: str) -> bool:
        """Whether a line with no values stands for a row in which every value is missing."""
        if len(self.layout.names) == 1:
            return '"' in line
        return self.keep_empty_rows and len(cells) == self.layout.width

    def _broken(self, line: int, fault: str) -> Invalid:
        with open_file(self.location) as file:
            line += _line_at(file, self.start)
        return Invalid("ragged_row", f"The row on line {line} {fault}")
