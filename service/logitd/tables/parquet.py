"""Parquet files, read a slice of rows at a time."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import polars as pl

from logitd.errors import NotInstalled, Unreadable
from logitd.tables.cells import with_marks
from logitd.tables.files import is_remote, open_file, too_large
from logitd.tables.table import PART_BYTES, Expectation, Reader, Table, checked_names, table_of

ANY_TIME_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
"""Without this environment variable, polars refuses a file whose zone is such as +05:30."""
_TEXTS = (pl.String, pl.Categorical, pl.Binary)
_Paths = list[tuple[int, ...]]
"""Where each column is: its index in the file, and then in each struct that holds it."""


def open_parquet(location: str, expected: Expectation, max_bytes: int | None) -> Table:
    readers: list[Reader]
    with _reading():
        if is_remote(location):
            from pyarrow.parquet import ParquetFile

            with open_file(location) as file:
                remote = ParquetFile(file)
            schema = pl.DataFrame(remote.schema_arrow.empty_table()).schema
        else:
            schema = _scan(location).collect_schema()
        fields = list(_fields(schema))
        names = checked_names([name for name, _, _ in fields], expected.max_columns)
        paths = [path for _, path, _ in fields]
        if is_remote(location):
            groups = range(remote.num_row_groups)
            readers = [partial(_read_remote_group, location, paths, group) for group in groups]
        else:
            slices = _slices(location, len(paths), max_bytes)
            readers = [partial(_read_slice, location, paths, rows) for rows in slices]
    table = table_of(names, readers)
    texts = [name for name, index in table.readable.items() if fields[index][2] in _TEXTS]
    return with_marks(table, expected, texts)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError):
        detail = (
            "The Parquet file is cut off or damaged, or has a column of a type that cannot be "
            "read, such as decimal256. Write it again, and send all of it."
        )
        raise Unreadable("unreadable_table", detail) from None
    except ImportError:
        detail = "Reading Parquet from a URL needs pyarrow. Install the extra logitd[remote]."
        raise NotInstalled("missing_extra", detail) from None


def _scan(location: str) -> pl.LazyFrame:
    os.environ.setdefault(ANY_TIME_ZONE, "1")
    return pl.scan_parquet(location, glob=False, hive_partitioning=False)


def _fields(schema: Mapping[str, Any]) -> Iterator[tuple[str, tuple[int, ...], pl.DataType]]:
    """Each column's name, path and type. Those of a struct are named as in `account.months`."""
    for index, (name, kind) in enumerate(schema.items()):
        if isinstance(kind, pl.Struct):
            for inner, path, leaf in _fields(kind.to_schema()):
                yield f"{name}.{inner}", (index, *path), leaf
        else:
            yield name, (index,), kind


def _select(rows: pl.LazyFrame, paths: _Paths, indexes: Sequence[int]) -> pl.DataFrame:
    def column(first: int, *inner: int) -> pl.Expr:
        return reduce(lambda outer, index: outer.struct[index], inner, pl.nth(first))

    return rows.select(column(*paths[index]).alias(str(index)) for index in indexes).collect()


def _read_slice(
    location: str, paths: _Paths, rows: slice, indexes: Sequence[int], as_text: Collection[int]
) -> pl.DataFrame:
    with _reading():
        return _select(_scan(location)[rows], paths, indexes)


def _read_remote_group(
    location: str, paths: _Paths, group: int, indexes: Sequence[int], as_text: Collection[int]
) -> pl.DataFrame:
    """polars would fetch the whole of a file that fsspec opens, so pyarrow fetches one group."""
    with _reading(), open_file(location) as file:
        from pyarrow.parquet import ParquetFile

        return _select(pl.DataFrame(ParquetFile(file).read_row_group(group)).lazy(), paths, indexes)


def _slices(location: str, width: int, max_bytes: int | None) -> list[slice]:
    """Of whole row groups, if those are small enough: a slice unpacks each that it touches."""
    rows = _scan(location).select(pl.len()).collect().item()
    if max_bytes is not None and rows * width * 8 > max_bytes:
        raise too_large(max_bytes, f"The table, at 8 bytes for each of its {rows:,} rows' cells,")
    step = max(4 * PART_BYTES // (8 * max(width, 1)), 1)
    if rows > step:  # polars shows a group only as a chunk of what it reads
        first = _scan(location).select(pl.nth(0)).head(2 * step).collect()
        group = max(first.to_series().chunk_lengths()[0], 1)
        step = group * max(step // group, 1)
    return [slice(start, start + step) for start in range(0, rows, step)]
