"""Cells that lie far from all the others of their column: slips, and codes such as 99999999."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from logitd.model.expression import Floats
from logitd.model.spelling import spell
from logitd.model.version import Note
from logitd.phrases import quote
from logitd.training.prepare.profile import Moments, moments
from logitd.training.prepare.selection import Selector
from logitd.training.prepare.survey import Parsed
from logitd.training.rows import RowSample
from logitd.training.shards.local import Shards
from logitd.training.shards.sums import ByColumn

_GAP = 15
"""An outlier is so many times as far from the median as the farthest of the other values."""
_MOST_NAMED = 3


@dataclass(frozen=True)
class Outliers:
    bulk: Moments
    """Of the column with its outliers taken for missing."""
    values: Counter[float]
    first_row: int | None
    """Counted from 0 among all the table's rows."""
    rows: int

    def __add__(self, later: "Outliers") -> "Outliers":
        first = self.first_row
        if first is None and later.first_row is not None:
            first = self.rows + later.first_row
        values = self.values + later.values
        return Outliers(self.bulk + later.bulk, values, first, self.rows + later.rows)

    def note(self, name: str) -> Note:
        named = ", ".join(spell(value) for value, _ in self.values.most_common(_MOST_NAMED))
        count, row = self.values.total(), (self.first_row or 0) + 1
        where = f"row {row:,}" if count == 1 else f"{count:,} rows, first in row {row:,}"
        message = (
            f"{quote(name)} has {named} in {where}, far from its other values, which run from "
            f"{self.bulk.low:.6g} to {self.bulk.high:.6g}. If that is a slip, correct it. If it "
            "is a code for a missing value, list it in na_values=."
        )
        return Note(code="outliers", column=name, message=message)


def find_outliers(
    parsed: Shards[Parsed], select: Selector, numbers: dict[str, Moments], sample: RowSample
) -> dict[str, Outliers]:
    found = ((name, _fences(sample.rows.values[name], own)) for name, own in numbers.items())
    fences = {name: pair for name, pair in found if pair}
    return parsed.sum(partial(_beyond, fences, select)) if fences else {}


def _fences(sampled: Floats, column: Moments) -> tuple[float, float] | None:
    """The range outside which the outliers lie, if there are any.

    They have few distinct values: many far values are a long tail, which belongs to the column.
    """
    values = np.sort(np.append(sampled[~np.isnan(sampled)], [column.low, column.high]))
    if len(values) < 12:
        return None
    median, lower, upper = values[[len(values) // 2, len(values) // 4, -len(values) // 4]]
    if max(column.high - median, median - column.low) <= _GAP * min(median - lower, upper - median):
        return None
    distances = np.unique(np.abs(values - median))
    for gap in np.flatnonzero(distances[1:] > _GAP * distances[:-1]).tolist():
        near, far = values[np.abs(values - median) <= distances[gap]], len(distances) - gap - 1
        is_bulk = 2 * len(near) > len(values) and len(np.unique(near)) > max(far, 2)
        if is_bulk and far <= max(5, len(distances) // 50):
            limit = float(np.sqrt(_GAP) * distances[gap])
            return median - limit, median + limit
    return None


def _beyond(
    fences: dict[str, tuple[float, float]], select: Selector, parsed: Parsed
) -> ByColumn[Outliers]:
    rows, found = select(parsed).rows, ByColumn[Outliers]()
    for name, (low, high) in fences.items():
        values, every = rows.values[name], parsed.columns[name].numbers
        far, first = (values < low) | (values > high), None
        if far.any() and every is not None:
            first = int(((every < low) | (every > high)).argmax())
        bulk = moments(np.where(far, np.nan, values), rows.response)
        # A row with counts has become two.
        once = np.unique(np.asarray(rows.response.positions)[far], return_index=True)[1]
        found[name] = Outliers(bulk, Counter(values[far][once].tolist()), first, parsed.rows)
    return found
