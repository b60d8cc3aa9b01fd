"""Writing Parquet, and CSV that is safe to open in a spreadsheet."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import polars as pl

from logitd.model.spelling import FORMULA, NUMERAL


class _Relay(io.RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.error: OSError | None = None

    def write(self, content: Any) -> int:
        try:
            return self._file.write(content)
        except OSError as error:
            self.error = error
            raise


@contextmanager
def _for_polars(file: IO[bytes]) -> Iterator[Any]:
    """polars turns an error in writing into text, from which a full disk could not be told."""
    relay = _Relay(file)
    try:
        yield relay
    finally:
        if relay.error:
            raise relay.error


def write_parquet(rows: pl.LazyFrame, file: IO[bytes]) -> None:
    with _for_polars(file) as relay:
        rows.sink_parquet(relay, compression="snappy")


def write_csv(columns: Mapping[str, pl.Series], file: IO[bytes], with_header: bool) -> None:
    inert = [_inert(series).alias(str(at)) for at, series in enumerate(columns.values())]
    with _for_polars(file) as relay:
        if with_header:
            header = _inert(pl.Series(list(columns)))
            pl.DataFrame([header.to_list()], orient="row").write_csv(relay, include_header=False)
        pl.DataFrame(inert).write_csv(relay, include_header=False)


def _inert(series: pl.Series) -> pl.Series:
    """An apostrophe in front of any text that a spreadsheet would run as a formula."""
    if series.dtype != pl.String or series.null_count() == len(series):
        return series
    if not series.alias("").str.contains(f"^$|{FORMULA}").any():
        return series
    text = pl.col("text")
    runs = text.str.contains(FORMULA) & ~text.str.contains(NUMERAL)
    safe = pl.when(runs).then("'" + text).when(text != "").then(text)
    return series.to_frame("text").select(safe).to_series()
