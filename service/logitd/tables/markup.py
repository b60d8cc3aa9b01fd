"""What a workbook says of its cells that calamine, which reads their values, does not tell."""

import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, product
from operator import itemgetter
from posixpath import join, normpath
from typing import IO
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

import polars as pl
import xlrd

from logitd.errors import TooLarge
from logitd.phrases import quote
from logitd.tables.files import too_large

_BYTES_FOR_A_CELL = 32
_BUILT_IN_PERCENT_FORMATS = {9, 10}
_LITERAL_TEXT = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')

Position = tuple[int, int]
"""A row and a column, counted from 0."""

XLSX_WORKBOOK = "xl/workbook.xml"
_TAG = r"<(?:[a-z0-9]+:)?"
_CELL = _TAG + r"c\s"
_FILLED_CELL = _CELL + r"[^>]*[^/>]>\s*<[^/]"
_FAR_CELL = r"""r=["'](?:[A-Z]{3}|[A-Z]{2}[0-9]{5}|[A-Z][0-9]{6})"""
"""Without such a cell, a sheet is too small to need measuring."""
_FORMULA_ALONE = (
    rf"{_CELL}[^>]*>\s*{_TAG}f(?:[^>]*/>|[^>]*>[^<]*</[^>]*>)\s*"
    rf"(?:{_TAG}v\s*(?:/>|></[^>]*>)\s*)?</"
)

XLSB_WORKBOOK = "xl/workbook.bin"
_ROW, _FORMAT, _STYLE, _SHEET, _CELL_STYLES_BEGIN = 0, 44, 47, 156, 617
_NULL = 2**32 - 1  # as the length of a text
_NUMBER_CELLS = {2, 5, 9}  # a short number, a double, and a formula's

ODS_CONTENT = "content.xml"
_OFTEN_REPEATED = re.compile(rb"""-repeated=["'][0-9]{3}""")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


@dataclass(frozen=True)
class Markup:
    percentages: Collection[Position] = ()
    """The cells that are shown as a percentage."""
    uncalculated: Collection[Position] = ()
    """The formulas that were saved without their result."""
    merged: Collection[tuple[Position, Position]] = ()
    """The first and the last cell of each range that is merged."""


def _percent_styles(formats: Iterable[int], custom: Mapping[int, str]) -> set[int]:
    """Which of Excel's styles multiply by 100, from the number of each one's format."""
    numbers = {number for number, code in custom.items() if "%" in _LITERAL_TEXT.sub("", code)}
    numbers |= _BUILT_IN_PERCENT_FORMATS
    return {style for style, number in enumerate(formats) if number in numbers}


def _elements(archive: ZipFile, path: str, pattern: str) -> list[Element]:
    return fromstring(archive.read(path)).findall(pattern)  # noqa: S314, as expat bounds entities


def _linked_part(archive: ZipFile, workbook: str, link_id: str) -> str:
    """The path of the sheet to which an xlsx or xlsb workbook refers by this id."""
    links = _elements(archive, f"{workbook.replace('/', '/_rels/')}.rels", "{*}Relationship")
    (target,) = (link.attrib["Target"] for link in links if link.get("Id") == link_id)
    return normpath(join("/xl", target)).lstrip("/")


# Excel's XML format


def read_xlsx(archive: ZipFile, sheet: str, max_bytes: int) -> Markup:
    xml = pl.Series([archive.read(_xlsx_sheet(archive, sheet))]).cast(pl.String)
    if xml.str.contains(_FAR_CELL)[0]:
        _check_size(sheet, _positions(_tags(xml, _FILLED_CELL)), max_bytes)
    percentages = []
    if styles := "|".join(map(str, _xlsx_percent_styles(archive))):
        percentages = _positions(
            _tags(xml, rf"""{_CELL}[^>]*\bs=["'](?:{styles})["'][^>]*""")
        ).rows()
    formulas = _tags(xml, _FORMULA_ALONE)
    gives_text = formulas.str.contains(r"""^[^>]*\st=["']str["']""")  # so its result may be empty
    return Markup(percentages, _positions(formulas.filter(~gives_text)).rows())


