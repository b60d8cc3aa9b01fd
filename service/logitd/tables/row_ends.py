"""Where the rows of delimited text end, found with numpy and without parsing any cell."""

import numpy as np
from numpy.typing import NDArray

from logitd.tables.dialect import Dialect

_LF, _CR = b"\n\r"


def whole_rows(data: bytes, dialect: Dialect) -> int:
    """How many of these bytes, which begin at a row, make whole rows."""
    end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
    if ord(dialect.quote) not in data:
        return end
    if _outside_quotes(np.frombuffer(data, np.uint8, end), dialect) is not None:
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
        if (outside := _outside_quotes(text, dialect)) is None:
            return False
        separators &= outside
        ends &= outside
    starts = np.append(0, np.flatnonzero(ends[:-1]) + 1)
    # Narrow sums are quicker. One that wraps around shows in the total.
    counts = np.add.reduceat(separators.view(np.uint8), starts, dtype=np.min_scalar_type(width))
    if np.count_nonzero(separators) != len(starts) * (width - 1):
        return False
    lengths = np.diff(starts, append=len(text))
    return bool((counts == width - 1).all() and (lengths > width + (_CR in data)).all())


def _outside_quotes(text: NDArray[np.uint8], dialect: Dialect) -> NDArray[np.bool_] | None:
    """Which bytes are outside quotes. None if a quote is left open, or stands amid a field."""
    quotes = text == ord(dialect.quote)
    inside = _running_parity(quotes)  # with each opening quote, and without each closing one
    plain = ~(quotes | (text == ord(dialect.separator)) | (text == _LF) | (text == _CR))
    opens_late = (quotes & inside)[1:] & plain[:-1]
    closes_early = (quotes & ~inside)[:-1] & plain[1:]
    return None if inside[-1:].any() or opens_late.any() or closes_early.any() else ~inside


def _running_parity(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """`np.logical_xor.accumulate`, eight flags at a time."""
    packed = np.packbits(flags)
    for shift in (1, 2, 4):
        packed ^= packed >> shift
    odd_so_far = np.bitwise_xor.accumulate(packed & 1)
    packed[1:] ^= odd_so_far[:-1] * np.uint8(255)
    return np.unpackbits(packed, count=len(flags)).view(np.bool_)
