"""Writing CSV that is safe to open in a spreadsheet."""

from collections.abc import Mapping
from typing import IO

import polars as pl

_FORMULA = r"^[\t\r]|^\s*[-=+@＝＋－＠]"
_NUMBER = r"^[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?$"


def write_csv(columns: Mapping[str, pl.Series], file: IO[bytes], with_header: bool) -> None:
    if with_header:
        header = _inert(pl.Series(list(columns)))
        pl.DataFrame([header.to_list()], orient="row").write_csv(file, include_header=False)
    inert = [_inert(series).alias(str(at)) for at, series in enumerate(columns.values())]
    pl.DataFrame(inert).write_csv(file, include_header=False)


def _inert(series: pl.Series) -> pl.Series:
    """An apostrophe in front of any text that a spreadsheet would run as a formula."""
    if series.dtype != pl.String or series.null_count() == len(series):
        return series
    text = pl.col("text")
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    safe = pl.when(runs).then("'" + text).when(text != "").then(text)
    return series.to_frame("text").select(safe).to_series()