def _check_size(sheet: str, filled: pl.DataFrame, max_bytes: int) -> None:
    """calamine makes room for every cell up to the farthest that holds anything."""
    if filled.is_empty():
        return
    (top, left), (bottom, right) = filled.min().row(0), filled.max().row(0)
    cells = (bottom - top + 1) * (right - left + 1)
    if (cells - len(filled)) * _BYTES_FOR_A_CELL > max_bytes:
        raise TooLarge(
            "too_large",
            f"Sheet {quote(sheet)} reaches to {column_letters(right)}{bottom + 1}, and only "
            f"{len(filled):,} of its {cells:,} cells hold anything. Delete the stray cells far "
            "from the table, name another sheet with sheet=, or send the table as CSV.",
        )


def _tags(xml: pl.Series, pattern: str) -> pl.Series:
    tags: pl.Series = xml.str.extract_all(pattern)[0]
    return tags


def _positions(cells: pl.Series) -> pl.DataFrame:
    attributes = cells.str.extract_all(r"""\sr=["'][A-Z]+[0-9]+""").list.first().drop_nulls()
    references = attributes.str.slice(len(' r="'))
    letters = references.str.strip_chars_end("0123456789")
    rows = references.str.strip_chars_start("ABCDEFGHIJKLMNOPQRSTUVWXYZ").cast(pl.Int64) - 1
    numbers = {name: _column_number(name) for name in letters.unique()}
    columns = letters.replace_strict(numbers, return_dtype=pl.Int64)
    return pl.DataFrame({"row": rows, "column": columns})


def _column_number(letters: str) -> int:
    return sum((ord(x) - ord("A") + 1) * 26**at for at, x in enumerate(reversed(letters[:4]))) - 1


def column_letters(column: int) -> str:
    """A column's name in a spreadsheet: A to Z, and then AA."""
    before, last = divmod(column, 26)
    return (column_letters(before - 1) if before else "") + chr(ord("A") + last)


def _xlsx_sheet(archive: ZipFile, name: str) -> str:
    sheets = {
        sheet.get("name"): sheet for sheet in _elements(archive, XLSX_WORKBOOK, ".//{*}sheet")
    }
    (link_id,) = (value for key, value in sheets[name].items() if key.endswith("}id"))
    return _linked_part(archive, XLSX_WORKBOOK, link_id)


def _xlsx_percent_styles(archive: ZipFile) -> set[int]:
    if (path := "xl/styles.xml") not in archive.namelist():
        return set()
    custom = {
        int(entry.attrib["numFmtId"]): entry.get("formatCode", "")
        for entry in _elements(archive, path, "{*}numFmts/{*}numFmt")
    }
    styles = _elements(archive, path, "{*}cellXfs/{*}xf")
    return _percent_styles((int(style.get("numFmtId", 0)) for style in styles), custom)


# Excel's binary format, which [MS-XLSB] describes


def read_xlsb(archive: ZipFile, sheet: str) -> Markup:
    if not (styles := _xlsb_percent_styles(archive)):
        return Markup()
    row, percentages = 0, []
    for kind, record in _records(archive.read(_xlsb_sheet(archive, sheet))):
        if kind == _ROW:
            row = _whole(record[:4])
        elif kind in _NUMBER_CELLS and _whole(record[4:7]) in styles:
            percentages.append((row, _whole(record[:4])))
    return Markup(percentages)


def _xlsb_sheet(archive: ZipFile, name: str) -> str:
    records = _records(archive.read(XLSB_WORKBOOK))
    sheets = (_texts(record[8:]) for kind, record in records if kind == _SHEET)
    return _linked_part(archive, XLSB_WORKBOOK, {title: link_id for link_id, title in sheets}[name])


def _xlsb_percent_styles(archive: ZipFile) -> set[int]:
    if (path := "xl/styles.bin") not in archive.namelist():
        return set()
    formats, custom = list[int](), {}
    for kind, record in _records(archive.read(path)):
        if kind == _FORMAT:
            custom[_whole(record[:2])] = "".join(_texts(record[2:]))
        elif kind == _CELL_STYLES_BEGIN:  # those before it are the named styles'
            formats = []
        elif kind == _STYLE:
            formats.append(_whole(record[2:4]))
    return _percent_styles(formats, custom)


