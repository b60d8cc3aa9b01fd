"""Splitting delimited text into cells, and finding where its rows end without parsing it.

For the latter, quotes are followed in bitmaps, with a bit for each byte of the text, 64 to a word.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitd.errors import TooLarge
from logitd.tables.table import PART_BYTES

STRIPPED_BY_CURL = "If curl -d @file sent it, the line ends were stripped: use --data-binary @file."
Bytes = NDArray[np.uint8]
Bitmap = NDArray[np.uint64]
_LF, _CR = b"\n\r"


class Record(NamedTuple):
    cells: list[str]
    first_line: int
    next_line: int


class Dialect(NamedTuple):
    separator: str
    quote: str = '"'

    @staticmethod
    def of(lines: Sequence[str], separator: str) -> "Dialect":
        """Single quotes are the quote marks if each is closed, and they outnumber double ones."""
        if "'" not in (text := "".join(lines)):
            return Dialect(separator)
        border = re.escape(separator) + r"\r\n"
        opening = rf"(?<![^{border}]) *+"
        singles = re.findall(rf"{opening}'((?:[^'\r\n]|'')*+' *(?![^{border}]))?", text)
        doubles = re.findall(f'{opening}"', "".join(lines[1:]))  # OpenML quotes the header so
        return Dialect(separator, "'" if all(singles) and len(singles) > len(doubles) else '"')

    def records(self, lines: Sequence[str], strict: bool = False) -> Iterator[Record]:
        """Each record with its lines, counted from 0. A `csv.Error` holds the record's line."""
        csv.field_size_limit(PART_BYTES)
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            skipinitialspace=True,
            strict=strict,
        )
        first = 0
        try:
            for cells in reader:
                yield Record(cells, first, reader.line_num)
                first = reader.line_num
        except csv.Error as error:
            raise csv.Error(str(error), first) from None


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def row_too_long(line: int) -> TooLarge:
    advice = "Look there for a quote that is never closed."
    if line == 1:
        advice = STRIPPED_BY_CURL
    detail = f"The row on line {line:,} is over {PART_BYTES:,} bytes long."
    return TooLarge("row_too_long", f"{detail} {advice}")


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
    separators, ends = text == ord(dialect.separator), text == _LF
    if _CR in data and ((text[:-1] == _CR) & ~ends[1:]).any():
        return False
    if ord(dialect.quote) in data:
        if (quoted := _regular_quoting(text, dialect)) is None:
            return False
        outside = np.unpackbits((~quoted).view(np.uint8), count=len(text), bitorder="little")
        separators &= outside.view(np.bool_)
        ends &= outside.view(np.bool_)
    starts = np.append(0, np.flatnonzero(ends[:-1]) + 1)
    # Narrow sums are quicker. One that wraps around shows in the total.
    counts = np.add.reduceat(separators.view(np.uint8), starts, dtype=np.min_scalar_type(width))
    if np.count_nonzero(separators) != len(starts) * (width - 1):
        return False
    lengths = np.diff(starts, append=len(text))
    return bool((counts == width - 1).all() and (lengths > width + (_CR in data)).all())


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
