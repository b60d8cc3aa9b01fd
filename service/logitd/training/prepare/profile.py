"""Sums over the rows that are used, from which the inputs are made."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitd.model.arrays import Codes, weighted
from logitd.model.expression import Floats
from logitd.model.inputs.date import NO_DATE
from logitd.training.prepare.selection import Dropped, Selector
from logitd.training.prepare.survey import Parsed
from logitd.training.rows import Response
from logitd.training.shards.sums import ByColumn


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
