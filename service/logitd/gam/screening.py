"""Quick score tests on a fit's residuals: would a curve, or a pair of inputs, explain more?

Each input is cut into a few bins, and gets a few contrasts over them: polynomials for a number,
and single levels for a category. A pair's contrasts are the products of its inputs', so two matrix
products test every pair at once.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from logitd.arrays import Codes, Floats

_DEGREE, _MOST_LEVELS = 3, 5
"""An input's contrasts: up to a cubic, or its commonest levels. More would dilute the test."""
_VARIANCES = 4.0 ** np.arange(-7, 1)
"""The prior variances under which a pair's evidence is worked out."""
_MOST_PAIRS, _BAR = 24, 0.5  # tuned on public tables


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
    def __init__(
        self,
        binned: Mapping[str, Binned],
        residuals: Floats,
        variances: Floats,
        design_effect: Callable[[Sequence[str]], float],
    ) -> None:
        """Each row's residual, and its variance, are weighted so that a row is one observation.

        `design_effect` is by how much dependent rows inflate a statistic of some inputs.
        """
        self._design_effect = design_effect
        self._binned, self._residuals, self._variances = binned, residuals, variances
        self._masses = {name: self._by_bin(bins, self._variances) for name, bins in binned.items()}

    @staticmethod
    def _by_bin(binned: Binned, values: Floats) -> Floats:
        return np.bincount(binned.bins, values, len(binned.contrasts) + 1)[:-1].astype(np.float64)

    def curvature(self) -> list["ScoreTest"]:
        """Of each number."""
        tests = []
        for name, bins in self._binned.items():
            if bins.line is not None and len(bins.line) > 2:
                masses = self._masses[name]
                contrasts = _orthonormal(bins.contrasts[:, 1:], masses, beyond=bins.line)
                scores = self._by_bin(bins, self._residuals) @ contrasts
                inflation, information = self._design_effect([name]), masses.sum() or 1
                statistic = float(scores @ scores / information / inflation)
                freedom = int(contrasts.any(axis=0).sum())
                tests.append(ScoreTest((name,), statistic, freedom, information / inflation))
        return tests

    def pairs(self, names: Sequence[str]) -> "PairTests":
        rows, starts = [], [0]
        for name in names:
            bins = self._binned[name]
            contrasts = _orthonormal(bins.contrasts, self._masses[name])
            padded = np.vstack([contrasts, np.zeros(contrasts.shape[1])]).astype(np.float32)
            rows.append(padded.T.take(bins.bins, axis=1))
            starts.append(starts[-1] + contrasts.shape[1])
        matrix = np.vstack(rows)
        scores = (matrix * self._residuals.astype(np.float32)) @ matrix.T
        matrix *= matrix
        matrix *= np.sqrt(self._variances + 1e-12).astype(np.float32)
        information = np.maximum(matrix @ matrix.T, 1e-6).astype(np.float64)
        inflation, sizes = np.ones((len(names), len(names))), np.diff(starts)
        inflation[np.triu_indices(len(names), 1)] = [
            *map(self._design_effect, combinations(names, 2))
        ]
        inflation = inflation.repeat(sizes, axis=0).repeat(sizes, axis=1)
        squares = scores.astype(np.float64) ** 2 / information
        return PairTests(list(names), starts[:-1], squares / inflation, information / inflation)


class ScoreTest(NamedTuple):
    inputs: tuple[str, ...]
    statistic: float
    """Chi-squared, where the linear model is true."""
    freedom: int
    information: float
    """Of a contrast with variance 1."""

    @property
    def misfit(self) -> float:
        """An estimate of the mean square of the log-odds that the linear model misses."""
        return max(self.statistic - self.freedom, 0) / self.information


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

    def tests(self) -> list[ScoreTest]:
        freedom = self._by_pair((self.information > 0.1).astype(np.float64)).astype(int)
        information = self._by_pair(self.information) / np.maximum(freedom, 1)
        columns = (x.tolist() for x in (self._by_pair(self.squares), freedom, information))
        return list(map(ScoreTest, combinations(self.names, 2), *columns))

    def chosen(self) -> dict[tuple[str, str], float]:
        """The pairs that the residuals ask for, with their log Bayes factors, the strongest first.

        The k-th strongest of m needs one that grows with log(m / k): the more pairs are real, the
        likelier one more. The bar is low, as a pair that is noise gets a small variance.
        """
        evidence = self._evidence()
        ranked = sorted(evidence, key=lambda pair: -evidence[pair])[:_MOST_PAIRS]
        bars = _BAR * np.log(1 + len(evidence) / np.arange(1, len(ranked) + 1))
        passed = np.flatnonzero(np.array([evidence[pair] for pair in ranked]) > bars)
        return {pair: evidence[pair] for pair in ranked[: passed.max(initial=-1) + 1]}

    def _evidence(self) -> dict[tuple[str, str], float]:
        """For each pair, its log Bayes factor under the prior variance that suits it best."""
        gain = _VARIANCES[:, None, None] * self.information
        factors = self._by_pair((self.squares * gain / (1 + gain) - np.log1p(gain)) / 2).max(axis=0)
        return dict(zip(combinations(self.names, 2), factors.tolist(), strict=True))


def least_p_value(tests: Sequence[ScoreTest]) -> float:
    """Of the strongest test by Bonferroni's rule, or of all of them together."""
    statistics, freedom = np.array([test[1:3] for test in tests if test.freedom] or [(0, 1)]).T
    strongest = chdtrc(freedom, statistics).min() * len(freedom)
    return float(min(strongest, chdtrc(freedom.sum(), statistics.sum())))


def _orthonormal(contrasts: Floats, masses: Floats, beyond: Floats | None = None) -> Floats:
    """Uncorrelated, with mean 0 and variance 1 under the masses. One that adds nothing is zero."""
    shares = masses / (masses.sum() or 1)
    known = [np.ones(len(masses)), *([] if beyond is None else [beyond])]
    done = np.zeros((len(masses), len(known) + contrasts.shape[1]))
    for index, contrast in enumerate([*known, *contrasts.T]):
        rest = contrast - done @ (done.T @ (shares * contrast))
        if (variance := shares @ rest**2) > 1e-9 * (shares @ contrast**2):
            done[:, index] = rest / np.sqrt(variance)
    return done[:, len(known) :]
