"""One sheet of a workbook, as the rows that a person sees in it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice, product
from typing import Any

import polars as pl
from python_calamine import CalamineSheet, CellError

from logitd.model.spelling import fold, spell
from logitd.tables.dialect import is_blank
from logitd.tables.header import ROWS_TO_JUDGE
from logitd.tables.marks import guarded
from logitd.tables.workbooks.markup import Markup

NO_RESULT = "#NO RESULT!"
"""Stands for a formula that was saved without its result."""
_POINT_AND_COMMA = re.compile(r"[0-9]\.[0-9]{3},[0-9]")


@dataclass(frozen=True)
class Sheet:
    values: CalamineSheet
    markup: Markup

    def first_rows(self) -> list[list[str]]:
        rows = self.values.to_python(nrows=300)
        texts = (list(map(_text, row)) for row in rows)
        return list(islice((row for row in texts if not is_blank(row)), ROWS_TO_JUDGE))

    def as_csv(self, mark: str | None, fractions: Collection[str]) -> Iterator[bytes]:
        """A line for each row, so that a message's line number is the sheet's own."""
        top, _ = self.values.start or (0, 0)
        yield b"\n" * top
        if any(_POINT_AND_COMMA.search(cell) for row in self.first_rows() for cell in row):
            mark = ","  # which puts 1.125 in doubt in every column, unless it is guarded
        columns = zip(*self._rows(fractions), strict=True)
        frame = pl.DataFrame({str(at): _texts(cells, mark) for at, cells in enumerate(columns)})
        blank = '""' if frame.width == 1 else ""  # or a lone column's blank would be no row
        for rows in frame.iter_slices():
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
