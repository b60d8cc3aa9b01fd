"""Telling a file's format from its content, and opening it as a table."""

import codecs
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from logitd.documents import parse_json
from logitd.errors import Invalid, Problem, listing
from logitd.settings import Settings
from logitd.tables import files
from logitd.tables.delimited import open_delimited
from logitd.tables.json_rows import open_array, open_lines
from logitd.tables.marks import find_marks
from logitd.tables.parquet import open_parquet
from logitd.tables.table import Expectation, Table, no_rows
from logitd.tables.workbook import sheet_as_csv

_JSON = re.compile(
    rb'\s*(\{\s*["}]|\[\s*[-{\[\]"0-9]|[\[{]\s*$|\{[^\n}]*:)'
    rb'|(?:(?://|#|```)[^\n]*\n)+[\s\[]*\{\s*"'  # under a comment, so that the error is JSON's
)
_MARKS = {".": ".", "point": ".", ",": ",", "comma": ","}


@dataclass(frozen=True)
class Content:
    """A file whose format is known. A JSON document is already parsed: it may hold options."""

    format: Literal["delimited", "json", "lines", "parquet", "workbook"]
    location: str
    scratch: Path | None
    settings: Settings
    max_bytes: int | None
    document: Any = None

    @property
    def options(self) -> dict[str, Any]:
        """The options that stand beside the rows."""
        envelope = self.document if isinstance(self.document, dict) else {}
        return {key: value for key, value in envelope.items() if key != "rows"}

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing here but options."""
        if isinstance(self.document, dict):
            return "rows" not in self.document
        return not _head(self.location).strip()


def identify(
    location: str, scratch: Path | None, settings: Settings, max_bytes: int | None
) -> Content:
    """`max_bytes` bounds the table once unpacked."""
    head = _head(location)
    if head.startswith(files.GZIP_MAGIC):
        with files.open_file(location) as file:
            location = files.write_scratch(files.gunzip(file), scratch, max_bytes)
        head = _head(location)
    content = Content("delimited", location, scratch, settings, max_bytes)
    if head.startswith(b"PAR1") and not head[4:5].isalnum() and head[4:5] not in b",;\t":
        return replace(content, format="parquet")
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return replace(content, format="workbook")

    content = replace(content, location=files.as_utf8(location, scratch))
    if not _JSON.match(_head(content.location).removeprefix(codecs.BOM_UTF8)):
        return content
    limit = settings.max_document_bytes
    with files.open_file(content.location) as file:
        first = file.readline(2**20).removeprefix(codecs.BOM_UTF8)
        while first.isspace():
            first = file.readline(2**20)
        if _is_object(first) and file.read(2**20).strip():
            return replace(content, format="lines")
        if file.seek(0, 2) > limit:
            what = "A JSON document is read whole, unlike JSON Lines or CSV, and this one"
            raise files.too_large(limit, what, "MAX_DOCUMENT_BYTES")
        file.seek(0)
        document = parse_json(file.read().removeprefix(codecs.BOM_UTF8))
    return replace(content, format="json", document=document)


def _head(location: str) -> bytes:
    with files.open_file(location) as file:
        return file.read(4096)


def _is_object(line: bytes) -> bool:
    try:
        return isinstance(parse_json(line), dict)
    except Problem:
        return False


def open_table(content: Content, expected: Expectation) -> Table:
    table, separator = _open(content, expected)
    if not table.parts or not table.names:
        raise no_rows()
    if expected.options.decimal:
        marks = dict.fromkeys(table.names, _MARKS[expected.options.decimal])
    else:
        marks = find_marks(table, semicolons=separator == ";")
    if content.format == "workbook" and "," in marks.values():
        table, _ = _open(content, expected, guard_numbers=True)
    return replace(table, marks=marks)


def _open(
    content: Content, expected: Expectation, guard_numbers: bool = False
) -> tuple[Table, str | None]:
    """The table, and its separator if it has one."""
    location, scratch, most = content.location, content.scratch, expected.max_columns
    match content.format:
        case "parquet":
            return open_parquet(location, most, content.max_bytes), None
        case "lines":
            return open_lines(location, scratch, most), None
        case "json":
            return open_array(_rows(content.document), scratch, most), None
        case "workbook":
            limit = content.settings.max_document_bytes
            location = sheet_as_csv(location, expected, scratch, limit, guard_numbers)
    return open_delimited(location, expected)


def _rows(document: Any) -> list[Any]:
    rows = document.get("rows") if isinstance(document, dict) else document
    if not isinstance(rows, list):
        raise Invalid(
            "invalid_request",
            'A JSON table is [{...}, {...}] or {"rows": [{...}, {...}]}, with one object to a row. '
            f"The body has {listing(document) or 'no key'}.",
        )
    return rows
