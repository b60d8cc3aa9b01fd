"""The markup of a sheet in Excel's XML format."""

from zipfile import ZipFile

import polars as pl

from logitd.errors import TooLarge
from logitd.phrases import quote
from logitd.tables.workbooks.markup import (
    BYTES_FOR_A_CELL,
    Markup,
    elements,
    linked_part,
    percent_styles,
)

WORKBOOK = "xl/workbook.xml"
_TAG = r"<(?:[a-z0-9]+:)?"
_CELL = _TAG + r"c\s"
_FILLED_CELL = _CELL + r"[^>]*[^/>]>\s*<[^/]"
_FAR_CELL = r"""r=["'](?:[A-Z]{3}|[A-Z]{2}[0-9]{5}|[A-Z][0-9]{6})"""
"""Without such a cell, a sheet is too small to need measuring."""
_FORMULA_ALONE = (
    rf"{_CELL}[^>]*>\s*{_TAG}f(?:[^>]*/>|[^>]*>[^<]*</[^>]*>)\s*"
    rf"(?:{_TAG}v\s*(?:/>|></[^>]*>)\s*)?</"
)


def read_markup(archive: ZipFile, sheet: str, max_bytes: int) -> Markup:
    xml = pl.Series([archive.read(_sheet_path(archive, sheet))]).cast(pl.String)
    if xml.str.contains(_FAR_CELL)[0]:
        _check_size(sheet, _places(_tags(xml, _FILLED_CELL)), max_bytes)
    percentages = []
    if styles := "|".join(map(str, _percent_styles(archive))):
        percentages = _places(_tags(xml, rf"""{_CELL}[^>]*\bs=["'](?:{styles})["'][^>]*""")).rows()
    formulas = _tags(xml, _FORMULA_ALONE)
    gives_text = formulas.str.contains(r"""^[^>]*\st=["']str["']""")  # so its result may be empty
    return Markup(percentages, _places(formulas.filter(~gives_text)).rows())


def _check_size(sheet: str, filled: pl.DataFrame, max_bytes: int) -> None:
    """calamine makes room for every cell up to the farthest that holds anything."""
    if filled.is_empty():
        return
    (top, left), (bottom, right) = filled.min().row(0), filled.max().row(0)
    cells = (bottom - top + 1) * (right - left + 1)
    if (cells - len(filled)) * BYTES_FOR_A_CELL > max_bytes:
        raise TooLarge(
            "too_large",
            f"Sheet {quote(sheet)} reaches to {_letters(right)}{bottom + 1}, and only "
            f"{len(filled):,} of its {cells:,} cells hold anything. Delete the stray cells far "
            "from the table, name another sheet with sheet=, or send the table as CSV.",
        )


def _tags(xml: pl.Series, pattern: str) -> pl.Series:
    tags: pl.Series = xml.str.extract_all(pattern)[0]
    return tags


def _places(cells: pl.Series) -> pl.DataFrame:
    attributes = cells.str.extract_all(r"""\sr=["'][A-Z]+[0-9]+""").list.first().drop_nulls()
    references = attributes.str.slice(len(' r="'))
    letters = references.str.strip_chars_end("0123456789")
    rows = references.str.strip_chars_start("ABCDEFGHIJKLMNOPQRSTUVWXYZ").cast(pl.Int64) - 1
    numbers = {name: _column_number(name) for name in letters.unique()}
    columns = letters.replace_strict(numbers, return_dtype=pl.Int64)
    return pl.DataFrame({"row": rows, "column": columns})


def _column_number(letters: str) -> int:
    return sum((ord(x) - ord("A") + 1) * 26**at for at, x in enumerate(reversed(letters[:4]))) - 1


def _letters(column: int) -> str:
    before, last = divmod(column, 26)
    return (_letters(before - 1) if before else "") + chr(ord("A") + last)


def _sheet_path(archive: ZipFile, name: str) -> str:
    sheets = {sheet.get("name"): sheet for sheet in elements(archive, WORKBOOK, ".//{*}sheet")}
    (link_id,) = (value for key, value in sheets[name].items() if key.endswith("}id"))
    return linked_part(archive, WORKBOOK, link_id)


def _percent_styles(archive: ZipFile) -> set[int]:
    if (path := "xl/styles.xml") not in archive.namelist():
        return set()
    custom = {
        int(own.attrib["numFmtId"]): own.get("formatCode", "")
        for own in elements(archive, path, "{*}numFmts/{*}numFmt")
    }
    styles = elements(archive, path, "{*}cellXfs/{*}xf")
    return percent_styles((int(style.get("numFmtId", 0)) for style in styles), custom)
