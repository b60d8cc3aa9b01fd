"""Parquet files, read a slice of rows at a time."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

import polars as pl

from logitd.errors import NotInstalled, Unreadable
from logitd.tables.cells import with_marks
from logitd.tables.files import is_remote, open_file, too_large
from logitd.tables.table import (
    PART_BYTES,
    Expectation,
    Part,
    Table,
    checked_names,
    distinct_names,
    table_of,
)

ANY_TIME_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
"""Without this environment variable, polars refuses a file whose zone is such as +05:30."""
_TEXTS = (pl.String, pl.Categorical, pl.Binary)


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


Fields = dict[str, tuple[int, ...]]
"""Where each column is: its index in the file, and then in each struct that holds it."""


def _fields(schema: Mapping[str, Any]) -> Iterator[tuple[str, tuple[int, ...], pl.DataType]]:
    """Each column's name, path and type. Those of a struct are named as in `account.months`."""
    for index, (name, kind) in enumerate(schema.items()):
        if isinstance(kind, pl.Struct):
            for inner, path, leaf in _fields(kind.to_schema()):
                yield f"{name}.{inner}", (index, *path), leaf
        else:
            yield name, (index,), kind


def _select(rows: pl.LazyFrame, fields: Fields, names: Sequence[str]) -> pl.DataFrame:
    """By index, since polars takes a name such as `^x$` or `*` for a pattern."""
    columns: list[pl.Expr] = []
    for name in names:
        first, *inner = fields[name]
        column = reduce(lambda outer, index: outer.struct[index], inner, pl.nth(first))
        columns.append(column.alias(str(len(columns))))
    frame = rows.select(columns).collect()
    frame.columns = list(names)
    return frame


@dataclass(frozen=True)
class Slice:
    location: str
    fields: Fields
    first_row: int
    rows: int

    def read(self, names: Sequence[str], as_text: Collection[str]) -> pl.DataFrame:
        with _reading():
            return _select(
                _scan(self.location).slice(self.first_row, self.rows), self.fields, names
            )


@dataclass(frozen=True)
class RemoteRowGroup:
    """polars would fetch the whole of a file that fsspec opens, so pyarrow fetches one group."""

    location: str
    fields: Fields
    group: int

    def read(self, names: Sequence[str], as_text: Collection[str]) -> pl.DataFrame:
        with _reading(), open_file(self.location) as file:
            from pyarrow.parquet import ParquetFile

            frame = pl.DataFrame(ParquetFile(file).read_row_group(self.group))
            return _select(frame.lazy(), self.fields, names)


def open_parquet(location: str, expected: Expectation, max_bytes: int | None) -> Table:
    parts: list[Part]
    with _reading():
        if is_remote(location):
            from pyarrow.parquet import ParquetFile

            with open_file(location) as file:
                remote = ParquetFile(file)
            schema = pl.DataFrame(remote.schema_arrow.empty_table()).schema
        else:
            schema = _scan(location).collect_schema()
        found = list(_fields(schema))
        names = checked_names([name for name, _, _ in found], expected.max_columns)
        fields = dict(zip(distinct_names(names), (path for _, path, _ in found), strict=True))
        if is_remote(location):
            parts = [RemoteRowGroup(location, fields, at) for at in range(remote.num_row_groups)]
        else:
            parts = _slices(location, fields, max_bytes)
    texts = [name for name, (_, _, kind) in zip(names, found, strict=True) if kind in _TEXTS]
    return with_marks(table_of(names, parts), expected, list(dict.fromkeys(texts)))


def _slices(location: str, fields: Fields, max_bytes: int | None) -> list[Part]:
    rows = _scan(location).select(pl.len()).collect().item()
    if max_bytes is not None and rows * len(fields) * 8 > max_bytes:
        raise too_large(max_bytes, f"The table, at 8 bytes for each of its {rows:,} rows' cells,")
    step = _slice_rows(location, len(fields), rows)
    return [Slice(location, fields, first, step) for first in range(0, rows, step)]


def _slice_rows(location: str, width: int, rows: int) -> int:
    """Whole row groups, if they are small enough: a slice unpacks every group that it touches."""
    usual = max(4 * PART_BYTES // (8 * max(width, 1)), 1)
    if rows <= usual:
        return usual
    # polars shows a group only as a chunk of what it reads.
    first = _scan(location).select(pl.nth(0)).head(2 * usual).collect()
    group = max(first.to_series().chunk_lengths()[0], 1)
    return group * max(usual // group, 1)
