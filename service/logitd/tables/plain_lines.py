"""A short cut for the usual JSON Lines: flat rows, whose keys and types the first lines show.

It decides nothing: any other lines are left to the general reader, and so is every error.
"""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

_RESPELLED = r"^-?[0-9]{1,3}\.[0-9]{3}$|^-?0\.0000"
"""Numbers among texts that the general reader may spell otherwise, such as 1.125 and 1e-05."""


def read_plain_lines(data: bytes, sample: Sequence[pl.Series]) -> list[pl.Series] | None:
    """The lines as columns like `sample`, which the general reader made of earlier ones."""
    try:
        frame = pl.read_ndjson(data, schema={column.name: column.dtype for column in sample})
    except pl.exceptions.PolarsError:
        return None
    columns = frame.get_columns()
    return None if _has_other_values(data, columns) or _may_have_changed(frame) else columns


def _has_other_values(data: bytes, columns: list[pl.Series]) -> bool:
    """polars passes over a key that it was not told of, so the values are counted."""
    text = np.frombuffer(data, np.uint8)
    colons = np.flatnonzero(text == ord(":"))
    before = text[colons - 1]
    if (before <= ord(" ")).any() and re.search(rb'"\s+:', data):
        return True
    starts = colons[before == ord('"')] + 1
    starts += text.take(starts, mode="clip") == ord(" ")
    not_null = np.count_nonzero(text.take(starts, mode="clip") != ord("n"))
    return bool(not_null != sum(column.count() for column in columns))


def _may_have_changed(frame: pl.DataFrame) -> bool:
    """polars turns a number among texts into text, and a long whole number into a float."""
    frame = frame.rename({name: str(place) for place, name in enumerate(frame.columns)})
    signs = (
        pl.col(pl.String).str.contains(_RESPELLED).any(),
        pl.col(pl.Float64).abs().max() >= 2**53,
    )
    return any(sign.any() for sign in frame.select(signs))
