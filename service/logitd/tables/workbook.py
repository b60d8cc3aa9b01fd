"""A sheet of a workbook, written out as CSV so that titles and blank rows follow the same rules."""

import csv
import io
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from logitd.errors import Invalid, Unreadable, listing, quote
from logitd.model.spelling import fold, spell
from logitd.tables.files import open_file, too_large, write_scratch
from logitd.tables.marks import unmistakable
from logitd.tables.table import Expectation, no_rows


def sheet_as_csv(
    location: str, expected: Expectation, scratch: Path | None, max_bytes: int, guard_numbers: bool
) -> str:
    """`guard_numbers` is for a sheet whose texts have decimal commas."""
    try:
        with open_file(location) as file:
            entries = zipfile.ZipFile(file).infolist() if file.read(2) == b"PK" else []
            if sum(entry.file_size for entry in entries) > max_bytes:
                raise too_large(max_bytes, "The workbook, unpacked,", "MAX_DOCUMENT_BYTES")
            file.seek(0)
            chosen = _choose(CalamineWorkbook.from_filelike(file), expected)
    except (CalamineError, zipfile.BadZipFile):
        raise Unreadable(
            "unreadable_table",
            "The body is an archive, but no whole workbook: it is cut off, locked with a password, "
            "or a zip of other files. Send the table itself, plain or gzipped.",
        ) from None
    return write_scratch(_lines(chosen, guard_numbers), scratch, max_bytes)


def _choose(workbook: CalamineWorkbook, expected: Expectation) -> CalamineSheet:
    """The first sheet that has the expected columns, or else the first that has data."""
    if (wanted := expected.options.sheet) is None:
        names = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    elif not (names := [name for name in workbook.sheet_names if fold(name) == fold(wanted)]):
        detail = f"The workbook has no sheet {quote(wanted)}, only {listing(workbook.sheet_names)}."
        raise Invalid("invalid_option", detail)
    first, columns = None, set(map(fold, expected.names))
    for name in names:
        if (sheet := workbook.get_sheet_by_name(name, load_merged_cells=False)).height:
            top = {fold(str(cell)) for row in islice(sheet.iter_rows(), 30) for cell in row}
            if expected.options.columns or columns <= top:
                return sheet
            first = first or sheet
    if first is None:
        raise no_rows("The sheet is empty.")
    return first


def _lines(sheet: CalamineSheet, guard_numbers: bool) -> Iterator[bytes]:
    yield b"sep=,\n"
    rows, width = sheet.iter_rows(), sheet.width
    while some := list(islice(rows, 1000)):
        text = io.StringIO()
        cells = [_cells(row[-width:]) for row in some]
        if guard_numbers:
            cells = [[unmistakable(x) if type(x) is float else x for x in row] for row in cells]
        csv.writer(text).writerows(cells)
        yield text.getvalue().encode()


def _cells(row: list[Any]) -> list[Any]:
    """A sheet holds whole numbers as floats."""
    return [
        spell(cell) if type(cell) is bool or (type(cell) is float and cell.is_integer()) else cell
        for cell in row
    ]
