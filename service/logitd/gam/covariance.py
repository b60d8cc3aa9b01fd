"""How sure a fit is: the sandwich covariance, a penalty's bias, and the profile likelihood.

Dependent rows are clustered by their group, by their period, or both ways at once. Each such error
has degrees of freedom, by Satterthwaite's approximation, so that few clusters widen an interval.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from logitd.arrays import Z_95, Codes, Floats, Mask, weighted
from logitd.gam.algebra import Factored, not_converged
from logitd.gam.blocks import Block, Hashes, Matrix, Response, Sums, pointwise
from logitd.gam.linear import Fit
from logitd.gam.solvers import newton

_SUMS_AT_ONCE = 15_000_000
_MOST_LEVERAGE = 0.99
_FEW_CLUSTERS = 500
_NO_FREEDOM = 0.01
PERIODS = 10
"""A series is clustered in so many periods. Few long ones miss little of what neighbours share,
and Student's t allows for their number (Bester, Conley and Hansen, 2011)."""
_FEWEST_PERIODS = 5
"""A few distinct times cannot show how periods vary, so a figure is then for those very times."""
_LARGER_VARIANCE, _ERRORS_LARGER = 2, 2
"""For a curve's prior, and for a chosen strength's: about the least that `make verify` allows."""
_PRIME = 1_000_003  # the hash of a whole number has no low bits to deal it into a pass by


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

    def usable(self) -> "Clusters":
        return self if self.times is None or has_periods(self.times) else Clusters(self.groups)

    def of_rows(self, rows: Codes | Mask | slice) -> "Clusters":
        return Clusters(*(None if column is None else column[rows] for column in self))  # type: ignore[arg-type]

    @staticmethod
    def join(pieces: Sequence["Clusters"]) -> "Clusters":
        columns = zip(*pieces, strict=True)
        return Clusters(*(None if c[0] is None else np.concatenate(c) for c in columns))


def mean_error(influences: Floats, observations: Floats, clusters: Clusters) -> Error | None:
    """Of a figure that each row moves by its influence. None for one observation, or one cluster.

    A row stands for so many `observations`. By groups and periods at once, the error is Cameron,
    Gelbach and Miller's: the two variances, less that of their intersections. The clusters must be
    `usable()`.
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


def has_periods(times: Floats) -> bool:
    return len({*_borders(times).tolist(), times.max()}) >= _FEWEST_PERIODS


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


class Clustering(NamedTuple):
    """One way to put rows into clusters."""

    clusters_of: Callable[[Response], Hashes]
    most_clusters: float
    correlation: float
    """Between the residuals of two rows of a cluster."""

    @staticmethod
    def by_group(most_groups: float, correlation: float) -> "Clustering":
        return Clustering(_groups, most_groups, correlation)

    @staticmethod
    def by_period(times: Floats, correlation: float) -> "Clustering":
        """The periods share out these times evenly."""
        return Clustering(partial(_periods, _borders(times)), PERIODS, correlation)


def sandwich(fit: Fit, bread: Floats, clusterings: Sequence[Clustering]) -> Sandwich | None:
    """`bread` is the inverse Hessian. None if there are no two clusters.

    Any clustering after the first adds only what its clusters' means vary by.
    """
    ways = [_add_up(fit, bread, *clustering) for clustering in clusterings]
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


class _ClusterTotals(NamedTuple):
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
    fit: Fit,
    bread: Floats,
    clusters_of: Callable[[Response], Hashes],
    most_clusters: float,
    correlation: float,
) -> _ClusterTotals:
    """Each pass over the rows takes as many clusters as there is room for."""
    X, beta, hessian = fit.objective.X, fit.beta, fit.solution.point.hessian
    assert hessian is not None
    passes, totals = math.ceil(most_clusters * len(beta) / _SUMS_AT_ONCE), []
    in_common = correlation * sum(X.totals.observations)
    for turn in range(passes):
        sums = X.blocks.sum(partial(_cluster_sums, X.basis, beta, clusters_of, turn, passes))
        totals.append(Sums(_totals(fit, sums, bread, hessian[0, 0], in_common)))
    return _ClusterTotals(*reduce(add, totals))


def _totals(
    fit: Fit, sums: "_ByCluster", bread: Floats, total: float, in_common: float
) -> _ClusterTotals:
    """Bell and McCaffrey's correction, for rows that share one random amount in each cluster.

    A fit draws a cluster's mean residual towards zero, so that part of the cluster's gradient is
    divided by the root of one less its leverage. The rest has only the cluster's share as leverage.
    `total` is the information of all the rows, and `in_common` the design effect, less one, that
    they would have as one cluster.
    """
    gradients, first_rows = np.hsplit(sums.values, 2)
    residuals, information = gradients[:, :1], np.maximum(first_rows[:, :1], 1e-300)
    means, shares = first_rows / information, np.minimum(information / total, _MOST_LEVERAGE)
    pulls = means @ bread  # how beta moves with the cluster's residual
    leverages = (pulls * first_rows).sum(axis=1, keepdims=True).clip(0, _MOST_LEVERAGE)
    expected = information * (1 + in_common * shares)
    # A cluster that has a term to itself leaves no residual, so the usual one stands in for it.
    is_hidden = leverages == _MOST_LEVERAGE
    usual = np.sqrt(expected * fit.objective.X.totals.observation)
    # Smoothness was chosen on the same residuals, so there the correction is the jackknife's.
    restored = residuals / (1 - leverages) ** (1 if fit.is_smooth else 0.5)
    between = means * np.where(is_hidden, usual, restored)
    adjusted = between + (gradients - means * residuals) / np.sqrt(1 - shares)

    variances = pulls**2 * expected
    spread = np.square(variances).sum(axis=0)
    if len(shares) <= _FEW_CLUSTERS:  # through the fit, their residuals are correlated
        lengths = np.sqrt(information * (1 - leverages))
        correlations = np.minimum(np.square(pulls @ first_rows.T / lengths / lengths.T), 1)
        np.fill_diagonal(correlations, 0)
        spread += (variances * (correlations @ variances)).sum(axis=0)
    return _ClusterTotals(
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
    beta: Floats,
    clusters_of: Callable[[Response], Hashes],
    turn: int,
    passes: int,
    block: Block,
) -> _ByCluster:
    response, dense = block.response, len(block.numbers)
    _, residuals, variances = pointwise(block.log_odds(basis @ beta) * response.signs)
    clusters = clusters_of(response)
    rows = np.flatnonzero(clusters % _PRIME % passes == turn)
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


def likelihood_ratio(fit: Fit, terms: slice, covariance: Floats) -> float:
    """Twice the objective's rise when these terms are held at zero."""
    best = fit.solution.point
    held = np.eye(len(best.beta))[terms]
    start = best.beta - covariance[:, terms] @ Factored(covariance[terms, terms]).solve(
        best.beta[terms]
    )
    point = newton(replace(fit.objective, held=held), start, hessians="as_needed").point
    return 2 * max(point.value - best.value, 0)


