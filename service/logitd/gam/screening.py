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

from logitd.arrays import Codes, Floats, Singles

_DEGREE, _MOST_LEVELS = 3, 5
"""An input's contrasts: up to a cubic, or its commonest levels. More would dilute the test."""
_VARIANCES = np.float32(4) ** np.arange(-7, 1, dtype=np.float32)
"""The prior variances under which a pair's evidence is worked out."""
_MOST_PAIRS, _BAR = 24, 0.5  # tuned on public tables


class Binned(NamedTuple):
    bins: Codes
    """Each row's. The last is for a missing value."""
    contrasts: Floats
    """(bins, contrasts)"""
    line: Floats | None = None
    """For a number, its mean in each bin."""

    def totals(self, values: Floats) -> Floats:
        """For each bin but the last."""
        return np.bincount(self.bins, values, len(self.contrasts) + 1)[:-1].astype(np.float64)


def bin_number(values: Floats, knots: Sequence[float]) -> Binned:
    """A bin for the values nearest to each knot."""
    points = np.array(knots)
    edges = points[:-1] / 2 + points[1:] / 2
    bins = (values > edges[:, None]).sum(axis=0, dtype=np.int8).astype(np.intp)
    bins[np.isnan(values)] = len(points)
    sums, counts = (np.bincount(bins, x, len(points) + 1)[:-1] for x in (values - points[0], None))
    line = sums / np.maximum(counts, 1) / (points[-1] - points[0])
    degrees = np.arange(1, min(_DEGREE + 1, len(points)))
    return Binned(bins, np.linspace(-1, 1, len(points))[:, None] ** degrees, line)


def bin_category(codes: Codes, shares: Sequence[float]) -> Binned:
    commonest = np.argsort(np.negative(shares), kind="stable")[: min(len(shares) - 1, _MOST_LEVELS)]
    contrasts = (np.arange(len(shares))[:, None] == commonest).astype(np.float64)
    return Binned(codes.astype(np.intp), contrasts)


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


class Screen(NamedTuple):
    binned: Mapping[str, Binned]
    residuals: Floats
    """Each row's, weighted so that a row is one observation."""
    variances: Floats
    """Of those."""
    design_effect: Callable[[Sequence[str]], float] | None
    """By how much dependent rows inflate a statistic of some inputs. None if there are none."""

    def curvature(self) -> list[ScoreTest]:
        """Of each number: its contrasts, with the line in place of the first and then left out."""
        numbers = {n: x for n, x in self.binned.items() if x.line is not None and len(x.line) > 2}
        masses = [bins.totals(self.variances) for bins in numbers.values()]
        given = [np.c_[bins.line, bins.contrasts[:, 1:]] for bins in numbers.values()]
        tests = []
        for name, mass, contrasts in zip(numbers, masses, _orthonormal(given, masses), strict=True):
            scores = numbers[name].totals(self.residuals) @ contrasts[:-1, 1:]
            inflation = self.design_effect([name]) if self.design_effect else 1
            information, freedom = mass.sum() or 1, int(contrasts[:, 1:].any(axis=0).sum())
            statistic = float(scores @ scores / information / inflation)
            tests.append(ScoreTest((name,), statistic, freedom, information / inflation))
        return tests

    def pairs(self, names: Sequence[str]) -> "PairTests":
        binned = [self.binned[name] for name in names]
        masses = [bins.totals(self.variances) for bins in binned]
        tables = _orthonormal([bins.contrasts for bins in binned], masses)
        sizes = [table.shape[1] for table in tables]
        starts = np.cumsum([0, *sizes[:-1]])
        matrix = np.empty((sum(sizes), len(self.residuals)), np.float32)
        for bins, table, rows in zip(binned, tables, np.split(matrix, starts[1:]), strict=True):
            table.T.astype(np.float32).take(bins.bins, axis=1, out=rows, mode="clip")
        scores = (matrix * self.residuals.astype(np.float32)) @ matrix.T
        matrix *= matrix
        matrix *= np.sqrt(self.variances + 1e-12).astype(np.float32)
        information = np.maximum(matrix @ matrix.T, 1e-6)

        inflation = np.ones((len(names), len(names)), np.float32)
        if self.design_effect:
            of_pairs = list(map(self.design_effect, combinations(names, 2)))
            inflation[np.triu_indices(len(names), 1)] = of_pairs
        inflation = inflation.repeat(sizes, axis=0).repeat(sizes, axis=1)
        squares = scores**2 / information
        return PairTests(names, starts, squares / inflation, information / inflation)


