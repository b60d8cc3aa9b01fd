"""Rows that come as JSON objects: in an array, or one to a line."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from logitd.documents import parse_json
from logitd.errors import Invalid, TooLarge
from logitd.model.spelling import flattened, fold, spell
from logitd.phrases import listing, quote
from logitd.tables.cells import guarded, null_texts, with_marks
from logitd.tables.files import open_file, write_scratch
from logitd.tables.table import PART_BYTES, Expectation, Reader, Table, checked_names

_ROWS_IN_A_PART = 20_000
_LINES_TO_JUDGE = 100
_RESPELLED = r"^-?[0-9]{1,3}\.[0-9]{3}$|^-?0\.0000"
"""Numbers among texts that the general reader may spell otherwise, such as 1.125 and 1e-05."""

_Parsed = tuple[int, list[pl.Series]]
"""A number of rows, and their columns."""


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
            columns = sample and _read_plain_lines(data, sample)
            parsed = (len(columns[0]), columns) if columns else parse(io.BytesIO(data))
            yield parsed
            sample = parsed[1]
            lines_before, rows_before = lines_before + data.count(b"\n"), rows_before + parsed[0]


def _collect(pieces: Iterable[_Parsed], expected: Expectation, scratch: Path | None) -> Table:
    """Rows are parsed once, and kept in Arrow's format under their columns' indexes."""
    readers: list[Reader] = []
    indexes, names, texts, filled = dict[str, int](), dict[int, str](), set[int](), set[int]()
    for rows, columns in pieces:
        if not rows:
            continue
        by_index = {indexes.setdefault(fold(c.name), len(indexes)): c for c in columns}
        checked_names(list(indexes), expected.max_columns)
        names = {index: column.name for index, column in by_index.items()} | names
        texts.update(index for index, column in by_index.items() if column.dtype == pl.String)
        filled.update(index for index, column in by_index.items() if column.count())
        frame = pl.DataFrame({str(i): c for i, c in by_index.items()} or {"": [None] * rows})
        arrow = write_scratch([frame.write_ipc(None).getvalue()], scratch)
        readers.append(partial(_read_arrow, arrow))
    # Where an object is null, so are its values, and it is no column beside them.
    objects = {key.rpartition(".")[0] for key in indexes}
    kept = [index for key, index in indexes.items() if index in filled or key not in objects]
    table = Table({names[index]: index for index in kept}, readers)
    return with_marks(table, expected, [names[index] for index in kept if index in texts])


def _read_arrow(path: str, indexes: Sequence[int], as_text: Collection[int]) -> pl.DataFrame:
    """An absent key is a null."""
    frame = pl.read_ipc(path)
    nulls = null_texts(frame.height)
    return pl.DataFrame({key: frame.get_column(key, default=nulls) for key in map(str, indexes)})


def _parse_rows(rows: list[Any], rows_before: int, expected: Expectation) -> _Parsed:
    for number, row in enumerate(rows, rows_before + 1):
        if not isinstance(row, dict):
            detail = f"Row {number:,} is {quote(row)}. Each row is an object of values by name."
            raise Invalid("invalid_row", detail)
    if dict in set(map(type, chain.from_iterable(map(dict.values, rows)))):
        rows = list(map(flattened, rows))
    columns = _columns(rows, expected.max_columns)
    return len(rows), [_series(name, cells, expected.mark) for name, cells in columns.items()]


def _columns(rows: list[dict[str, Any]], max_columns: int) -> dict[str, list[Any]]:
    """The cells by column. Keys that differ only in spelling are one column."""
    shapes = list(dict.fromkeys(map(tuple, rows)))
    spellings: dict[str, list[str]] = {}
    for key in dict.fromkeys(chain.from_iterable(shapes)):
        spellings.setdefault(fold(key), []).append(key)
    names = checked_names([keys[0] for keys in spellings.values()], max_columns)
    for shape in shapes if any(len(keys) > 1 for keys in spellings.values()) else ():
        for key, count in Counter(map(fold, shape)).items():
            if count > 1:
                detail = f"A row has one key in several spellings: {listing(spellings[key])}."
                raise Invalid.about(
                    spellings[key][0], "duplicate_column", f"{detail} Send it once."
                )
    if len(shapes) == 1:
        cells = list(chain.from_iterable(map(dict.values, rows)))
        return {name: cells[index :: len(names)] for index, name in enumerate(names)}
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


def _read_plain_lines(data: bytes, sample: Sequence[pl.Series]) -> list[pl.Series] | None:
    """The lines as columns like `sample`, which the general reader made of earlier ones.

    This short cut for flat rows decides nothing: that reader gets any others, and every error.
    """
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
    frame = frame.rename({name: str(index) for index, name in enumerate(frame.columns)})
    signs = (
        pl.col(pl.String).str.contains(_RESPELLED).any(),
        pl.col(pl.Float64).abs().max() >= 2**53,
    )
    return any(sign.any() for sign in frame.select(signs))