def _records(part: bytes) -> Iterator[tuple[int, bytes]]:
    """Each has its kind and its length in front."""
    end = 0
    while end < len(part) - 1:
        kind, start = _varint(part, end)
        length, start = _varint(part, start)
        end = start + length
        yield kind, part[start:end]


def _varint(part: bytes, start: int) -> tuple[int, int]:
    """A number of seven bits to a byte, and where it ends. A byte's top bit says that more come."""
    number = 0
    for index, byte in enumerate(part[start : start + 4]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, start + index + 1
    raise ValueError("a record is cut off")


def _texts(content: bytes) -> Iterator[str]:
    """In UTF-16, each with its number of characters in front."""
    while content:
        end = 4 + 2 * (_whole(content[:4]) % _NULL)
        yield content[4:end].decode("utf-16-le")
        content = content[end:]


def _whole(content: bytes) -> int:
    return int.from_bytes(content, "little")


# The format of Excel 97 to 2003


def read_xls(file: IO[bytes], sheet: str) -> Markup:
    file.seek(0)
    try:
        book = xlrd.open_workbook(
            file_contents=file.read(),
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            logfile=io.StringIO(),
            ignore_workbook_corruption=True,
        )
        custom = {number: entry.format_str or "" for number, entry in book.format_map.items()}
        styles = _percent_styles((0 if x.is_style else x.format_key for x in book.xf_list), custom)
        if not styles:
            return Markup()
        cells = book.sheet_by_name(sheet)
        positions = ((row, at) for row in range(cells.nrows) for at in range(cells.row_len(row)))
        return Markup([cell for cell in positions if cells.cell_xf_index(*cell) in styles])
    except Exception as error:  # xlrd has no one exception for a damaged file
        raise ValueError("the workbook is damaged") from error


# OpenDocument


def read_ods(archive: ZipFile, max_bytes: int) -> dict[str, Markup]:
    """By sheet, as one part holds them all. A sheet that has none may be left out.

    This also checks their sizes, and must come before calamine, which loads them all as it opens.
    """
    content = archive.read(ODS_CONTENT)
    has_markup = b"percentage" in content or b"rows-spanned" in content
    if not (has_markup or _OFTEN_REPEATED.search(content)):
        return {}
    sheets = groupby(_ods_rows(content), key=itemgetter(0))
    return {name: _ods_markup(map(itemgetter(1), rows), max_bytes) for name, rows in sheets}


def _ods_markup(sheet: Iterable[Element], max_bytes: int) -> Markup:
    """A row or a cell stands for as many as it is said to be repeated."""
    percentages, merged = list[Position](), list[tuple[Position, Position]]()
    rows, width = range(0), 0
    for row in sheet:
        rows, columns = range(rows.stop, rows.stop + _count(row, "rows-repeated")), range(0)
        for cell in row:
            columns = range(columns.stop, columns.stop + _count(cell, "columns-repeated"))
            if len(cell) or any(key.endswith("value") for key in cell.attrib):
                width = max(width, columns.stop)
                if rows.stop * width * _BYTES_FOR_A_CELL > max_bytes:
                    what = "The sheet, with its repeated cells written out,"
                    raise too_large(max_bytes, what, "MAX_DOCUMENT_BYTES")
                if cell.get(f"{_OFFICE}value-type") == "percentage":
                    percentages += product(rows, columns)
            if (height := _count(cell, "rows-spanned")) > 1:
                last = rows.start + height - 1, columns.start + _count(cell, "columns-spanned") - 1
                merged.append(((rows.start, columns.start), last))
    return Markup(percentages, merged=merged)


def _ods_rows(content: bytes) -> Iterator[tuple[str, Element]]:
    """Each with its sheet's name. A table inside a cell is no sheet."""
    tables: list[str] = []
    for event, element in iterparse(io.BytesIO(content), ("start", "end")):  # noqa: S314
        if element.tag == f"{_TABLE}table":
            tables = (
                [*tables, element.get(f"{_TABLE}name", "")] if event == "start" else tables[:-1]
            )
        elif event == "end" and element.tag == f"{_TABLE}table-row" and len(tables) == 1:
            yield tables[0], element
            element.clear()


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
