"""One sheet of a workbook, as the rows that a person sees in it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice, product
from typing import Any

import numpy as np
import polars as pl
from python_calamine import CalamineSheet, CellError

from logitd.model.spelling import fold, spell
from logitd.model.version import Note
from logitd.phrases import listing
from logitd.tables.dialect import is_blank
from logitd.tables.header import ROWS_TO_JUDGE, find_header
from logitd.tables.marks import guarded
from logitd.tables.workbooks.markup import Markup

NO_RESULT = "#NO RESULT!"
"""Stands for a formula that was saved without its result."""
_STRAY_SHARE = 0.1
_POINT_AND_COMMA = re.compile(r"[0-9]\.[0-9]{3},[0-9]")


@dataclass(frozen=True)
class Sheet:
    values: CalamineSheet
    markup: Markup

    def first_rows(self) -> list[list[str]]:
        rows = self.values.to_python(nrows=300)
        texts = (list(map(_text, row)) for row in rows)
        return list(islice((row for row in texts if not is_blank(row)), ROWS_TO_JUDGE))

    def cells(self, mark: str | None, fractions: Collection[str]) -> pl.DataFrame:
        """As texts, with each column named by its letters."""
        _, left = self.values.start or (0, 0)
        if any(_POINT_AND_COMMA.search(cell) for row in self.first_rows() for cell in row):
            mark = ","  # which puts 1.125 in doubt in every column, unless it is guarded
        columns = enumerate(zip(*self._rows(fractions), strict=True), left)
        return pl.DataFrame({_letters(index): _texts(cells, mark) for index, cells in columns})

    def without_strays(self, cells: pl.DataFrame) -> tuple[pl.DataFrame, list[Note]]:
        """Leave out the columns beside the table that have no name, and hardly a cell."""
        filled = cells.select(pl.all().is_not_null()).to_numpy()
        rows = np.flatnonzero(widths := filled.sum(axis=1))
        # Far strays mislead `find_header`, and a title above sparse rows misleads the widths.
        first_full = (widths >= np.median(widths[rows])).argmax()
        header = max(rows[find_header(self.first_rows(), [])], first_full)
        is_named = filled[: header + 1].any(axis=0)
        used = np.flatnonzero(is_named | (filled.sum(axis=0) > len(filled) * _STRAY_SHARE))
        table = slice(int(used[0]), int(used[-1]) + 1)
        filled[:, table] = False
        top, _ = self.values.start or (0, 0)
        letters = cells.columns
        strays = [f"{letters[column]}{top + row + 1}" for row, column in np.argwhere(filled)]
        message = f"Left out {listing(strays)}, beside the table. To use a column, give it a name."
        return cells[:, table], [Note(code="stray_cell", message=message)] if strays else []

    def as_csv(self, cells: pl.DataFrame) -> Iterator[bytes]:
        """A line for each row, so that a message's line number is the sheet's own."""
        top, _ = self.values.start or (0, 0)
        yield b"\n" * top
        blank = '""' if cells.width == 1 else ""  # or a lone column's blank would be no row
        for rows in cells.iter_slices():
            yield rows.write_csv(include_header=False, null_value=blank).encode()

    def _rows(self, fractions: Collection[str]) -> list[list[Any]]:
        rows: list[list[Any]] = self.values.to_python(preserve_errors=True)
        top, left = self.values.start or (0, 0)
        heights, widths = range(len(rows)), range(self.values.width)
        kept, first = set(map(fold, fractions)), self.first_rows() if fractions else []
        unscaled = {at for row in first for at, cell in enumerate(row) if fold(cell) in kept}
        for row, column in self.markup.percentages:
            row, column = row - top, column - left
            inside = row in heights and column in widths and column not in unscaled
            if inside and type(cell := rows[row][column]) in (int, float):
                rows[row][column] = float(Decimal(repr(cell)).scaleb(2))
        for row, column in self.markup.uncalculated:
            rows += [[""] * len(widths) for _ in range(len(rows), row - top + 1)]
            if row >= top and column - left in widths:
                rows[row - top][column - left] = NO_RESULT
        for (row, column), (last_row, last_column) in self.markup.merged:
            down = range(len(rows))[row - top : last_row - top + 1] if row >= top else []
            across = widths[column - left : last_column - left + 1] if column >= left else []
            if len(down) > 1:  # a cell that is merged along one row is a title or a remark
                for below, beside in product(down, across):
                    rows[below][beside] = rows[down[0]][across[0]]
        return rows


def _letters(index: int) -> str:
    """A column's name in a spreadsheet: A to Z, and then AA."""
    return (_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def _texts(cells: Sequence[Any], mark: str | None) -> pl.Series:
    """A column as a CSV would have it. A sheet holds whole numbers as floats."""
    numbers = pl.Series([x if type(x) is float else None for x in cells], dtype=pl.Float64)
    places = (numbers.abs() < 1e-4).fill_null(True).arg_true()  # polars writes 0.00001 for 1e-05
    others = [_text(cells[place]) for place in places]
    texts = guarded(numbers.cast(pl.String).str.strip_suffix(".0"), others, mark)
    return texts.scatter(places, [text or None for text in others]) if others else texts


def _text(cell: Any) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return spell(cell) if isinstance(cell, bool | float) else str(cell)
