"""A short cut for the usual JSON Lines: flat rows, whose keys and types the first lines show.

It decides nothing: any other lines are left to the general reader, and so is every error.
"""

import json
from collections.abc import Sequence

import polars as pl

_GAP_BEFORE_COLON = r'"\s+:'
_RESPELLED = r"^-?[0-9]{1,3}\.[0-9]{3}$|^-?0\.0000"
"""Numbers among texts that the general reader may spell otherwise, such as 1.125 and 1e-05."""


def read_plain_lines(data: bytes, sample: Sequence[pl.Series]) -> list[pl.Series] | None:
    """The lines as columns like `sample`, which the general reader made of the first few."""
    try:
        text = pl.Series([data]).cast(pl.String).str
        schema = {column.name: column.dtype for column in sample}
        columns = pl.read_ndjson(data, schema=schema).get_columns()
        # polars passes over a key that it was not told of, so all keys are counted.
        with_gaps = [json.dumps(c.name, ensure_ascii=False) + ":" for c in columns if c.has_nulls()]
        known_keys = sum(len(column) for column in columns if not column.has_nulls())
        known_keys += text.find_many(with_gaps).list.len()[0] if with_gaps else 0
    except pl.exceptions.PolarsError:
        return None
    if known_keys != text.count_matches('":', literal=True)[0]:
        return None
    if text.contains(_GAP_BEFORE_COLON)[0] or any(map(_may_have_changed, columns)):
        return None
    return columns


def _may_have_changed(column: pl.Series) -> bool:
    """polars turns a number among texts into text, and a long whole number into a float."""
    column = column.alias("")
    if column.dtype == pl.String:
        return bool(column.str.contains(_RESPELLED).any())
    return column.dtype == pl.Float64 and bool((column.abs() >= 2**53).any())
