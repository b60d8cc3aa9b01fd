"""Rows that come as JSON objects: in an array, or one to a line."""

import codecs
import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from logitd.documents import parse_json
from logitd.errors import Invalid, TooLarge
from logitd.model.spelling import fold, spell
from logitd.phrases import listing, quote
from logitd.tables.cells import null_texts
from logitd.tables.files import open_file, write_scratch
from logitd.tables.marks import guarded, with_marks
from logitd.tables.plain_lines import read_plain_lines
from logitd.tables.table import PART_BYTES, Expectation, Part, Table, checked_names, table_of

_ROWS_IN_A_PART = 20_000
_LINES_TO_JUDGE = 100

_Parsed = tuple[int, list[pl.Series]]
"""A number of rows, and their columns."""


@dataclass(frozen=True)
class JsonPart:
    """Rows that were parsed once, and are kept in Arrow's format. An absent key is a null."""

    arrow: str
    names: list[str]

    def read(self, names: Sequence[str], as_text: Collection[str]) -> pl.DataFrame:
        frame = pl.read_ipc(self.arrow)
        columns = dict(zip(map(fold, self.names), frame, strict=False))
        nulls = null_texts(frame.height)
        return pl.DataFrame([columns.get(fold(name), nulls).alias(name) for name in names])


def open_array(rows: list[Any], expected: Expectation, scratch: Path | None) -> Table:
    starts = range(0, len(rows), _ROWS_IN_A_PART)
    pieces = (_parse_rows(rows[at : at + _ROWS_IN_A_PART], at, expected) for at in starts)
    return _collect(pieces, expected, scratch)


def open_lines(location: str, expected: Expectation, scratch: Path | None) -> Table:
    return _collect(_read_lines(location, expected), expected, scratch)


def _read_lines(location: str, expected: Expectation) -> Iterator[_Parsed]:
    lines_before, rows_before, sample = 0, 0, list[pl.Series]()

    def parse(lines: Iterable[bytes]) -> _Parsed:
        numbered = enumerate(lines, lines_before + 1)
        rows = [parse_json(line, f"Line {number}") for number, line in numbered if line.strip()]
        return _parse_rows(rows, rows_before, expected)

    with open_file(location) as file:
        while data := (file.read(PART_BYTES) + file.readline()).removeprefix(codecs.BOM_UTF8):
            sample = sample or parse(islice(io.BytesIO(data), _LINES_TO_JUDGE))[1]
            columns = sample and read_plain_lines(data, sample)
            parsed = (len(columns[0]), columns) if columns else parse(io.BytesIO(data))
            yield parsed
            sample = parsed[1]
            lines_before, rows_before = lines_before + data.count(b"\n"), rows_before + parsed[0]


def _collect(pieces: Iterable[_Parsed], expected: Expectation, scratch: Path | None) -> Table:
    parts: list[Part] = []
    spellings, texts = dict[str, str](), set[str]()
    for rows, columns in pieces:
        if not rows:
            continue
        names = [column.name for column in columns]
        spellings |= {fold(name): name for name in names if fold(name) not in spellings}
        checked_names(list(spellings), expected.max_columns)
        texts.update(fold(column.name) for column in columns if column.dtype == pl.String)
        arrow = io.BytesIO()
        by_place = {str(place): column for place, column in enumerate(columns)}
        pl.DataFrame(by_place or {"0": [None] * rows}).write_ipc(arrow)
        parts.append(JsonPart(write_scratch([arrow.getvalue()], scratch), names))
    table = Table(list(spellings.values()), parts)
    return with_marks(table, expected, [name for name in table.names if fold(name) in texts])


def _parse_rows(rows: list[Any], rows_before: int, expected: Expectation) -> _Parsed:
    for number, row in enumerate(rows, rows_before + 1):
        if not isinstance(row, dict):
            detail = f"Row {number:,} is {quote(row)}. Each row is an object of values by name."
            raise Invalid("invalid_row", detail)
    columns = _columns(rows, expected.max_columns)
    return len(rows), [_series(name, cells, expected.mark) for name, cells in columns.items()]


def _columns(rows: list[dict[str, Any]], max_columns: int) -> dict[str, list[Any]]:
    """The cells by column. Keys that differ only in spelling are one column."""
    shapes = list(dict.fromkeys(map(tuple, rows)))
    spellings: dict[str, list[str]] = {}
    for key in dict.fromkeys(chain.from_iterable(shapes)):
        spellings.setdefault(fold(key), []).append(key)
    names = checked_names([keys[0] for keys in spellings.values()], max_columns)
    if any(len(keys) > 1 for keys in spellings.values()):
        for shape in shapes:
            for fault in table_of(shape, []).faults.values():
                raise fault
    if len(shapes) == 1:
        cells = list(chain.from_iterable(map(dict.values, rows)))
        return {name: cells[place :: len(names)] for place, name in enumerate(names)}
    if len(names) > 1000 and len(rows) * len(names) > 20 * sum(map(len, rows)) + 2_000_000:
        raise TooLarge(
            "too_many_columns",
            f"{len(rows):,} rows have {len(names):,} keys between them, and each row has few: "
            f"the last are {listing(names[-3:])}. A key names a column, so give each row the same "
            "keys, and move what varies into the values.",
        )
    return {
        name: [row.get(keys[0]) for row in rows]
        if len(keys) == 1
        else [next((row[key] for key in keys if key in row), None) for row in rows]
        for name, keys in zip(names, spellings.values(), strict=True)
    }


def _series(name: str, cells: Sequence[Any], mark: str | None) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    whole = (cell for cell in cells if type(cell) is int) if int in kinds else ()
    if kinds <= {int, float} and all(abs(cell) < 2**53 for cell in whole):
        return pl.Series(name, cells, pl.Int64 if kinds == {int} else pl.Float64)
    if kinds == {str}:
        return pl.Series(name, cells, pl.String)
    spelled = pl.Series(name, [None if cell is None else spell(cell) for cell in cells], pl.String)
    safe = guarded(spelled, (cell for cell in cells if type(cell) is str), mark)
    return safe.zip_with(pl.Series([type(cell) is float for cell in cells]), spelled)
