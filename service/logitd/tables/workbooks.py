"""A workbook's table: its sheet is written out as CSV, and so follows the same rules."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice, product
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import numpy as np
import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from logitd.errors import Invalid, Problem, Unreadable
from logitd.model.spelling import fold, read_number, spell
from logitd.model.version import Note
from logitd.phrases import listing, quote
from logitd.tables.cells import guarded
from logitd.tables.delimited import open_delimited
from logitd.tables.files import open_file, too_large, write_scratch
from logitd.tables.layout import ROWS_TO_JUDGE, Dialect, find_header, is_blank, names_in
from logitd.tables.markup import (
    ODS_CONTENT,
    XLSB_WORKBOOK,
    XLSX_WORKBOOK,
    Markup,
    column_letters,
    read_ods,
    read_xls,
    read_xlsb,
    read_xlsx,
)
from logitd.tables.table import Expectation, Table, explaining, no_rows

_DAMAGE = (CalamineError, BadZipFile, ParseError, pl.exceptions.PolarsError, KeyError, ValueError)
NO_RESULT = "#NO RESULT!"
"""Stands for a formula that was saved without its result."""
_STRAY_SHARE = 0.1
_POINT_AND_COMMA = re.compile(r"[0-9]\.[0-9]{3},[0-9]")


@dataclass(frozen=True)
class Sheet:
    """One sheet, as the rows that a person sees in it."""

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
        return pl.DataFrame(
            {column_letters(index): _texts(cells, mark) for index, cells in columns}
        )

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


def _texts(cells: Sequence[Any], mark: str | None) -> pl.Series:
    """A column as a CSV would have it. A sheet holds whole numbers as floats."""
    numbers = pl.Series([x if type(x) is float else None for x in cells], dtype=pl.Float64)
    indexes = (numbers.abs() < 1e-4).fill_null(True).arg_true()  # polars writes 0.00001 for 1e-05
    others = [_text(cells[index]) for index in indexes]
    texts = guarded(numbers.cast(pl.String).str.strip_suffix(".0"), others, mark)
    return texts.scatter(indexes, [text or None for text in others]) if others else texts


def _text(cell: Any) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return spell(cell) if isinstance(cell, bool | float) else str(cell)


@contextmanager
def _opened(
    location: str, max_bytes: int
) -> Iterator[tuple[CalamineWorkbook, Callable[[str], Sheet]]]:
    """A sheet's markup is read before its values, as that checks its size."""

    def load(name: str) -> Sheet:
        if archive is None:
            markup = read_xls(file, name)
        elif XLSX_WORKBOOK in parts:
            markup = read_xlsx(archive, name, max_bytes)
        elif XLSB_WORKBOOK in parts:
            markup = read_xlsb(archive, name)
        else:  # the one format whose merged cells calamine does not know
            values = workbook.get_sheet_by_name(name, load_merged_cells=False)
            return Sheet(values, of_ods.get(name, Markup()))
        values = workbook.get_sheet_by_name(name, load_merged_cells=True)
        return Sheet(values, replace(markup, merged=values.merged_cell_ranges))

    try:
        with open_file(location) as file:
            archive = ZipFile(file) if file.read(2) == b"PK" else None
            if archive and sum(entry.file_size for entry in archive.infolist()) > max_bytes:
                raise too_large(max_bytes, "The workbook, unpacked,", "MAX_DOCUMENT_BYTES")
            parts = archive.namelist() if archive else []
            of_ods = read_ods(archive, max_bytes) if archive and ODS_CONTENT in parts else {}
            file.seek(0)
            yield (workbook := CalamineWorkbook.from_filelike(file)), load
    except BaseException as error:
        # calamine panics on some damage, with an exception that it does not export.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        raise Unreadable(
            "unreadable_table",
            "The body is no whole workbook or zip archive: it is cut off, locked with a password, "
            "or another kind of document. Send the table itself, as xlsx or CSV.",
        ) from None


def sheet_names(location: str, max_bytes: int) -> list[str]:
    with _opened(location, max_bytes) as (workbook, _):
        return _candidates(workbook, None)


def open_workbook(
    location: str, expected: Expectation, scratch: Path | None, max_bytes: int
) -> Table:
    with _opened(location, max_bytes) as (workbook, load):
        names = _candidates(workbook, expected.options.sheet)
        sheet = _choose(map(load, names), expected)
    name = sheet.values.name
    others = [other for other in _candidates(workbook, None) if other != name]
    notes = [_sheet_note(name, others)] if others and not expected.options.sheet else []
    cells = sheet.cells(expected.mark, expected.fractions)
    if not expected.options.columns:
        cells, strays = sheet.without_strays(cells)
        notes += strays
    text = write_scratch(sheet.as_csv(cells), scratch, max_bytes)
    with explaining(notes):
        table = open_delimited(text, expected, Dialect(","))
    faults = _uncalculated(table) if sheet.markup.uncalculated else {}
    return replace(table, columns=table.columns | faults, notes=notes + table.notes)


def _candidates(workbook: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if names := [sheet.name for sheet in sheets if fold(sheet.name) == fold(wanted)]:
        return names
    detail = f"The workbook has no sheet {quote(wanted)}, only {listing(s.name for s in sheets)}."
    raise Invalid("invalid_option", detail)


def _choose(sheets: Iterator[Sheet], expected: Expectation) -> Sheet:
    """The first sheet whose header has the expected names, and that looks like data.

    A glossary has the names too, but down a column, or above words alone.
    """
    names = [] if expected.options.columns else list(dict.fromkeys(map(fold, expected.names)))
    best, best_fit = None, (-1, False, False)
    for sheet in sheets:
        if not (rows := sheet.first_rows()):
            continue
        index = find_header(rows, names)
        below = rows[index + 1 :]
        numbers = sum(any(read_number(cell) is not None for cell in row) for row in below)
        repeats = any(len(set(column) - {""}) * 4 <= len(column) for column in zip(*below))  # noqa: B905
        is_data = bool(below) and (numbers * 2 > len(below) or (repeats and len(below) > 30))
        fit = (names_in(rows[index], names), is_data, index == find_header(rows, []))
        if fit == (len(names), True, True):
            return sheet
        if fit > best_fit:
            best, best_fit = sheet, fit
    if best is None:
        raise no_rows("The sheet is empty.")
    return best


def _sheet_note(name: str, others: list[str]) -> Note:
    message = (
        f"The workbook was read from its sheet {quote(name)}. It also has {listing(others)}: "
        "set sheet= to read another."
    )
    return Note(code="sheet_chosen", message=message)


def _uncalculated(table: Table) -> dict[str, Problem]:
    faults, names = dict[str, Problem](), list(table.readable)
    for part in table.parts:
        for name, cells in zip(names, part.read(names, names), strict=True):
            if NO_RESULT in cells.alias(""):
                detail = (
                    f"Column {quote(name)} has a formula that was saved without its result. Open "
                    "the workbook in a spreadsheet program, and save it again."
                )
                faults[name] = Invalid.about(name, "not_a_number", detail)
    return faults
