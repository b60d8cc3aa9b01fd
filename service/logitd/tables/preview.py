"""A first look at a table, for someone who has still to pick its target."""

import polars as pl
from typing_extensions import TypedDict

from logitd.model.spelling import Missing, level_key, level_order, tidy_level
from logitd.tables.cells import as_text
from logitd.tables.table import Table

_MOST_SPELLINGS = 30


class ColumnPreview(TypedDict):
    name: str
    values: list[str] | None
    """Its distinct values, or None if it has many."""


def preview(table: Table, missing: Missing) -> list[ColumnPreview]:
    """Only the first and the last part are read. A sorted table has an outcome at each end."""
    ends = [table.parts[place] for place in {0, len(table.parts) - 1}]
    frames = [part.read(table.names, table.names) for part in ends]
    return [
        {"name": name, "values": _values([frame[:, place] for frame in frames], missing)}
        for place, name in enumerate(table.names)
    ]


def _values(pieces: list[pl.Series], missing: Missing) -> list[str] | None:
    spellings = pl.concat([as_text(piece.alias("")) for piece in pieces]).unique()
    if len(spellings) > _MOST_SPELLINGS:
        return None
    levels = {level_key(text): tidy_level(text) for text in spellings.sort() if text not in missing}
    return sorted(levels.values(), key=level_order)
