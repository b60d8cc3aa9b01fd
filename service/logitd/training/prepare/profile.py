"""Sums over the rows that are used, from which the inputs are made, and each number's outliers."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitd.arrays import Codes, Floats, weighted
from logitd.gam.blocks import Response
from logitd.gam.shards import Shards
from logitd.model.inputs.date import NO_DATE
from logitd.model.spelling import spell
from logitd.model.version import Note
from logitd.phrases import quote
from logitd.training.prepare.selection import Dropped, Selector
from logitd.training.prepare.survey import Parsed
from logitd.training.rows import RowSample
from logitd.training.shards import ByColumn

_GAP = 15
"""An outlier is so many times as far from the median as the farthest of the other values."""
_OUTLIERS_NAMED = 3


@dataclass(frozen=True)
class Moments:
    """How one number is spread."""

    weight: float
    """Of the rows that have a value."""
    mean: float
    norm: float
    """The root of the sum of squared distances from the mean. The sum itself could underflow."""
    low: float
    high: float
    missing: Floats
    """The weight of the rows of each outcome that have no value."""

    def __add__(self, other: "Moments") -> "Moments":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight if weight else 0.0
        return Moments(
            weight,
            self.mean + gap * share,
            math.hypot(self.norm, other.norm, gap * math.sqrt(self.weight * share)),
            min(self.low, other.low),
            max(self.high, other.high),
            self.missing + other.missing,
        )

    @property
    def sd(self) -> float:
        """With missing values at the mean."""
        varies = self.low < self.high
        return self.norm / math.sqrt(self.weight + self.missing.sum()) if varies else 0.0


@dataclass(frozen=True)
class TableProfile:
    used: int
    """The table's rows that are used."""
    rows: NDArray[np.intp]
    """How many rows have each outcome, whatever their weight."""
    weights: Floats
    """Their total weight."""
    squared_weights: float
    numbers: ByColumn[Moments]
    coded: ByColumn[Any]
    """For each category and date, (codes, 3): each outcome's weight, and the number of rows."""
    dropped: Dropped
    binomial: Floats

    def __add__(self, other: "TableProfile") -> "TableProfile":
        return TableProfile(
            self.used + other.used,
            self.rows + other.rows,
            self.weights + other.weights,
            self.squared_weights + other.squared_weights,
            self.numbers + other.numbers,
            self.coded + other.coded,
            self.dropped + other.dropped,
            self.binomial + other.binomial,
        )


def profile(select: Selector, parsed: Parsed) -> TableProfile:
    rows, used, dropped, binomial = select(parsed)
    labels, weights = (rows.response.signs > 0).astype(np.intp), rows.response.weights

    def table(codes: Codes, size: int) -> Floats:
        by_outcome = np.bincount(2 * codes.astype(np.intp) + labels, weights, 2 * size)
        by_outcome = by_outcome.reshape(-1, 2).astype(np.float64)
        counts = by_outcome.sum(axis=1) if weights is None else np.bincount(codes, None, size)
        return np.column_stack([by_outcome, counts])

    numbers = [name for name, kind in select.types.items() if kind == "number"]
    sizes = {name: NO_DATE + 1 for name, kind in select.types.items() if kind == "date"}
    sizes |= {name: coding.missing + 1 for name, coding in select.codings.items()}
    return TableProfile(
        used,
        np.bincount(labels, minlength=2),
        np.bincount(labels, weights, 2).astype(np.float64),
        len(labels) if weights is None else float(weights @ weights),
        ByColumn({name: moments(rows.values[name], rows.response) for name in numbers}),
        ByColumn({name: table(rows.values[name], size) for name, size in sizes.items()}),
        dropped,
        binomial,
    )


def moments(column: Floats, response: Response) -> Moments:
    missing, low, weights = np.zeros(2), column.min(initial=np.inf), response.weights
    if np.isnan(low):
        gaps = np.isnan(column)
        labels = response.signs[gaps] > 0
        missing += np.bincount(labels, None if weights is None else weights[gaps], 2)
        column, weights = column[~gaps], None if weights is None else weights[~gaps]
        low = column.min(initial=np.inf)
    if not len(column):
        return Moments(0, 0, 0, np.inf, -np.inf, missing)
    weight, high = len(column) if weights is None else weights.sum(), column.max()
    mean = (column.sum() if weights is None else column @ weights) / weight
    apart, unit = column - mean, 1.0
    if 0 < high - low < 1e-100:
        apart, unit = apart / (high - low), high - low
    norm = unit * math.sqrt(apart @ weighted(apart, weights))
    return Moments(float(weight), float(mean), float(norm), float(low), float(high), missing)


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
        named = ", ".join(spell(value) for value, _ in self.values.most_common(_OUTLIERS_NAMED))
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
    found = ((name, _fences(sample.rows.values[name], column)) for name, column in numbers.items())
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
