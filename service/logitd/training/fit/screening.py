"""Quick score tests on a fit's residuals: would a curve, or a pair of inputs, explain more?

Each input is cut into a few bins, and gets a few contrasts over them: polynomials for a number,
and single levels for a category. A pair's contrasts are the products of its inputs', so two matrix
products test every pair at once.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from logitd.model.arrays import Codes
from logitd.model.expression import Floats

_DEGREE = 3
_MOST_LEVELS = 5
_VARIANCES = 4.0 ** np.arange(-7, 1)
"""The prior variances under which a pair's evidence is worked out."""


class Binned(NamedTuple):
    bins: Codes
    """Each row's. The last is for a missing value."""
    contrasts: Floats
    """(bins, contrasts)"""
    line: Floats | None = None
    """For a number, its mean in each bin."""


def bin_number(values: Floats, knots: Sequence[float]) -> Binned:
    """A bin for the values nearest to each knot."""
    points = np.array(knots)
    bins = np.zeros(len(values), np.int8)
    for edge in points[:-1] / 2 + points[1:] / 2:
        bins += values > edge
    bins[np.isnan(values)] = len(points)
    sums, counts = (np.bincount(bins, x, len(points) + 1)[:-1] for x in (values - points[0], None))
    line = sums / np.maximum(counts, 1) / (points[-1] - points[0])
    degrees = np.arange(1, min(_DEGREE + 1, len(points)))
    return Binned(bins, np.linspace(-1, 1, len(points))[:, None] ** degrees, line)


def bin_category(codes: Codes, shares: Sequence[float]) -> Binned:
    commonest = np.argsort(np.negative(shares), kind="stable")[: min(len(shares) - 1, _MOST_LEVELS)]
    return Binned(codes, (np.arange(len(shares))[:, None] == commonest).astype(np.float64))


class Screen:
    def __init__(self, binned: Mapping[str, Binned], residuals: Floats, variances: Floats) -> None:
        """Each row's residual, and its variance, are weighted so that a row is one observation."""
        self._binned, self._residuals, self._variances = binned, residuals, variances
        self._masses = {name: self._by_bin(own, self._variances) for name, own in binned.items()}

    @staticmethod
    def _by_bin(binned: Binned, values: Floats) -> Floats:
        return np.bincount(binned.bins, values, len(binned.contrasts) + 1)[:-1].astype(np.float64)

    def curvature(self) -> dict[str, tuple[float, int]]:
        """For each number, a chi-squared statistic and its degrees of freedom."""
        tests = {}
        for name, own in self._binned.items():
            if own.line is not None and len(own.line) > 2:
                masses = self._masses[name]
                contrasts = _orthonormal(own.contrasts[:, 1:], masses, beyond=own.line)
                scores = self._by_bin(own, self._residuals) @ contrasts
                tests[name] = (
                    float(scores @ scores / (masses.sum() or 1)),
                    int(contrasts.any(axis=0).sum()),
                )
        return tests

    def pairs(self, names: Sequence[str]) -> "PairTests":
        rows, starts = [], [0]
        for name in names:
            own = self._binned[name]
            contrasts = _orthonormal(own.contrasts, self._masses[name])
            padded = np.vstack([contrasts, np.zeros(contrasts.shape[1])]).astype(np.float32)
            rows.append(padded.T.take(own.bins, axis=1))
            starts.append(starts[-1] + contrasts.shape[1])
        matrix = np.vstack(rows)
        scores = (matrix * self._residuals.astype(np.float32)) @ matrix.T
        matrix *= matrix
        matrix *= np.sqrt(self._variances + 1e-12).astype(np.float32)
        information = np.maximum(matrix @ matrix.T, 1e-6).astype(np.float64)
        return PairTests(
            list(names), starts[:-1], scores.astype(np.float64) ** 2 / information, information
        )


class PairTests(NamedTuple):
    names: list[str]
    starts: list[int]
    squares: Floats
    """For each two contrasts, the squared z-score of their product."""
    information: Floats

    def _by_pair(self, matrix: Floats) -> Floats:
        blocks = np.add.reduceat(np.add.reduceat(matrix, self.starts, -1), self.starts, -2)
        first, second = np.triu_indices(len(self.names), 1)
        return blocks[..., first, second]

    def chi_squares(self) -> list[tuple[float, int]]:
        freedom = self._by_pair((self.information > 0.1).astype(np.float64)).astype(int)
        return list(zip(self._by_pair(self.squares).tolist(), freedom.tolist(), strict=True))

    def evidence(self) -> dict[tuple[str, str], float]:
        """For each pair, its log Bayes factor under the prior variance that suits it best."""
        gain = _VARIANCES[:, None, None] * self.information
        factors = self._by_pair((self.squares * gain / (1 + gain) - np.log1p(gain)) / 2).max(axis=0)
        first, second = np.triu_indices(len(self.names), 1)
        pairs = ((self.names[a], self.names[b]) for a, b in zip(first, second, strict=True))
        return dict(zip(pairs, factors.tolist(), strict=True))


def least_p_value(tests: Sequence[tuple[float, int]]) -> float:
    """Of the strongest test by Bonferroni's rule, or of all of them together."""
    statistics, freedom = np.array([test for test in tests if test[1]] or [(0, 1)]).T
    strongest = chdtrc(freedom, statistics).min() * len(freedom)
    return float(min(strongest, chdtrc(freedom.sum(), statistics.sum())))


def _orthonormal(contrasts: Floats, masses: Floats, beyond: Floats | None = None) -> Floats:
    """Uncorrelated, with mean 0 and variance 1 under the masses. One that adds nothing is zero."""
    shares = masses / (masses.sum() or 1)
    known = [np.ones(len(masses)), *([] if beyond is None else [beyond])]
    done = np.zeros((len(masses), len(known) + contrasts.shape[1]))
    for place, contrast in enumerate([*known, *contrasts.T]):
        rest = contrast - done @ (done.T @ (shares * contrast))
        if (variance := shares @ rest**2) > 1e-9 * (shares @ contrast**2):
            done[:, place] = rest / np.sqrt(variance)
    return done[:, len(known) :]