class PairTests(NamedTuple):
    names: Sequence[str]
    starts: Codes
    """Each input's first contrast."""
    squares: Singles
    """For each two contrasts, the squared z-score of their product."""
    information: Singles

    def _by_pair(self, matrix: Singles) -> Singles:
        blocks = np.add.reduceat(np.add.reduceat(matrix, self.starts, -2), self.starts, -1)
        first, second = np.triu_indices(len(self.names), 1)
        return blocks[..., first, second]

    def tests(self) -> list[ScoreTest]:
        freedom = self._by_pair((self.information > 0.1).astype(np.float32)).astype(int)
        information = self._by_pair(self.information) / np.maximum(freedom, 1)
        columns = (x.tolist() for x in (self._by_pair(self.squares), freedom, information))
        return list(map(ScoreTest, combinations(self.names, 2), *columns))

    def chosen(self) -> dict[tuple[str, str], float]:
        """The pairs that the residuals ask for, with their log Bayes factors, the strongest first.

        Each factor is under the prior variance that suits the pair best. The k-th strongest of m
        needs one that grows with log(m / k): the more pairs are real, the likelier one more. The
        bar is low, as a pair that is noise gets a small variance.
        """
        gain, pairs = _VARIANCES[:, None, None] * self.information, [*combinations(self.names, 2)]
        evidence = self._by_pair(self.squares * gain / (1 + gain) - np.log1p(gain)).max(axis=0) / 2
        ranked = np.argsort(-evidence, kind="stable")[:_MOST_PAIRS]
        bars = _BAR * np.log(1 + len(pairs) / np.arange(1, len(ranked) + 1))
        passed = np.flatnonzero(evidence[ranked] > bars)
        return {pairs[at]: float(evidence[at]) for at in ranked[: passed.max(initial=-1) + 1]}


def least_p_value(tests: Sequence[ScoreTest]) -> float:
    """Of the strongest test by Bonferroni's rule, or of all of them together."""
    statistics, freedom = np.array([test[1:3] for test in tests if test.freedom] or [(0, 1)]).T
    strongest = chdtrc(freedom, statistics).min() * len(freedom)
    return float(min(strongest, chdtrc(freedom.sum(), statistics.sum())))


def _orthonormal(contrasts: Sequence[Floats], masses: Sequence[Floats]) -> list[Floats]:
    """Each input's, made uncorrelated, with mean 0 and variance 1 under the masses of its bins.

    It is Gram and Schmidt's method, for all inputs at once. A contrast that adds nothing becomes
    zero, and a last row of zeros is added for a missing value.
    """
    shares = np.zeros((len(masses), max(map(len, masses), default=0) + 1))
    padded = np.zeros((1 + _MOST_LEVELS, *shares.shape))
    for at, (table, mass) in enumerate(zip(contrasts, masses, strict=True)):
        shares[at, : len(mass)], padded[0, at, : len(mass)] = mass / (mass.sum() or 1), 1
        padded[1 : 1 + table.shape[1], at, : len(mass)] = table.T
    for index, contrast in enumerate(padded):
        done, size = padded[:index], np.vecdot(shares, contrast**2)
        contrast -= np.einsum("kib,ki->ib", done, np.vecdot(done, shares * contrast))
        variance = np.vecdot(shares, contrast**2)
        contrast /= np.sqrt(np.where(variance > 1e-9 * size, variance, np.inf))[:, None]
    return [padded[1 : 1 + x.shape[1], at, : len(x) + 1].T for at, x in enumerate(contrasts)]
