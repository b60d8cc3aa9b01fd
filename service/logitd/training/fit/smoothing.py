"""A fit in which each family of each effect's terms has a ridge strength of its own.

A family's coefficients have a normal prior, whose variance is chosen by marginal likelihood. With
V the posterior covariance, MacKay's update (Fellner and Schall's, for a diagonal penalty) is

    variance = sum(theta^2) / sum(1 - V_ii / variance)

It needs no refits and no seed. Each variance also borrows a little from the others of its family,
which steadies it where rows are few.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from logitd.model.arrays import Columns, Mask, weighted
from logitd.model.effects.pair import Pair
from logitd.model.expression import Floats
from logitd.training.fit.algebra import Curvature, Factored
from logitd.training.fit.dataset import SINGLE_ROUNDING, Dataset
from logitd.training.fit.design import Planned, expand
from logitd.training.fit.encoding import corner_matrix
from logitd.training.fit.kernel import Block, pointwise, spans
from logitd.training.fit.objective import Objective
from logitd.training.fit.search_space import SearchSpace
from logitd.training.fit.solvers import line_search
from logitd.training.rows import Census, Response
from logitd.training.shards.local import LocalShards

Singles = NDArray[np.float32]

_FIRST_VARIANCE, _LARGEST_VARIANCE = 0.05, 100.0
_MOST_STEPS = 10
_FEW_LEVELS = 10
_HESSIAN_ROWS, _HESSIAN_ROWS_PER_TERM = 2000, 5
_IDLE = 0.05
"""A term is dropped if the rows tell less than this about it, against what its prior does."""
_FAINT = 8
"""A pair is dropped if its chi-squared statistic is below this."""


@dataclass(frozen=True)
class Component:
    """An effect with its columns for some rows, and how far its fit has come."""

    planned: Planned
    matrix: Singles
    """(rows, terms)"""
    theta: Floats
    variances: Floats
    design_effect: float

    @staticmethod
    def of(planned: Planned, space: SearchSpace, columns: Columns) -> "Component":
        (effect, terms), scope = planned, space.scope
        cells, places, entries, names, *_ = expand(terms, every_level=True)
        basis = np.zeros((int(np.prod(effect.shape(scope))), len(names)))
        basis[cells, places] = entries
        # A factor may be too small or too large for single precision, until it is scaled.
        precision = np.float64 if effect.factor(scope) else np.float32
        shares = corner_matrix(effect.corners(scope, columns), len(basis), precision)
        matrix = (shares @ basis.astype(precision)).astype(np.float32, copy=False)
        theta, variances = np.zeros(len(names)), np.full(len(names), _FIRST_VARIANCE)
        return Component(
            planned, matrix, theta, variances, space.dependence.design_effect(effect.inputs)
        )

    @property
    def families(self) -> Sequence[str]:
        family = "line" if len(self.theta) == 1 else self.planned.effect.kind
        return self.planned.terms.families or [family] * len(self.theta)

    @property
    def design_effects(self) -> Floats:
        """Dependent rows tell less, so the prior counts for more, lest groups be learned by heart.

        A slope or a few levels cannot do that, and to shrink them further would only bias them.
        """
        is_flexible = bool(self.planned.terms.families) or len(self.theta) > _FEW_LEVELS
        return np.where([is_flexible and x != "line" for x in self.families], self.design_effect, 1)

    def keep(self, kept: Mask) -> "Component":
        if kept.all():
            return self
        arrays = self.matrix[:, kept], self.theta[kept], self.variances[kept]
        return Component(self.planned.keep(kept), *arrays, self.design_effect)


@dataclass(frozen=True)
class Smoothed:
    components: list[Component]
    intercept: float
    response: Response
    census: Census
    hessian: Floats | None = None
    """An estimate of the penalised Hessian, once a step has been taken."""

    @property
    def theta(self) -> Floats:
        return np.concatenate([[self.intercept], *(own.theta for own in self.components)])

    @property
    def variances(self) -> Floats:
        return np.concatenate([[np.inf], *(own.variances for own in self.components)])

    @cached_property
    def dispersions(self) -> Floats:
        """For each term, the weight of one independent observation."""
        effects: Floats = np.concatenate([[1.0], *(own.design_effects for own in self.components)])
        return effects * self.census.observation

    @cached_property
    def _matrix(self) -> Singles:
        ones = np.ones((len(self.response), 1), np.float32)
        return np.hstack([ones, *(own.matrix for own in self.components)])

    def dataset(self, response: Response) -> Dataset:
        rows, width = self._matrix.shape
        blocks = LocalShards([Block(self._matrix.T, np.zeros((0, rows), np.int32), (), response)])
        identity = sparse.eye_array(width, format="csr")
        return Dataset(blocks, identity, (), rows, self.census, rounding=SINGLE_ROUNDING)

    def log_odds(self) -> Floats:
        total = np.asarray(self.response.offset, np.float64) + self.intercept
        for own in self.components:
            total += own.matrix @ own.theta.astype(np.float32)
        return total

    def improved(self) -> "Smoothed":
        """Newton's steps, before each of which the variances are updated, until little changes."""
        theta, variances = self.theta, self.variances
        data, prior = self.dataset(self.response), _Prior(self.components)
        loss, gradient, _ = data.sweep(theta, with_hessian=False)
        for _ in range(_MOST_STEPS):
            hessian = self._estimate_hessian(theta)
            posterior = Factored(hessian + np.diag(self.dispersions / variances))
            mode = posterior.solve(hessian @ theta - gradient)
            variances = prior.updated(
                variances, mode, posterior.inverse_diagonal() * self.dispersions
            )

            objective = Objective(data, ridge := np.diag(self.dispersions / variances))
            point = objective.penalised(theta, loss, gradient, None)
            step, decrement = objective.step(point, Curvature(hessian := hessian + ridge))
            point = line_search(objective, point, step, decrement, with_hessian=False)
            theta, loss, gradient = point.theta, point.loss, point.gradient - ridge @ point.theta
            if decrement / self.census.observation < 2 + len(theta) / 25:
                break
        return self._without_idle_terms(theta, variances, hessian)

    def _estimate_hessian(self, theta: Floats) -> Floats:
        """From some of the rows, each drawn in proportion to a rough measure of its leverage.

        A row on the wrong side has a large gradient and next to no curvature, so Newton's step
        overshoots. It gets the curvature of Jaakkola and Jordan's bound on its loss instead.
        """
        matrix, response = self._matrix, self.response
        margins = (matrix @ theta.astype(np.float32) + np.asarray(response.offset)) * response.signs
        wrong = np.minimum(margins, -1e-6)
        bound = np.tanh(wrong / 2) / (2 * wrong)
        curvature = np.where(margins < 0, bound, pointwise(margins).variance)
        curvature = weighted(curvature, response.weights) / self.census.observation + 1e-12
        wanted = max(_HESSIAN_ROWS_PER_TERM * len(theta), _HESSIAN_ROWS)
        if len(response) > 1.5 * wanted:
            leverages = curvature * self._lengths
            chances = np.minimum(leverages * (wanted / leverages.sum()), 1)
            rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
            matrix, curvature = matrix[rows], curvature[rows] / chances[rows]
        scaled = matrix * np.sqrt(curvature, dtype=np.float32)[:, None]
        hessian: Floats = (scaled.T @ scaled).astype(np.float64) * self.census.observation
        return hessian

    @cached_property
    def _lengths(self) -> Singles:
        """Each row's squared length, where a term is measured by how well it will be known."""
        matrix, some = self._matrix, self._matrix[:_HESSIAN_ROWS]
        information = np.mean(some * some, axis=0) * min(self.census.observations) / 2
        scales = (1 / (information + 1 / self.variances)).astype(np.float32)
        pieces = np.array_split(matrix, max(matrix.size // 2**18, 1))  # that stay in the cache
        return np.concatenate([(piece * piece) @ scales for piece in pieces])

    def _without_idle_terms(self, theta: Floats, variances: Floats, hessian: Floats) -> "Smoothed":
        """Only curves and pairs lose terms, and only a pair can lose them all."""
        sizes = [len(own.theta) for own in self.components]
        informed = hessian.diagonal() * variances / self.dispersions - 1
        components, kept = [], np.ones(len(theta), np.bool_)
        for own, places in zip(self.components, spans(1, sizes), strict=True):
            statistic = (
                theta[places]
                @ hessian[places, places]
                @ theta[places]
                / self.dispersions[places.stop - 1]
            )
            if isinstance(own.planned.effect, Pair) and statistic < _FAINT:
                kept[places] = False
                continue
            if own.planned.terms.families:
                kept[places] = informed[places] >= min(_IDLE, informed[places].max())
            fitted = replace(own, theta=theta[places], variances=variances[places])
            components.append(fitted.keep(kept[places]))
        hessian = hessian[np.ix_(kept, kept)]
        return replace(self, components=components, intercept=float(theta[0]), hessian=hessian)


class _Prior:
    """Which terms share a variance, and which variances borrow from each other."""

    def __init__(self, components: Sequence[Component]) -> None:
        labels = [(at, family) for at, own in enumerate(components) for family in own.families]
        groups = {label: place for place, label in enumerate(dict.fromkeys(labels))}
        self._groups = np.array([groups[label] for label in labels], np.intp)
        self._families = np.unique([family for _, family in groups], return_inverse=True)[1]
        ceilings = [min(own.planned.terms.prior_variance, _LARGEST_VARIANCE) for own in components]
        self._ceilings = np.array([ceilings[at] for at, _ in groups])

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
