"""A first look at a table, for someone who has still to pick its target."""

from typing_extensions import TypedDict

from logitd.model.spelling import Missing, level_key, level_order, tidy_level
from logitd.model.version import Note
from logitd.tables.cells import read_texts
from logitd.tables.table import Table

_MOST_SPELLINGS = 30


class ColumnPreview(TypedDict):
    name: str
    values: list[str] | None
    """Its distinct values, or None if it has many or cannot be read."""


class TablePreview(TypedDict):
    columns: list[ColumnPreview]
    sheets: list[str]
    """Of a workbook: the sheet that was read, and then the others."""
    notes: list[Note]


def preview_table(table: Table, missing: Missing) -> TablePreview:
    return {"columns": _columns(table, missing), "sheets": table.sheets, "notes": table.notes}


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
