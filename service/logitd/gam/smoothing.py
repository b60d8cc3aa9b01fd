"""Penalised regression splines: a fit in which each smooth has smoothing parameters of its own.

The columns of a smooth come in a few families, such as its slow and its fast basis functions. A
family's coefficients have a normal prior, whose variance is a variance component, and is chosen by
marginal likelihood. With V the posterior covariance, MacKay's update (Fellner and Schall's, for a
diagonal penalty) is

    variance = sum(beta^2) / sum(1 - V_ii / variance)

It needs no refits and no seed. Each variance also borrows a little from the others of its family,
which steadies it where rows are few.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from logitd.arrays import Codes, Floats, Mask, weighted
from logitd.gam.algebra import Curvature, Factored
from logitd.gam.blocks import Block, Response, pointwise, spans
from logitd.gam.linear import Fit
from logitd.gam.matrix import SINGLE_ROUNDING, DesignMatrix, Totals
from logitd.gam.objective import Objective, Penalty
from logitd.gam.shards import OneShard
from logitd.gam.solvers import Solution, line_search, newton

Singles = NDArray[np.float32]

_FIRST_VARIANCE, _LARGEST_VARIANCE = 0.05, 100.0
"""Of a coefficient whose column has variance 1: a slight effect to start from, and a vast one."""
_MOST_STEPS = 10
_HESSIAN_ROWS, _HESSIAN_ROWS_PER_TERM = 2000, 5
_LEAST_FREEDOM = 0.05
"""Basis functions with under about so many effective degrees of freedom are pruned."""
_LEAST_CHI_SQUARED = 8
"""A smooth that is optional is dropped below this, about the 5% point for three terms."""
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Smooth:
    """The columns of X that one effect has, with their prior, and how far their fit has come."""

    key: int
    """By which the caller knows it."""
    matrix: Singles
    """(rows, columns)"""
    families: NDArray[np.str_]
    """Each column's. Those of one family share a variance."""
    design_effects: Floats
    """For each column, how many times as much its prior counts, as rows are dependent."""
    largest_variance: float
    is_basis: bool
    """Whether columns can be pruned. Those of levels, or a slope, cannot."""
    is_optional: bool
    columns: Codes
    """Which of the columns that it began with are left."""
    beta: Floats
    variances: Floats

    @staticmethod
    def of(
        key: int,
        matrix: Singles,
        families: Sequence[str],
        design_effects: Floats,
        largest_variance: float,
        is_basis: bool,
        is_optional: bool,
    ) -> "Smooth":
        """With all its columns, and not yet fitted."""
        count, largest = len(families), min(largest_variance, _LARGEST_VARIANCE)
        start = np.arange(count), np.zeros(count), np.full(count, _FIRST_VARIANCE)
        names = np.array(families, np.str_)
        return Smooth(key, matrix, names, design_effects, largest, is_basis, is_optional, *start)

    def keep(self, kept: Mask) -> "Smooth":
        if kept.all():
            return self
        return replace(
            self,
            matrix=self.matrix[:, kept],
            families=self.families[kept],
            design_effects=self.design_effects[kept],
            columns=self.columns[kept],
            beta=self.beta[kept],
            variances=self.variances[kept],
        )


