"""Where the rows and fields of delimited text end, found without parsing any cell.

Quotes are followed in bitmaps, with a bit for each byte of the text, 64 to a word.
"""

import numpy as np
from numpy.typing import NDArray

from logitd.tables.dialect import Dialect

Bytes = NDArray[np.uint8]
Bitmap = NDArray[np.uint64]
_LF, _CR = b"\n\r"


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
