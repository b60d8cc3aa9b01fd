"""Rows that come as JSON objects: in an array, or one to a line."""

import codecs
import io
import math
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from logitd.documents import parse_json
from logitd.errors import Invalid, quote
from logitd.model.spelling import fold, spell
from logitd.tables.files import open_file, write_scratch
from logitd.tables.marks import unmistakable
from logitd.tables.table import PART_BYTES, Table, checked_names

_ROWS_IN_A_PART = 20_000
_FLAT_ROW = msgspec.json.Decoder(dict[str, str | int | float | bool | None])


@dataclass(frozen=True)
class JsonPart:
    """Rows that were parsed once, and are kept in Arrow's format. An absent key is a null."""

    arrow: str
    names: list[str]

    def read(self, names: Sequence[str], as_text: Collection[str]) -> pl.DataFrame:
        frame = pl.read_ipc(self.arrow)
        columns = dict(zip(map(fold, self.names), frame, strict=False))
        nulls = pl.Series([None], dtype=pl.String).new_from_index(0, frame.height)
        return pl.DataFrame([columns.get(fold(name), nulls).alias(name) for name in names])


def open_array(rows: list[Any], scratch: Path | None, max_columns: int) -> Table:
    batches = (rows[at : at + _ROWS_IN_A_PART] for at in range(0, len(rows), _ROWS_IN_A_PART))
    return _collect(batches, scratch, max_columns)


def open_lines(location: str, scratch: Path | None, max_columns: int) -> Table:
    def batches() -> Iterable[list[Any]]:
        with open_file(location) as file:
            done = 0
            while lines := file.readlines(PART_BYTES):
                lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
                yield _parse_lines(lines, done)
                done += len(lines)

    return _collect(batches(), scratch, max_columns)


def _parse_lines(lines: list[bytes], done: int) -> list[Any]:
    """Flat rows of finite values, as most are, have a quicker parser."""
    with suppress(ValueError):
        return [_FLAT_ROW.decode(line) for line in lines if not line.isspace()]
    numbered = enumerate(lines, done + 1)
    return [parse_json(line, f"Line {number}") for number, line in numbered if not line.isspace()]


def _collect(batches: Iterable[list[Any]], scratch: Path | None, max_columns: int) -> Table:
    table, everywhere, done = Table([], []), dict[str, str](), 0
    for rows in filter(None, batches):
        columns = _columns(rows, done, max_columns)
        series = [_series(str(at), cells) for at, cells in enumerate(columns.values())]
        arrow = io.BytesIO()
        pl.DataFrame(series or {"0": [None] * len(rows)}).write_ipc(arrow)
        table.parts.append(JsonPart(write_scratch([arrow.getvalue()], scratch), list(columns)))
        for name in columns:
            everywhere.setdefault(fold(name), name)
        table.names[:] = checked_names(list(everywhere.values()), max_columns)
        done += len(rows)
    return table


def _columns(rows: list[Any], done: int, max_columns: int) -> dict[str, list[Any]]:
    """The cells by column. Keys that differ only in spelling are one column."""
    for number, row in enumerate(rows, done + 1):
        if not isinstance(row, dict):
            detail = f"Row {number:,} is {quote(row)}. Each row is an object of values by name."
            raise Invalid("invalid_row", detail)
    shapes = list(dict.fromkeys(map(tuple, rows)))
    if len(shapes) == 1:
        cells = list(chain.from_iterable(map(dict.values, rows)))
        names = checked_names(shapes[0], max_columns)
        return {name: cells[place :: len(names)] for place, name in enumerate(names)}
    spellings: dict[str, list[str]] = {}
    for shape in shapes:
        checked_names(shape, max_columns)
        for key in shape:
            if key not in (keys := spellings.setdefault(fold(key), [])):
                keys.append(key)
    names = checked_names([keys[0] for keys in spellings.values()], max_columns)
    return {
        name: [row.get(keys[0]) for row in rows]
        if len(keys) == 1
        else [next((row[key] for key in keys if key in row), None) for row in rows]
        for name, keys in zip(names, spellings.values(), strict=True)
    }


def _series(name: str, cells: list[Any]) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    whole = (cell for cell in cells if type(cell) is int) if int in kinds else ()
    if kinds <= {int, float} and all(abs(cell) < 2**53 for cell in whole):
        return pl.Series(name, cells, pl.Int64 if kinds == {int} else pl.Float64)
    if kinds != {str}:
        cells = list(map(_as_text, cells))
    return pl.Series(name, cells, pl.String)


def _as_text(cell: Any) -> str | None:
    if type(cell) is float and math.isfinite(cell) and not cell.is_integer():
        return unmistakable(cell)
    return cell if cell is None else spell(cell)
