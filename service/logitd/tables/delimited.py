"""CSV and its relatives, cut into parts of whole rows.

polars reads a part whose every line is seen to have the right number of fields, since it would
pad a short one without a word. Any other part goes through the `csv` module, row by row.
"""

import contextlib
import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from logitd.arrays import Codes
from logitd.errors import Invalid
from logitd.options import TrainOptions
from logitd.phrases import quote
from logitd.tables.cells import with_marks
from logitd.tables.files import CHUNK, not_text, open_file
from logitd.tables.layout import Dialect, Layout, find_layout, is_blank, row_too_long
from logitd.tables.table import PART_BYTES, Expectation, Table, table_of

Bytes = NDArray[np.uint8]
Bitmap = NDArray[np.uint64]
_LF, _CR = b"\n\r"
_PLAIN_DECIMAL = r"-?[0-9]+([%s][0-9]*)?([eE][-+]?[0-9]+)?|"


def open_delimited(location: str, expected: Expectation, dialect: Dialect | None = None) -> Table:
    with open_file(location) as file:
        head = _first_lines(file)
        layout = find_layout(head, expected, dialect)
        keep_empty_rows = len(layout.names) <= expected.empty_rows_up_to
        readers, possible = [], frozenset[str]()
        for start, rows in _cut(file, layout):
            readers.append(_Reader(location, layout, start, start + len(rows), keep_empty_rows))
            possible = _possible_marks(rows, layout.dialect, possible)
            if isinstance(expected.options, TrainOptions):  # in scoring, such a row fails by itself
                _refuse_second_header(file, start, rows, layout.header_line)
    table = table_of(layout.names, readers)
    table = with_marks(table, expected, table.names, layout.dialect.separator, possible)

    # polars takes 1.250 for a plain decimal even when it is told that the mark is a comma.
    mark = "," if "," in table.marks.values() and "." not in possible else "."
    plain = _decimal_columns(head[layout.start :], layout.dialect, mark)
    decimals = {
        name: index
        for name, index in table.readable.items()
        if index in plain and table.marks.get(name, ".") == mark
    }
    readers = [replace(one, decimals=frozenset(decimals.values()), mark=mark) for one in readers]
    return replace(table, readers=readers, marks=dict.fromkeys(decimals, mark) | table.marks)


