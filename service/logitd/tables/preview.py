"""A first look at a table, for someone who has still to pick its target."""

from typing import NamedTuple

from typing_extensions import TypedDict

from logitd.errors import Problem
from logitd.model.spelling import Missing, level_key, level_order, tidy_level
from logitd.model.version import Note
from logitd.tables.cells import read_texts
from logitd.tables.formats import Content, open_table
from logitd.tables.table import Expectation, Table
from logitd.tables.workbooks import sheet_names

_MOST_SPELLINGS = 30


class ColumnPreview(TypedDict):
    name: str
    values: list[str] | None
    """Its distinct values, or None if it has many or cannot be read."""


class TablePreview(NamedTuple):
    sheets: list[str]
    columns: list[ColumnPreview]
    notes: list[Note]
    problem: Problem | None = None
    """Why the table cannot be read. The sheets are given even so, as another may hold it."""


def preview_table(content: Content, expected: Expectation, missing: Missing) -> TablePreview:
    limit = content.settings.max_document_bytes
    sheets = sheet_names(content.location, limit) if content.format == "workbook" else []
    try:
        table = open_table(content, expected)
        return TablePreview(sheets, _columns(table, missing), table.notes)
    except Problem as problem:
        return TablePreview(sheets, [], [], problem)


def _columns(table: Table, missing: Missing) -> list[ColumnPreview]:
    """A column is read for as long as it has few values: a sorted table has some only late."""
    few = {name: set[str]() for name in table.names if name not in table.faults}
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