class ProfileLikelihood:
    """The best objective that can be had with one coefficient held at a given value."""

    def __init__(self, fit: Fit, combination: Floats, covariance: Floats) -> None:
        self.objective = replace(fit.objective, held=combination[None])
        self.combination = combination
        self.best = fit.solution.point
        self.estimate = float(combination @ self.best.beta)
        self.variance = float(combination @ covariance @ combination)
        self.direction = covariance @ combination / self.variance

    def at(self, value: float, near: Floats | None = None) -> tuple[float, float, Floats]:
        """The root of twice the objective's rise, that root's slope, and the best beta there."""
        start = self.best.beta if near is None else near
        start = start + self.direction * (value - self.combination @ start)
        point = newton(self.objective, start, hessians="as_needed").point
        root = math.sqrt(2 * max(point.value - self.best.value, 1e-300))
        return root, float(point.gradient @ self.direction) / root, point.beta

    def limit(self, side: int) -> float:
        """Where the root reaches 1.96: Newton's method, kept inside a bracket."""
        inside, outside, near = 0.0, math.inf, None
        distance = math.sqrt(self.variance)
        for _ in range(60):
            root, slope, near = self.at(self.estimate + side * distance, near)
            inside, outside = (distance, outside) if root < Z_95 else (inside, distance)
            guess = distance + (Z_95 - root) / max(side * slope, 1e-300)
            if abs(root - Z_95) < 1e-4:
                return self.estimate + side * guess
            if outside - inside < 1e-7 * inside:
                return self.estimate + side * distance
            ceiling = min(outside, 3 * distance)
            distance = guess if inside < guess < ceiling else (inside + ceiling) / 2
        raise not_converged()


def penalty_bias(fit: Fit, dispersions: Floats) -> Floats | float:
    """What a ridge's bias adds to the meat of a sandwich: S times the prior's variance times S.

    With the information as the rest of the meat, that gives the Bayesian covariance. A prior's
    variance that was estimated is taken somewhat larger, or an effect that was shrunk too far would
    seem to be known too well. `dispersions` are each term's weight of one independent observation.
    """
    ridge, hessian = fit.objective.ridge, fit.solution.point.hessian
    if ridge is None or hessian is None:
        return 0
    if fit.dispersions is not None:
        smooth: Floats = ridge * fit.dispersions * _LARGER_VARIANCE
        return smooth
    bias: Floats = ridge * np.sqrt(np.outer(dispersions, dispersions))
    if fit.is_chosen:  # from q terms of sampling variance v, the error is at least v * sqrt(2 / q)
        sampling = dispersions / np.maximum((hessian - ridge).diagonal(), dispersions)
        errors = sampling * math.sqrt(2 / max(len(hessian) - 1, 1))
        bias += (ridge * errors * _ERRORS_LARGER) @ ridge
    return bias


def effective_parameters(fit: Fit) -> float:
    """A term that a lasso holds at zero counts for none, and one under a ridge for under one."""
    objective, point = fit.objective, fit.solution.end
    active = (point.beta != 0) | (objective.lasso is None)
    if objective.ridge is None:
        return float(active.sum())
    if point.hessian is not None:
        return float(active.sum() - np.vdot(objective.covariance(point), objective.ridge))
    information = objective.X.hessian_borders(point.beta)[1]  # as if terms were independent
    return float(
        active @ (information / np.maximum(information + objective.ridge.diagonal(), 1e-300))
    )
