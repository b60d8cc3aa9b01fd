"""Errors that allow for dependent rows: of a mean, and by a sandwich of a fit's coefficients.

Rows are clustered by their group, by their period, or both ways at once. Each error comes with its
degrees of freedom, by Satterthwaite's approximation, so that few clusters widen an interval.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from logitd.model.arrays import Codes, Mask, weighted
from logitd.model.expression import Floats
from logitd.training.dependence import PERIODS, Dependence
from logitd.training.fit.design import Matrix
from logitd.training.fit.kernel import Block, pointwise
from logitd.training.fit.linear import Fitted
from logitd.training.prepare.keys import uniform
from logitd.training.rows import Hashes, Response, RowSample
from logitd.training.shards.sums import Sums

_SUMS_AT_ONCE = 15_000_000
_MOST_LEVERAGE = 0.99
_FEW_CLUSTERS = 500
_NO_FREEDOM = 0.01


class Error(NamedTuple):
    """A standard error."""

    size: float
    freedom: float = math.inf

    @property
    def margin(self) -> float:
        """Half the width of a 95% interval."""
        return self.size * float(stdtrit(self.freedom, 0.975))


class Clusters(NamedTuple):
    """Some rows' groups and times, as far as the rows depend on each other by them."""

    groups: Hashes | None = None
    times: Floats | None = None

    def __bool__(self) -> bool:
        return self.groups is not None or self.times is not None

    def of_rows(self, rows: Codes | Mask | slice) -> "Clusters":
        return Clusters(*(None if column is None else column[rows] for column in self))  # type: ignore[arg-type]

    @staticmethod
    def join(pieces: Sequence["Clusters"]) -> "Clusters":
        columns = zip(*pieces, strict=True)
        return Clusters(*(None if c[0] is None else np.concatenate(c) for c in columns))


def mean_error(influences: Floats, observations: Floats, clusters: Clusters) -> Error | None:
    """Of a figure that each row moves by its influence. None for one observation, or one cluster.

    A row stands for so many `observations`. By groups and periods at once, the error is Cameron,
    Gelbach and Miller's: the two variances, less that of their intersections.
    """
    groups, times = clusters
    if not clusters:
        count = observations.sum()
        variance = influences @ (influences / observations)
        return Error(math.sqrt(variance * count / (count - 1)), count - 1) if count >= 2 else None
    ways = [] if groups is None else [np.unique(groups, return_inverse=True)[1]]
    ways += [] if times is None else [_borders(times).searchsorted(times)]
    errors = [error for codes in ways if (error := _error(codes, influences, observations))]
    if len(errors) < 2:
        return next(iter(errors), None)
    sizes, freedom = np.array(errors).T
    variances = sizes**2 + 1e-300
    shared = np.square(np.bincount(ways[0] * PERIODS + ways[1], influences)).sum()
    variance = max(variances.sum() - shared, variances.max())
    return Error(math.sqrt(variance), float(variances.sum() / (variances / freedom).sum()))


def _borders(times: Floats) -> Floats:
    """Those between periods that hold about as many rows each."""
    return np.quantile(times, np.arange(1, PERIODS) / PERIODS, method="lower")


def _error(clusters: Codes, influences: Floats, weights: Floats) -> Error | None:
    shares = np.bincount(clusters, weights / weights.sum())
    if np.count_nonzero(shares) < 2:
        return None
    # The figure lies the nearer to a cluster the larger that is, which hides some of its error.
    variance = np.square(np.bincount(clusters, influences)) @ (1 / np.maximum(1 - shares, 1e-9))
    return Error(math.sqrt(variance), max(1 / float(shares @ shares) - 1, 1))


class Sandwich(NamedTuple):
    meat: Floats
    """The covariance of the gradient, with each cluster's leverage made up for."""
    plain_meat: Floats
    """The same with only the factor G / (G - 1), for G clusters, as R's `vcovCL` has it."""
    freedom: Floats
    """For each term. It is under 1 for one that rests on a single cluster."""
    clusters: int


def sandwich(
    fitted: Fitted, bread: Floats, dependence: Dependence, sample: RowSample
) -> Sandwich | None:
    """`bread` is the inverse Hessian. None if the rows are independent, or all in one cluster.

    With groups and periods at once, the periods add only what their means vary by.
    """
    ways, response = [], sample.response
    if dependence.in_groups:
        most = len(np.unique(np.asarray(response.groups))) / min(sample.rates)
        ways.append(_add_up(fitted, bread, _groups, most, dependence.in_groups.correlation))
    if dependence.in_time:
        correlation, size, _ = dependence.in_time
        periods = partial(_periods, _borders(np.asarray(response.times)))
        in_a_period = correlation * min(size * PERIODS / len(sample), 1)
        ways.append(_add_up(fitted, bread, periods, PERIODS, in_a_period))
    if not (ways := [way for way in ways if way.clusters > 1]):
        return None
    first, *others = ways
    within = np.maximum(bread.diagonal() - first.explained, 0)
    variance = within + sum(way.variance for way in ways)
    spread = within**2 / max(1 / first.concentration - 1, 1e-9) + sum(way.spread for way in ways)
    more = sum(way.between for way in others)
    freedom = np.clip(variance**2 / np.maximum(spread, 1e-300), 1, first.clusters - 1)
    return Sandwich(
        first.meat + more,
        first.squares * first.clusters / (first.clusters - 1) + more,
        np.where(first.hidden > variance / 2, _NO_FREEDOM, freedom),
        first.clusters,
    )


def _groups(response: Response) -> Hashes:
    return np.asarray(response.groups)