def _first_lines(file: IO[bytes]) -> bytes:
    head = file.read(CHUNK // 4)
    if head.count(b"\n") < 100:
        head += file.read(2 * PART_BYTES)
    if not file.read(1):
        return head
    end = max(head.rfind(b"\n"), head.rfind(b"\r")) + 1
    if len(head) - end > PART_BYTES and b"\0" not in head:
        raise row_too_long(_line_at(file, end))
    return head[:end] or head


def _possible_marks(rows: bytes, dialect: Dialect, found: frozenset[str]) -> frozenset[str]:
    """What was `found` in earlier rows, with a comma if these have one between digits, and a
    point if they may have a cell like `1.234`."""
    if dialect.separator != ",":
        commas = "," in found or _has(rows, ",", "[0-9],[0-9]")
    else:
        in_quotes = rf"{dialect.quote}[^{dialect.quote},\r\n]*[0-9],[0-9]"
        commas = "," in found or (may_hold_separator(rows, dialect) and _has(rows, ",", in_quotes))
    # Points matter only beside commas or semicolons, so most files are spared the search.
    search = "." not in found and (commas or dialect.separator == ";")
    points = _has(rows, ".", r"[0-9]\.[0-9]{3}([^0-9]|$)") if search else b"." in rows
    return found | {mark for mark, seen in ((",", commas), (".", points)) if seen}


def _has(rows: bytes, mark: str, pattern: str) -> bool:
    return ord(mark) in rows and pl.Series([rows.decode("latin-1")]).str.contains(pattern)[0]


def _refuse_second_header(file: IO[bytes], start: int, rows: bytes, header: bytes) -> None:
    whole_line = rb"(?<![^\r\n])(\xef\xbb\xbf)?%b(?![^\r\n])" % re.escape(header)
    if header and header in rows and (found := re.search(whole_line, rows)):
        raise Invalid(
            "invalid_row",
            f"A second table starts on line {_line_at(file, start + found.start()):,}, which "
            "repeats the header. Send one table. To join them, delete that line and any title "
            "above it, and give what sets them apart a column.",
        )


def _decimal_columns(rows: bytes, dialect: Dialect, mark: str) -> set[int]:
    """The columns that begin with plain decimals, which are quickest read straight as numbers."""
    lines = [line.decode(errors="replace") for line in rows.splitlines()[:50]]
    cells, plain = [], re.compile(_PLAIN_DECIMAL % mark)
    with contextlib.suppress(csv.Error):  # reported when the part is read
        cells = [record.cells for record in dialect.records(lines)]
    return {
        index
        for index, column in enumerate(zip(*cells, strict=False))
        if any(mark in cell for cell in column) and all(map(plain.fullmatch, column))
    }


def _cut(file: IO[bytes], layout: Layout) -> Iterator[tuple[int, bytes]]:
    """Runs of whole rows, each with the byte at which it starts."""
    start, size = layout.start, file.seek(0, 2)
    # The first is small if it can be, as it is read again for decimal marks.
    length = PART_BYTES // 8 if size - start > PART_BYTES else PART_BYTES
    while start < size:
        file.seek(start)
        rows = file.read(length)
        if start + length < size:
            rows = rows[: whole_rows(rows, layout.dialect)]
        if rows:
            yield start, rows
        elif length == PART_BYTES:
            raise row_too_long(_line_at(file, start))
        start, length = start + len(rows), PART_BYTES


def _line_at(file: IO[bytes], offset: int) -> int:
    file.seek(0)
    lines = 1
    while (left := offset - file.tell()) > 0:
        chunk = file.read(min(CHUNK, left))
        lines += chunk.count(b"\n") or chunk.count(b"\r")
    return lines


@dataclass(frozen=True)
class _Reader:
    location: str
    layout: Layout
    start: int
    end: int
    keep_empty_rows: bool
    decimals: frozenset[int] = frozenset()
    """The columns to try as numbers, with `mark` as their decimal mark."""
    mark: str = "."

    def __call__(self, indexes: Sequence[int], as_text: Collection[int]) -> pl.DataFrame:
        with open_file(self.location) as file:
            file.seek(self.start)
            data = file.read(self.end - self.start)
        if is_regular(data, self.layout.dialect, len(self.layout.names)):
            for numbers in (self.decimals - set(as_text), frozenset()):
                with contextlib.suppress(pl.exceptions.PolarsError):
                    return self._scan(data, numbers).select(map(str, indexes)).collect()
        return self._read_by_row(data, indexes)

    def _scan(self, data: bytes, numbers: frozenset[int]) -> pl.LazyFrame:
        indexes = range(len(self.layout.names))
        return pl.scan_csv(
            data,
            has_header=False,
            separator=self.layout.dialect.separator,
            quote_char=self.layout.dialect.quote,
            decimal_comma=self.mark == ",",
            schema={str(index): pl.Float64 if index in numbers else pl.String for index in indexes},
        )

    def _read_by_row(self, data: bytes, indexes: Sequence[int]) -> pl.DataFrame:
        dialect, width = self.layout.dialect, len(self.layout.names)
        if dialect.separator != " ":
            padded = rf"(?<={dialect.quote}) +(?=[{re.escape(dialect.separator)}\r\n]|\Z)"
            data = re.sub(padded.encode(), b"", data)
        rows = []
        try:
            lines = [line.decode() for line in data.splitlines(keepends=True)]
            for cells, line, _ in dialect.records(lines, strict=True):
                if is_blank(cells) and not self._is_empty_row(cells, lines[line]):
                    continue
                if len(cells) == self.layout.width and not is_blank(beyond := cells[width:]):
                    fault = f"has {quote(''.join(beyond))} beyond the header's last name."
                    raise self._broken(line, f"{fault} Delete it, or name every column.")
                if len(cells) == 1 and width > 2:
                    fault = f"has only {quote(cells[0])}, and the header has {width} fields."
                    raise self._broken(line, f"{fault} Complete it, or delete it if it is no row.")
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
        columns = list(zip(*rows, strict=False)) or [()] * width
        return pl.DataFrame([pl.Series(str(index), columns[index], pl.String) for index in indexes])

    def _is_empty_row(self, cells: list[str], line: str) -> bool:
        """Whether a line with no values stands for a row in which every value is missing."""
        if len(self.layout.names) == 1:
            return self.layout.dialect.quote in line
        return self.keep_empty_rows and len(cells) == self.layout.width

    def _broken(self, line: int, fault: str) -> Invalid:
        with open_file(self.location) as file:
            line += _line_at(file, self.start)
        return Invalid("ragged_row", f"The row on line {line} {fault}")


# Where rows end, found without parsing them. Quotes are followed in bitmaps, which have a bit for
# each byte of the text, 64 to a word.


def whole_rows(data: bytes, dialect: Dialect) -> int:
    """How many of these bytes, which begin at a row, make whole rows."""
    end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
    if not end or ord(dialect.quote) not in data:
        return end
    if _regular_quoting(np.frombuffer(data, np.uint8, end), dialect) is not None:
        return end
    lines = [line.decode("latin-1") for line in data.splitlines(keepends=True)]
    *_, last = dialect.records(lines)
    return sum(map(len, lines[: last.first_line]))


def is_regular(data: bytes, dialect: Dialect, width: int) -> bool:
    """Whether each line is a row of `width` fields, and none is blank."""
    text = np.frombuffer(data, np.uint8)
    separators, ends = _bitmap(text, ord(dialect.separator)), np.flatnonzero(text[:-1] == _LF)
    if (has_cr := _CR in data) and (text[1:][text[:-1] == _CR] != _LF).any():
        return False
    if ord(dialect.quote) in data:
        if (quoted := _regular_quoting(text, dialect)) is None:
            return False
        separators, ends = separators & ~quoted, ends[_from(quoted, ends) % 2 == 0]
    stops = np.append(ends + 1, len(text))
    counts = np.diff(_count_before(separators, stops), prepend=0)
    return bool((counts == width - 1).all() and (np.diff(stops, prepend=0) > width + has_cr).all())


def may_hold_separator(data: bytes, dialect: Dialect) -> bool:
    """False if no cell has the separator in it."""
    if ord(dialect.quote) not in data:
        return False
    text = np.frombuffer(data, np.uint8)
    quoted = _regular_quoting(text, dialect)
    return quoted is None or bool((quoted & _bitmap(text, ord(dialect.separator))).any())


def _regular_quoting(text: Bytes, dialect: Dialect) -> Bitmap | None:
    """The bytes from each opening quote up to its closing one.

    None if a quote is left open, or stands amid a field without being doubled.
    """
    quotes = _bitmap(text, ord(dialect.quote))
    quoted = _running_parity(quotes)
    content = ~(quotes | _bitmap(text, ord(dialect.separator), _LF, _CR))
    content[-1] &= (1 << len(text) % 64) - 1  # the padding is no content
    amid = (quotes & quoted & _moved_on(content)) | (_moved_on(quotes & ~quoted) & content)
    return None if quoted[-1] >> 63 or amid.any() else quoted


def _bitmap(text: Bytes, *wanted: int) -> Bitmap:
    """Which bytes are among the wanted ones. The last word ends in at least one bit of padding."""
    bits = np.zeros((len(text) // 64 + 1) * 8, np.uint8)
    for byte in wanted:
        packed = np.packbits(text == byte, bitorder="little")
        bits[: len(packed)] |= packed
    return bits.view("<u8")


def _from(bits: Bitmap, indexes: Codes) -> Bitmap:
    """The bit at each index, as the lowest, and those after it in its word."""
    return bits[indexes // 64] >> (indexes % 64).astype(np.uint64)


def _count_before(bits: Bitmap, indexes: Codes) -> Codes:
    to_word_end = np.cumsum(np.bitwise_count(bits), dtype=np.intp)[indexes // 64]
    return to_word_end - np.bitwise_count(_from(bits, indexes))


def _moved_on(bits: Bitmap) -> Bitmap:
    """Each bit at the place of the next byte."""
    moved = bits << np.uint64(1)
    moved[1:] |= bits[:-1] >> 63
    return moved


def _running_parity(bits: Bitmap) -> Bitmap:
    """Whether an odd number of bits is set up to and including each place."""
    for shift in (1, 2, 4, 8, 16, 32):
        bits = bits ^ (bits << np.uint64(shift))
    odd_at_word_end = np.bitwise_xor.accumulate(bits >> 63)
    bits[1:] ^= -odd_at_word_end[:-1]  # minus 1 has every bit set
    return bits
