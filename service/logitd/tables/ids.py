"""A column of ids, which are texts whatever type the file gave them."""

import polars as pl

from logitd.tables.cells import as_text


def read_ids(series: pl.Series) -> pl.Series:
    """A blank is null. 7.0 is `7`, as pandas makes floats of whole numbers that have a gap."""
    texts = as_text(series.fill_nan(None) if series.dtype.is_float() else series)
    if series.dtype.is_float():
        texts = texts.str.strip_suffix(".0")
    return texts.replace("", None)