def _periods(borders: Floats, response: Response) -> Hashes:
    return borders.searchsorted(np.asarray(response.times)).astype(np.uint64)


class _Totals(NamedTuple):
    """Sums over clusters. The first three are (terms, terms), and the next four for each term."""

    squares: Floats
    """Of the gradients as they are."""
    meat: Floats
    between: Floats
    """The part of the meat that the clusters' mean residuals give."""
    explained: Floats
    """The part of the term's variance that they would give, if rows were independent."""
    variance: Floats
    """The same, where a cluster's residuals have their correlation."""
    spread: Floats
    """Half the variance of its estimate."""
    hidden: Floats
    """The part of that variance which no residual shows."""
    concentration: float
    """The sum of the squares of the clusters' shares of the information."""
    clusters: int


def _add_up(
    fitted: Fitted,
    bread: Floats,
    clusters_of: Callable[[Response], Hashes],
    most_clusters: float,
    correlation: float,
) -> _Totals:
    """Each pass over the rows takes as many clusters as there is room for."""
    data, theta, hessian = (
        fitted.objective.data,
        fitted.solution.theta,
        fitted.solution.point.hessian,
    )
    assert hessian is not None
    passes, totals = math.ceil(most_clusters * len(theta) / _SUMS_AT_ONCE), []
    in_common = correlation * sum(data.census.observations)
    for turn in range(passes):
        sums = data.blocks.sum(partial(_cluster_sums, data.basis, theta, clusters_of, turn, passes))
        totals.append(Sums(_totals(sums, bread, hessian[0, 0], in_common, data.census.observation)))
    return _Totals(*reduce(add, totals))


def _totals(
    sums: "_ByCluster", bread: Floats, total: float, in_common: float, unit: float
) -> _Totals:
    """Bell and McCaffrey's correction, for rows that share one random amount in each cluster.

    A fit draws a cluster's mean residual towards zero, so that part of the cluster's gradient is
    divided by the root of one less its leverage. The rest has only the cluster's share as leverage.
    `total` is the information of all the rows, and `in_common` the design effect, less one, that
    they would have as one cluster. `unit` is the weight of an observation.
    """
    gradients, first_rows = np.hsplit(sums.values, 2)
    residuals, information = gradients[:, :1], np.maximum(first_rows[:, :1], 1e-300)
    means, shares = first_rows / information, np.minimum(information / total, _MOST_LEVERAGE)
    pulls = means @ bread  # how theta moves with the cluster's residual
    leverages = (pulls * first_rows).sum(axis=1, keepdims=True).clip(0, _MOST_LEVERAGE)
    expected = information * (1 + in_common * shares)
    # A cluster that has a term to itself leaves no residual, so the usual one stands in for it.
    is_hidden = leverages == _MOST_LEVERAGE
    between = means * np.where(
        is_hidden, np.sqrt(expected * unit), residuals / np.sqrt(1 - leverages)
    )
    adjusted = between + (gradients - means * residuals) / np.sqrt(1 - shares)

    variances = pulls**2 * expected
    spread = np.square(variances).sum(axis=0)
    if len(shares) <= _FEW_CLUSTERS:  # through the fit, their residuals are correlated
        lengths = np.sqrt(information * (1 - leverages))
        correlations = np.minimum(np.square(pulls @ first_rows.T / lengths / lengths.T), 1)
        np.fill_diagonal(correlations, 0)
        spread += (variances * (correlations @ variances)).sum(axis=0)
    return _Totals(
        gradients.T @ gradients,
        adjusted.T @ adjusted,
        between.T @ between,
        (pulls**2 * information).sum(axis=0),
        variances.sum(axis=0),
        spread,
        (variances * is_hidden).sum(axis=0),
        float(np.square(shares).sum()),
        len(shares),
    )


@dataclass(frozen=True)
class _ByCluster:
    clusters: Hashes
    values: Floats
    """(clusters, 2 * terms): the gradient, and then the intercept's row of the Hessian."""

    def __add__(self, other: "_ByCluster") -> "_ByCluster":
        distinct, indexes = np.unique(np.append(self.clusters, other.clusters), return_inverse=True)
        adding = _adding(indexes, len(distinct), np.ones(len(indexes)))
        return _ByCluster(distinct, adding @ np.vstack([self.values, other.values]))


def _adding(indexes: Codes, clusters: int, values: Floats) -> sparse.csc_array:
    """The matrix that adds up rows by cluster, each times its value."""
    return sparse.csc_array((values, indexes, np.arange(len(values) + 1)), (clusters, len(values)))


def _cluster_sums(
    basis: Matrix,
    theta: Floats,
    clusters_of: Callable[[Response], Hashes],
    turn: int,
    passes: int,
    block: Block,
) -> _ByCluster:
    response, dense = block.response, len(block.numbers)
    _, residuals, variances = pointwise(block.log_odds(basis @ theta) * response.signs)
    clusters = clusters_of(response)
    rows = np.flatnonzero((uniform(clusters) * passes).astype(np.intp) == turn)
    distinct, indexes = np.unique(clusters[rows], return_inverse=True)
    numbers = block.numbers.T[rows]
    others = block.after_numbers()[rows] if basis.shape[0] > dense else None
    halves = []
    for values in (residuals * response.signs, variances):
        adding = _adding(indexes, len(distinct), weighted(values, response.weights)[rows])
        halves.append(adding @ numbers @ basis[:dense])
        if others is not None:
            rest: Matrix = adding @ others @ basis[dense:]
            halves[-1] += rest if isinstance(rest, np.ndarray) else rest.toarray()
    return _ByCluster(distinct, np.hstack(halves))
