"""The markup of a sheet in an OpenDocument spreadsheet."""

import io
from collections.abc import Iterable, Iterator
from itertools import groupby, product
from operator import itemgetter
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from logitd.tables.files import too_large
from logitd.tables.workbooks.markup import BYTES_FOR_A_CELL, Markup, Place

CONTENT = "content.xml"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"


def read_markups(archive: ZipFile, max_bytes: int) -> dict[str, Markup]:
    """By sheet, as one part holds them all. A sheet that has none may be left out."""
    content = archive.read(CONTENT)
    if b"percentage" not in content and b"rows-spanned" not in content:
        return {}
    sheets = groupby(_rows(content), key=itemgetter(0))
    return {name: _markup(map(itemgetter(1), rows), max_bytes) for name, rows in sheets}


def _markup(sheet: Iterable[Element], max_bytes: int) -> Markup:
    """A row or a cell stands for as many as it is said to be repeated."""
    percentages, merged = list[Place](), list[tuple[Place, Place]]()
    rows = range(0)
    for row in sheet:
        rows, columns = range(rows.stop, rows.stop + _count(row, "rows-repeated")), range(0)
        for cell in row:
            columns = range(columns.stop, columns.stop + _count(cell, "columns-repeated"))
            if cell.get(f"{_OFFICE}value-type") == "percentage" and cell.get(f"{_OFFICE}value"):
                if (len(percentages) + len(rows) * len(columns)) * BYTES_FOR_A_CELL > max_bytes:
                    what = "The sheet, with its repeated cells written out,"
                    raise too_large(max_bytes, what, "MAX_DOCUMENT_BYTES")
                percentages += product(rows, columns)
            if (height := _count(cell, "rows-spanned")) > 1:
                last = rows.start + height - 1, columns.start + _count(cell, "columns-spanned") - 1
                merged.append(((rows.start, columns.start), last))
    return Markup(percentages, merged=merged)


def _rows(content: bytes) -> Iterator[tuple[str, Element]]:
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
