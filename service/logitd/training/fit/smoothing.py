"""A fit in which each family of each effect's terms has a ridge strength of its own.

A family's coefficients have a normal prior, whose variance is chosen by marginal likelihood. With
V the posterior covariance, MacKay's update (Fellner and Schall's, for a diagonal penalty) is

    variance = sum(theta^2) / sum(1 - V_ii / variance)

It needs no refits and no seed. Each variance also borrows a little from the others of its family,
which steadies it where rows are few.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, compress
from typing import Any

import numpy as np
from scipy import sparse

from logitd.model.arrays import Columns
from logitd.model.effects import Scope
from logitd.model.expression import Floats
from logitd.training.fit.algebra import Curvature, Factored
from logitd.training.fit.dataset import SINGLE_ROUNDING, Dataset
from logitd.training.fit.design import Planned, expand
from logitd.training.fit.encoding import corner_matrix
from logitd.training.fit.kernel import Block
from logitd.training.fit.objective import Objective
from logitd.training.fit.solvers import line_search
from logitd.training.rows import Census, Response
from logitd.training.shards.local import LocalShards

TUNE: Any = dict(  # noqa: C408
    borrow=0.5, updates=2, first=0.05
)
_LARGEST_VARIANCE = 100.0


@dataclass(frozen=True)
class Component:
    """An effect with its columns for some rows, and how far its fit has come."""

    planned: Planned
    matrix: Any
    """(rows, terms), in single precision."""
    families: list[str]
    theta: Floats
    variances: Floats
    evidence: float = 0
    """The log Bayes factor for the effect, given all the others."""

    @staticmethod
    def of(planned: Planned, scope: Scope, columns: Columns, variance: float) -> "Component":
        effect, terms = planned
        cells, places, entries, names, *_ = expand(terms, every_level=True)
        basis = np.zeros((int(np.prod(effect.shape(scope))), len(names)))
        basis[cells, places] = entries
        corners = effect.corners(scope, columns)
        if len(basis) == 1:  # the factor may be too small or too large for single precision
            matrix = np.outer(corners[0].shares, basis).astype(np.float32)  # type: ignore[arg-type]
        elif effect.factor(scope):
            matrix = (corner_matrix(corners, len(basis), np.float64) @ basis).astype(np.float32)
        else:
            matrix = corner_matrix(corners, len(basis), np.float32) @ basis.astype(np.float32)
        families = list(terms.families) or ["line" if len(names) == 1 else effect.kind] * len(names)
        return Component(
            planned, matrix, families, np.zeros(len(names)), np.full(len(names), variance)
        )


@dataclass(frozen=True)
class Smoothed:
    components: list[Component]
    intercept: float
    response: Response
    census: Census
    dispersion: float
    """The weight of one independent observation."""
    hessian: Floats | None = None
    """The penalised Hessian near theta, once a step has been taken."""

    @property
    def theta(self) -> Floats:
        return np.concatenate([[self.intercept], *(own.theta for own in self.components)])

    @property
    def ridge(self) -> Floats:
        variances = np.concatenate([[np.inf], *(own.variances for own in self.components)])
        return np.diag(self.dispersion / variances)

    def dataset(self) -> Dataset:
        rows = len(self.response)
        matrix = np.hstack([np.ones((rows, 1), np.float32), *(c.matrix for c in self.components)])
        identity = sparse.eye_array(matrix.shape[1], format="csr")
        block = Block(matrix.T, np.zeros((0, rows), np.int32), (), self.response)
        return Dataset(
            LocalShards([block]), identity, (), rows, self.census, rounding=SINGLE_ROUNDING
        )

    def log_odds(self) -> Floats:
        parts = (own.matrix @ own.theta.astype(np.float32) for own in self.components)
        offset = (
            np.zeros(len(self.response)) if self.response.offset is None else self.response.offset
        )
        return sum(parts, offset + self.intercept)

    def improved(self, steps: int) -> "Smoothed":
        """After so many Newton steps, before each of which the variances are updated."""
        data, theta = self.dataset(), self.theta
        variances = np.concatenate([own.variances for own in self.components])
        prior = _Prior(self.components)
        for _ in range(steps):
            loss, gradient, hessian = data.sweep(theta, with_hessian=True)
            assert hessian is not None
            information = hessian / self.dispersion
            pulled = information @ theta - gradient / self.dispersion
            for _ in range(TUNE["updates"]):
                posterior = Factored(information + np.diag(np.append(0, 1 / variances)))
                mode, spread = posterior.solve(pulled), posterior.inverse_diagonal()
                variances = prior.updated(variances, mode[1:], spread[1:])
            ridge = np.diag(np.append(0, self.dispersion / variances))
            objective = Objective(data, ridge)
            point = objective.penalised(theta, loss, gradient, hessian)
            step, decrement = objective.step(point, Curvature(hessian := hessian + ridge))
            theta = line_search(objective, point, step, decrement, with_hessian=False).theta
        assert hessian is not None
        covariance = Factored(hessian).inverse() * self.dispersion
        return replace(self._at(theta, variances, covariance), hessian=hessian)

    def keep(self, kept: list[bool]) -> "Smoothed":
        assert self.hessian is not None
        places = np.repeat([True, *kept], [1, *(len(own.theta) for own in self.components)])
        components = list(compress(self.components, kept))
        return replace(self, components=components, hessian=self.hessian[np.ix_(places, places)])

    def _at(self, theta: Floats, variances: Floats, covariance: Floats) -> "Smoothed":
        ends = list(accumulate((len(own.theta) for own in self.components), initial=1))
        components = []
        for own, start, end in zip(self.components, ends, ends[1:], strict=False):
            mode, prior = theta[start:end], variances[start - 1 : end - 1]
            if not len(mode):
                components.append(own)
                continue
            # The Savage-Dickey ratio: the prior's density at zero against the posterior's.
            posterior = Factored(covariance[start:end, start:end])
            evidence = (mode @ posterior.solve(mode) + np.log(posterior.pivots / prior).sum()) / 2
            components.append(replace(own, theta=mode, variances=prior, evidence=float(evidence)))
        return replace(self, components=components, intercept=float(theta[0]))


class _Prior:
    """Which terms share a variance, and which variances borrow from each other."""

    def __init__(self, components: Sequence[Component]) -> None:
        labels = [(at, family) for at, own in enumerate(components) for family in own.families]
        groups = {label: place for place, label in enumerate(dict.fromkeys(labels))}
        self._groups = np.array([groups[label] for label in labels])
        self._families = np.unique([family for _, family in groups], return_inverse=True)[1]
        ceilings = [min(own.planned.terms.prior_variance, _LARGEST_VARIANCE) for own in components]
        self._ceilings = np.array([ceilings[at] for at, _ in groups])

    def updated(self, variances: Floats, mode: Floats, posterior_variances: Floats) -> Floats:
        squares = np.bincount(self._groups, mode**2)
        freedom = np.bincount(self._groups, np.maximum(1 - posterior_variances / variances, 1e-9))
        # A family starts from one degree of freedom at the first variance.
        usual = (np.bincount(self._families, squares) + TUNE["seed"] * TUNE["first"]) / (
            np.bincount(self._families, freedom) + TUNE["seed"]
        )
        borrowed = TUNE["borrow"]
        updated = (squares + borrowed * usual[self._families]) / (freedom + borrowed)
        by_term: Floats = np.clip(updated, 1e-7, self._ceilings)[self._groups]
        return by_term


TUNE["seed"] = 0.1
