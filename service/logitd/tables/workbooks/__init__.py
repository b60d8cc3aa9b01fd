"""A workbook's table: its sheet is written out as CSV, and so follows the same rules."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from logitd.errors import Invalid, Problem, Unreadable
from logitd.model.spelling import fold, read_number
from logitd.model.version import Note
from logitd.phrases import listing, quote
from logitd.tables.delimited import open_delimited
from logitd.tables.dialect import Dialect
from logitd.tables.files import open_file, too_large, write_scratch
from logitd.tables.header import find_header, names_in
from logitd.tables.table import Expectation, Table, explaining, no_rows
from logitd.tables.workbooks import ods, xls, xlsb, xlsx
from logitd.tables.workbooks.markup import Markup
from logitd.tables.workbooks.sheets import NO_RESULT, Sheet

_DAMAGE = (CalamineError, BadZipFile, ParseError, pl.exceptions.PolarsError, KeyError, ValueError)


def open_workbook(
    location: str, expected: Expectation, scratch: Path | None, max_bytes: int
) -> Table:
    try:
        with open_file(location) as file:
            archive = ZipFile(file) if file.read(2) == b"PK" else None
            if archive and sum(entry.file_size for entry in archive.infolist()) > max_bytes:
                raise too_large(max_bytes, "The workbook, unpacked,", "MAX_DOCUMENT_BYTES")
            file.seek(0)
            workbook = CalamineWorkbook.from_filelike(file)
            names = _candidates(workbook, expected.options.sheet)
            sheet = _choose(_load(workbook, file, archive, names, max_bytes), expected)
    except BaseException as error:
        # calamine panics on some damage, with an exception that it does not export.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        raise Unreadable(
            "unreadable_table",
            "The body is no whole workbook or zip archive: it is cut off, locked with a password, "
            "or another kind of document. Send the table itself, as xlsx or CSV.",
        ) from None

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
    faults = table.faults | (_uncalculated(table) if sheet.markup.uncalculated else {})
    return replace(table, notes=notes + table.notes, faults=faults, sheets=[name, *others])


def _candidates(workbook: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if names := [sheet.name for sheet in sheets if fold(sheet.name) == fold(wanted)]:
        return names
    detail = f"The workbook has no sheet {quote(wanted)}, only {listing(s.name for s in sheets)}."
    raise Invalid("invalid_option", detail)


def _load(
    workbook: CalamineWorkbook,
    file: IO[bytes],
    archive: ZipFile | None,
    names: list[str],
    max_bytes: int,
) -> Iterator[Sheet]:
    """A sheet's markup is read before its values, as that checks its size."""
    parts = archive.namelist() if archive else []
    if archive and ods.CONTENT in parts:  # the one format whose merged cells calamine does not know
        markups = ods.read_markups(archive, max_bytes)
        for name in names:
            values = workbook.get_sheet_by_name(name, load_merged_cells=False)
            yield Sheet(values, markups.get(name, Markup()))
        return
    for name in names:
        markup = Markup()
        if archive is None:
            markup = xls.read_markup(file, name)
        elif xlsx.WORKBOOK in parts:
            markup = xlsx.read_markup(archive, name, max_bytes)
        elif xlsb.WORKBOOK in parts:
            markup = xlsb.read_markup(archive, name)
        values = workbook.get_sheet_by_name(name, load_merged_cells=True)
        yield Sheet(values, replace(markup, merged=values.merged_cell_ranges))


def _choose(sheets: Iterator[Sheet], expected: Expectation) -> Sheet:
    """The first sheet whose header has the expected names, and that looks like data.

    A glossary has the names too, but down a column, or above words alone.
    """
    names = [] if expected.options.columns else list(dict.fromkeys(map(fold, expected.names)))
    best, best_fit = None, (-1, False, False)
    for sheet in sheets:
        if not (rows := sheet.first_rows()):
            continue
        place = find_header(rows, names)
        below = rows[place + 1 :]
        numbers = sum(any(read_number(cell) is not None for cell in row) for row in below)
        repeats = any(len(set(column) - {""}) * 4 <= len(column) for column in zip(*below))  # noqa: B905
        is_data = bool(below) and (numbers * 2 > len(below) or (repeats and len(below) > 30))
        fit = (names_in(rows[place], names), is_data, place == find_header(rows, []))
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
    faults: dict[str, Problem] = {}
    for part in table.parts:
        for name, cells in zip(table.names, part.read(table.names, table.names), strict=True):
            if NO_RESULT in cells.alias(""):
                detail = (
                    f"Column {quote(name)} has a formula that was saved without its result. Open "
                    "the workbook in a spreadsheet program, and save it again."
                )
                faults[name] = Invalid.about(name, "not_a_number", detail)
    return faults
