"""Many JSON rows, read from bytes into columns with no dict for each row.

This is a short cut for the usual body: `{"rows": [...]}`, with exact keys, and numbers for
numbers. It decides nothing: any other body is left to the general reader.
"""

from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from logitd.model.inputs import Input, NumberInput
from logitd.scoring.batch import Column
from logitd.scoring.scorer import Scorer


def read_plain_rows(scorer: Scorer, body: bytes) -> list[Column] | None:
    try:
        rows = _decoder(scorer).decode(body).rows
    except (ValueError, RecursionError):
        return None
    return [_column(rows, f"f{place}", feature) for place, feature in enumerate(scorer.inputs)]


@lru_cache(16)
def _decoder(scorer: Scorer) -> "msgspec.json.Decoder[Any]":
    fields: list[Any] = [
        (
            f"f{place}",
            float | None if isinstance(feature, NumberInput) else str | int | bool | None,
            msgspec.field(name=feature.name),
        )
        for place, feature in enumerate(scorer.inputs)
    ]
    row: Any = msgspec.defstruct("Row", fields, gc=False)
    body = msgspec.defstruct("Body", [("rows", list[row])], forbid_unknown_fields=True)
    return msgspec.json.Decoder(body)


def _column(rows: list[Any], field: str, feature: Input) -> Column:
    cells = map(attrgetter(field), rows)
    if not isinstance(feature, NumberInput):
        return Column.of(list(cells), feature)
    numbers = np.fromiter(cells, np.float64, len(rows))  # a null becomes NaN, which JSON lacks
    nulls = np.count_nonzero(np.isnan(numbers))
    return Column(numbers, [None] if nulls else [], np.zeros(nulls, np.intp))
