"""Telling a file's format from its content, and opening it as a table."""

import codecs
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import polars as pl

from logitd.documents import parse_json
from logitd.errors import Invalid, Problem, listing
from logitd.settings import Settings
from logitd.tables import files
from logitd.tables.delimited import open_delimited
from logitd.tables.json_rows import open_array, open_lines
from logitd.tables.numbers import find_marks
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
    separator = None
    match content.format:
        case "parquet":
            table = open_parquet(content.location, expected.max_columns, content.max_bytes)
        case "lines":
            table = open_lines(content.location, content.scratch, expected.max_columns)
        case "json":
            table = open_array(_rows(content.document), content.scratch, expected.max_columns)
        case "workbook":
            limit = content.settings.max_document_bytes
            location = sheet_as_csv(content.location, expected, content.scratch, limit)
            table, _ = open_delimited(location, expected)
        case "delimited":
            table, separator = open_delimited(content.location, expected)
    if not table.parts or not table.names:
        raise no_rows()
    if expected.options.decimal:
        marks = dict.fromkeys(table.names, _MARKS[expected.options.decimal])
    else:
        marks = find_marks(_first_texts(table), semicolons=separator == ";")
    return replace(table, marks=marks)


def _rows(document: Any) -> list[Any]:
    rows = document.get("rows") if isinstance(document, dict) else document
    if not isinstance(rows, list):
        raise Invalid(
            "invalid_request",
            'A JSON table is [{...}, {...}] or {"rows": [{...}, {...}]}, with one object to a row. '
            f"The body has {listing(document) or 'no key'}.",
        )
    return rows


def _first_texts(table: Table) -> dict[str, list[str]]:
    if not (names := [name for name in table.names if name not in table.typed]):
        return {}
    frame = table.parts[0].read(names, names).head(1000)
    return {
        column.name: list(filter(None, column.to_list()))
        for column in frame
        if column.dtype == pl.String
    }
