"""One sheet of a workbook, as the rows that a person sees in it."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice, product
from typing import Any

from python_calamine import CalamineSheet, CellError

from logitd.model.spelling import fold, spell
from logitd.tables.dialect import is_blank
from logitd.tables.header import ROWS_TO_JUDGE
from logitd.tables.marks import guard_numbers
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
        rows = zip(*(guard_numbers(_spelled(column), mark) for column in columns), strict=True)
        while some := list(islice(rows, 1000)):
            text = io.StringIO()
            csv.writer(text).writerows(some)
            yield text.getvalue().encode()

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


def _spelled(cells: Collection[Any]) -> list[Any]:
    """As a CSV would have them. A sheet holds whole numbers as floats."""
    if not set(map(type, cells)) <= {float, int, str}:
        cells = [cell if type(cell) is float else _text(cell) for cell in cells]
    return [int(x) if type(x) is float and x.is_integer() and abs(x) < 1e16 else x for x in cells]


def _text(cell: Any) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return spell(cell) if isinstance(cell, bool | float) else str(cell)
