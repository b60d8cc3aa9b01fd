"""Telling a file's format from its content, opening it as a table, and a first look at that."""

import codecs
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from typing_extensions import TypedDict

from logitd.documents import parse_json
from logitd.errors import Invalid, Problem, Unreadable
from logitd.model.spelling import Missing, level_key, level_order, tidy_level
from logitd.model.version import Note
from logitd.phrases import listing
from logitd.settings import Settings
from logitd.tables import files
from logitd.tables.cells import read_texts
from logitd.tables.delimited import open_delimited
from logitd.tables.json_rows import open_array, open_lines
from logitd.tables.parquet import open_parquet
from logitd.tables.table import Expectation, Table, explaining, no_rows
from logitd.tables.workbooks import open_workbook, sheet_names

_MOST_SPELLINGS = 30
_JSON = re.compile(
    rb'\s*(\{\s*["}]|\[\s*[-{\[\]"0-9]|[\[{]\s*$|\{[^\n}]*:)'
    rb'|(?:(?://|#|```)[^\n]*\n)+[\s\[]*\{\s*"'  # under a comment, so that the error is JSON's
)
_OTHER_FORMATS = {  # how each begins
    "an ARFF file, from Weka": rb"(?i)(\xef\xbb\xbf)?(\s|%[^\n]*\n)*+(@relation\s|%[^\n]*\Z)",
    "a Stata file": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00",
    "an SPSS file": rb"\$FL[23]@\(#\)",
    "a SAS file": rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    "an R data file": rb"RD[XA][23]\n|X\n\x00\x00\x00[\x02\x03]",
    "an Arrow or Feather file": rb"ARROW1\x00|FEA1\x00",
    "an SQLite database": rb"SQLite format 3\x00",
    "a PDF": rb"%PDF-",
    "HTML or XML": rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|table|\?xml)[\s>]",
    "compressed, but not with gzip or zip": rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf",
    "a tar archive": rb"(?s).{257}ustar[\x00 ]",
}


@dataclass(frozen=True)
class Content:
    """A file whose format is known. A JSON document is already parsed: it may hold options."""

    format: Literal["delimited", "json", "lines", "parquet", "workbook"]
    location: str
    scratch: Path | None
    settings: Settings
    max_bytes: int | None
    document: Any = None
    notes: list[Note] = field(default_factory=list)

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
        return not files.first_bytes(self.location).strip()


def identify(
    location: str,
    scratch: Path | None,
    settings: Settings,
    max_bytes: int | None,
    encoding: files.Encoding | None = None,
) -> Content:
    """`max_bytes` bounds the table once unpacked."""
    for _ in range(2):  # a zip may hold a gzipped table, or be gzipped on its way
        location = files.unpack(location, scratch, max_bytes)
    content = Content("delimited", location, scratch, settings, max_bytes)
    head = files.first_bytes(location)
    if head.startswith(b"PAR1") and not head[4:5].isalnum() and head[4:5] not in b",;\t":
        return replace(content, format="parquet")
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return replace(content, format="workbook")
    for name, start in _OTHER_FORMATS.items():
        if re.match(start, head):
            detail = f"The body is {name}, which is not read here."
            raise Unreadable("unreadable_table", f"{detail} Save the table as CSV or Parquet.")

    location, notes = files.as_utf8(location, scratch, encoding or files.Encoding())
    content = replace(content, location=location, notes=notes)
    is_json = _JSON.match(files.first_bytes(location).removeprefix(codecs.BOM_UTF8))
    return _as_json(content) if is_json else content


def _as_json(content: Content) -> Content:
    limit = content.settings.max_document_bytes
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


def _is_object(line: bytes) -> bool:
    try:
        return isinstance(parse_json(line), dict)
    except Problem:
        return False


def open_table(content: Content, expected: Expectation) -> Table:
    with explaining(content.notes):
        table = _open(content, expected)
    if not table.readers or not table.names:
        raise no_rows()
    return replace(table, notes=content.notes + table.notes)


def _open(content: Content, expected: Expectation) -> Table:
    location, scratch = content.location, content.scratch
    match content.format:
        case "parquet":
            return open_parquet(location, expected, content.max_bytes)
        case "lines":
            return open_lines(location, expected, scratch)
        case "json":
            return open_array(_rows(content.document), expected, scratch)
        case "workbook":
            return open_workbook(location, expected, scratch, content.settings.max_document_bytes)
        case "delimited":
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


class ColumnPreview(TypedDict):
    name: str
    values: list[str] | None
    """Its distinct values, or None if it has many or cannot be read."""


class TablePreview(TypedDict):
    """A plain dictionary, which a serving worker unpickles without importing this module."""

    sheets: list[str]
    columns: list[ColumnPreview]
    notes: list[Note]
    problem: Problem | None
    """Why the table cannot be read. The sheets are given even so, as another may hold it."""


def preview_table(content: Content, expected: Expectation, missing: Missing) -> TablePreview:
    """For someone who has still to pick the target."""
    limit = content.settings.max_document_bytes
    sheets = sheet_names(content.location, limit) if content.format == "workbook" else []
    try:
        table = open_table(content, expected)
        columns = _columns(table, missing)
    except Problem as problem:
        return TablePreview(sheets=sheets, columns=[], notes=[], problem=problem)
    return TablePreview(sheets=sheets, columns=columns, notes=table.notes, problem=None)


def _columns(table: Table, missing: Missing) -> list[ColumnPreview]:
    """A column is read for as long as it has few values: a sorted table has some only late."""
    few = {name: set[str]() for name in table.readable}
    for part in table.parts:
        if not (names := list(few)):
            break
        for name, series in zip(names, part.read(names, names), strict=True):
            few[name].update(read_texts(series).texts.head(_MOST_SPELLINGS + 1))
            if len(few[name]) > _MOST_SPELLINGS:
                del few[name]
    return [
        {"name": name, "values": _levels(few[name], missing) if name in few else None}
        for name in table.names
    ]


def _levels(spellings: set[str], missing: Missing) -> list[str]:
    texts = sorted(text for text in spellings if text not in missing)
    return sorted({level_key(text): tidy_level(text) for text in texts}.values(), key=level_order)