@dataclass(frozen=True)
class AdditiveModel:
    """Some smooths on a sample of rows, while their variances are being chosen."""

    smooths: list[Smooth]
    intercept: float
    response: Response
    totals: Totals
    hessian: Floats | None = None
    """An estimate of the penalised Hessian, once a step has been taken."""

    @property
    def beta(self) -> Floats:
        return np.concatenate([[self.intercept], *(smooth.beta for smooth in self.smooths)])

    @property
    def variances(self) -> Floats:
        return np.concatenate([[np.inf], *(smooth.variances for smooth in self.smooths)])

    @cached_property
    def dispersions(self) -> Floats:
        """For each term, the weight of one independent observation."""
        effects: Floats = np.concatenate(
            [[1.0], *(smooth.design_effects for smooth in self.smooths)]
        )
        return effects * self.totals.observation

    @cached_property
    def _matrix(self) -> Singles:
        ones = np.ones((len(self.response), 1), np.float32)
        return np.hstack([ones, *(smooth.matrix for smooth in self.smooths)])

    def _design_matrix(self, response: Response) -> DesignMatrix:
        rows, width = self._matrix.shape
        blocks = OneShard(Block(self._matrix.T, np.zeros((0, rows), np.int32), (), response))
        identity = sparse.eye_array(width, format="csr")
        return DesignMatrix(blocks, identity, (), rows, self.totals, rounding=SINGLE_ROUNDING)

    def log_odds(self) -> Floats:
        total = np.asarray(self.response.offset, np.float64) + self.intercept
        for smooth in self.smooths:
            total += smooth.matrix @ smooth.beta.astype(np.float32)
        return total

    def improved(self) -> "AdditiveModel":
        """Newton's steps, before each of which the variances are updated, until little changes."""
        beta, variances = self.beta, self.variances
        X, prior = self._design_matrix(self.response), _Prior(self.smooths)
        loss, gradient, _ = X.sweep(beta, with_hessian=False)
        for _ in range(_MOST_STEPS):
            hessian = self._estimate_hessian(beta)
            posterior = Factored(hessian + np.diag(self.dispersions / variances))
            mode = posterior.solve(hessian @ beta - gradient)
            variances = prior.updated(
                variances, mode, posterior.inverse_diagonal() * self.dispersions
            )

            objective = Objective(X, ridge := np.diag(self.dispersions / variances))
            point = objective.penalised(beta, loss, gradient, None)
            step, decrement = objective.step(point, Curvature(hessian := hessian + ridge))
            point = line_search(objective, point, step, decrement, with_hessian=False)
            beta, loss, gradient = point.beta, point.loss, point.gradient - ridge @ point.beta
            if decrement / self.totals.observation < 2 + len(beta) / 25:
                break
        return self._pruned(beta, variances, hessian)

    def fit(self, rising: Floats | None) -> Fit:
        """Go on to the minimum under the variances that were chosen, and within any bounds."""
        X = self._design_matrix(self.response)
        objective = Objective(X, np.diag(self.dispersions / self.variances), rising=rising)
        tolerance = _TOLERANCE * X.weight_in_use() / X.weight
        solution = newton(objective, self.beta, self.hessian, tolerance, hessians="never")
        return Fit(objective, solution, Penalty("l2"), dispersions=self.dispersions)

    def with_hessian(self, fit: Fit, response: Response) -> Fit:
        """The fit with its exact Hessian, under the weights by which the rows stand for a table."""
        objective = replace(fit.objective, X=self._design_matrix(response))
        point = objective.at(fit.beta, with_hessian=True)
        return replace(fit, objective=objective, solution=Solution.at(point, fit.solution.trace))

    def _estimate_hessian(self, beta: Floats) -> Floats:
        """From some of the rows, each drawn in proportion to a rough measure of its leverage.

        A row on the wrong side has a large gradient and next to no curvature, so Newton's step
        overshoots. It gets the curvature of Jaakkola and Jordan's bound on its loss instead.
        """
        matrix, response = self._matrix, self.response
        margins = (matrix @ beta.astype(np.float32) + np.asarray(response.offset)) * response.signs
        wrong = np.minimum(margins, -1e-6)
        bound = np.tanh(wrong / 2) / (2 * wrong)
        curvature = np.where(margins < 0, bound, pointwise(margins).variance)
        curvature = weighted(curvature, response.weights) / self.totals.observation + 1e-12
        wanted = max(_HESSIAN_ROWS_PER_TERM * len(beta), _HESSIAN_ROWS)
        if len(response) > 1.5 * wanted:
            leverages = curvature * self._lengths
            chances = np.minimum(leverages * (wanted / leverages.sum()), 1)
            rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
            matrix, curvature = matrix[rows], curvature[rows] / chances[rows]
        scaled = matrix * np.sqrt(curvature, dtype=np.float32)[:, None]
        hessian: Floats = (scaled.T @ scaled).astype(np.float64) * self.totals.observation
        return hessian

    @cached_property
    def _lengths(self) -> Singles:
        """Each row's squared length, where a term is measured by how well it will be known."""
        matrix, some = self._matrix, self._matrix[:_HESSIAN_ROWS]
        information = np.mean(some * some, axis=0) * min(self.totals.observations) / 2
        scales = (1 / (information + 1 / self.variances)).astype(np.float32)
        pieces = np.array_split(matrix, max(matrix.size // 2**18, 1))  # that stay in the cache
        return np.concatenate([(piece * piece) @ scales for piece in pieces])

    def _pruned(self, beta: Floats, variances: Floats, hessian: Floats) -> "AdditiveModel":
        sizes = [len(smooth.beta) for smooth in self.smooths]
        informed = hessian.diagonal() * variances / self.dispersions - 1
        smooths, kept = [], np.ones(len(beta), np.bool_)
        for smooth, span in zip(self.smooths, spans(1, sizes), strict=True):
            statistic = (
                beta[span] @ hessian[span, span] @ beta[span] / self.dispersions[span.stop - 1]
            )
            if smooth.is_optional and statistic < _LEAST_CHI_SQUARED:
                kept[span] = False
                continue
            if smooth.is_basis:
                kept[span] = informed[span] >= min(_LEAST_FREEDOM, informed[span].max())
            fitted = replace(smooth, beta=beta[span], variances=variances[span])
            smooths.append(fitted.keep(kept[span]))
        hessian = hessian[np.ix_(kept, kept)]
        return replace(self, smooths=smooths, intercept=float(beta[0]), hessian=hessian)


def refit(fit: Fit, X: DesignMatrix, start: Floats | None = None) -> Fit:
    """A sample's smooths, with their penalties, fitted on more rows.

    Only gradients are summed over those. The sample's Hessian stands in for theirs.
    """
    ridge, sampled = fit.objective.ridge, fit.solution.point.hessian
    assert ridge is not None
    assert sampled is not None
    hessian = (sampled - ridge) * (X.weight_in_use() / fit.objective.X.weight_in_use()) + ridge
    objective, start = replace(fit.objective, X=X), fit.beta if start is None else start
    solution = newton(objective, start, hessian, _TOLERANCE, hessians="never")
    solution = solution._replace(point=solution.point._replace(hessian=hessian))
    return replace(fit, objective=objective, solution=solution)


class _Prior:
    """Which terms share a variance, and which variances borrow from each other."""

    def __init__(self, smooths: Sequence[Smooth]) -> None:
        labels = [(at, family) for at, smooth in enumerate(smooths) for family in smooth.families]
        groups = {label: index for index, label in enumerate(dict.fromkeys(labels))}
        self._groups = np.array([groups[label] for label in labels], np.intp)
        self._families = np.unique([family for _, family in groups], return_inverse=True)[1]
        self._ceilings = np.array([smooths[at].largest_variance for at, _ in groups])

    def updated(self, variances: Floats, mode: Floats, posterior_variances: Floats) -> Floats:
        """Each array begins with the intercept, which has no prior."""
        squares = np.bincount(self._groups, mode[1:] ** 2)
        determined = np.maximum(1 - posterior_variances[1:] / variances[1:], 1e-9)
        freedom = np.bincount(self._groups, determined)
        # A family leans a little on the first variance, and each member on its family.
        usual = np.bincount(self._families, squares) + 0.1 * _FIRST_VARIANCE
        usual /= np.bincount(self._families, freedom) + 0.1
        updated = (squares + usual[self._families]) / (freedom + 1)
        return np.append(np.inf, np.clip(updated, 1e-7, self._ceilings)[self._groups])
