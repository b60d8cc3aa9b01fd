"""The markup of a sheet in an OpenDocument spreadsheet."""

import io
from collections.abc import Iterator
from itertools import product
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from logitd.tables.files import too_large
from logitd.tables.workbooks.markup import BYTES_FOR_A_CELL, Markup, Place

CONTENT = "content.xml"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def read_markup(archive: ZipFile, sheet: str, max_bytes: int) -> Markup:
    """A row or a cell stands for as many as it is said to be repeated."""
    content = archive.read(CONTENT)
    if b"percentage" not in content and b"rows-spanned" not in content:
        return Markup()
    percentages, merged = list[Place](), list[tuple[Place, Place]]()
    rows = range(0)
    for row in _rows(content, sheet):
        rows, columns = range(rows.stop, rows.stop + _count(row, "rows-repeated")), range(0)
        for cell in row:
            columns = range(columns.stop, columns.stop + _count(cell, "columns-repeated"))
            if cell.get(_VALUE_TYPE) == "percentage":
                if (len(percentages) + len(rows) * len(columns)) * BYTES_FOR_A_CELL > max_bytes:
                    raise too_large(max_bytes, "The workbook, unpacked,", "MAX_DOCUMENT_BYTES")
                percentages += product(rows, columns)
            if (height := _count(cell, "rows-spanned")) > 1:
                last = rows.start + height - 1, columns.start + _count(cell, "columns-spanned") - 1
                merged.append(((rows.start, columns.start), last))
    return Markup(percentages, merged=merged)


def _rows(content: bytes, sheet: str) -> Iterator[Element]:
    name = None
    for event, element in iterparse(io.BytesIO(content), ("start", "end")):  # noqa: S314
        if event == "start" and element.tag == f"{_TABLE}table":
            name = element.get(f"{_TABLE}name")
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            if name == sheet:
                yield element
            element.clear()


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
