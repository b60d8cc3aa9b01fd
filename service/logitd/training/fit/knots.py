"""Where a number's knots go: at its quantiles, with a value that is common given its own."""

from dataclasses import dataclass

import numpy as np

from logitd.model.expression import Floats
from logitd.training.rows import RowSample

_COMMON = 0.15
"""A value that has this share of the rows gets a knot on each side too, so the curve can jump."""


@dataclass(frozen=True)
class Distribution:
    values: Floats
    """The distinct values, rising, but for outliers."""
    masses: Floats
    """They add up to 1."""
    outliers: list[float]

    @staticmethod
    def of(name: str, sample: RowSample, bulk: tuple[float, float] | None) -> "Distribution":
        """The two outcomes count alike, so that there are knots where a rare one occurs."""
        column, response = sample.rows.values[name], sample.response
        totals = np.bincount(response.signs > 0, sample.weights, 2)
        weights = sample.weights / response.by_outcome(*np.maximum(totals, 1e-300))
        low, high = bulk or (-np.inf, np.inf)
        usual = (low <= column) & (column <= high)
        values, places = np.unique(column[usual], return_inverse=True)
        masses = np.bincount(places, weights[usual], len(values))
        far = np.unique(column[(column < low) | (column > high)]).tolist()
        return Distribution(values, masses / (masses.sum() or 1), far)

    def knots(self, count: int) -> list[float]:
        """About so many. There may be fewer than two."""
        if len(self.values) <= count:
            return sorted([*self.values.tolist(), *self.outliers])
        masses = self.masses
        for _ in range(3):  # a value can use only one knot, however common it is
            masses = np.minimum(masses, masses.sum() / count)
        below = (np.cumsum(masses) - masses / 2) / masses.sum()
        even = np.linspace(0, 1, count)[1:-1]
        wanted = (even + (1 - np.cos(np.pi * even)) / 2) / 2  # closer together in the tails
        places = np.searchsorted(below.round(9), wanted.round(9))
        common = np.flatnonzero(self.masses >= _COMMON)
        last = len(self.values) - 1
        places = np.concatenate([[0, last], places, common - 1, common, common + 1]).clip(0, last)
        return sorted([*self.values[np.unique(places)].tolist(), *self.outliers])
