"""Penalised regression splines: a fit in which each smooth has smoothing parameters of its own.

The columns of a smooth come in a few families, such as its slow and its fast basis functions. A
family's coefficients have a normal prior, whose variance is a variance component, and is chosen by
marginal likelihood. With V the posterior covariance, MacKay's update (Fellner and Schall's, for a
diagonal penalty) is

    variance = sum(beta^2) / sum(1 - V_ii / variance)

It needs no refits and no seed. Each variance also borrows a little from the others of its family,
which steadies it where rows are few.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from logitd.arrays import Codes, Floats, Singles, weighted
from logitd.gam.algebra import inverse_root
from logitd.gam.blocks import Block, Response, Shards, halves, pointwise, spans
from logitd.gam.linear import Fit
from logitd.gam.matrix import SINGLE_ROUNDING, DesignMatrix, Totals
from logitd.gam.solvers import Objective, Penalty, Solution, line_search, newton

_FIRST_VARIANCE, _LARGEST_VARIANCE = 0.05, 100.0
"""Of a coefficient whose column has variance 1: a slight effect to start from, and a vast one."""
_MOST_STEPS = 10  # public tables take from two to six
_SETTLED, _SETTLED_PER_TERM = 10, 0.02
"""The variances stay once a step gains less deviance. To go on did no better on public tables."""
_HESSIAN_ROWS, _HESSIAN_ROWS_PER_TERM = 1000, 3
"""With about twice as many, none of 15 public tables' held-out losses moved by half a per cent."""
_STALE = 0.2
"""The Hessian is estimated anew once the log-odds have moved by so much, in root mean square."""
_CELLS_FOR_A_THREAD = 2**22
_USUAL_CURVATURE = 0.1  # p (1 - p), for p of about 0.1 or 0.9
_LEAST_FREEDOM = 0.05
"""Basis functions with under about so many effective degrees of freedom are pruned."""
_LEAST_CHI_SQUARED = 8
"""A smooth that is optional is dropped below this, about the 5% point for three terms."""
_TOLERANCE = 1e-5
"""Of the decrement for each unit of weight: a hundred times the rounding of single precision."""


@dataclass(frozen=True, eq=False)
class Smooth:
    """The columns of X that one effect has, and their prior. Fits on the same rows share it."""

    columns: Singles
    """(terms, rows)"""
    families: Sequence[str]
    """Each term's. Those of one family share a variance."""
    design_effects: Floats
    """For each term, how many times as much its prior counts, as rows are dependent."""
    largest_variance: float
    is_basis: bool
    """Whether terms can be pruned. Those of levels, or a slope, cannot."""
    is_optional: bool

    @cached_property
    def leverages(self) -> Singles:
        """Roughly what these terms add to the variance of each row's log-odds."""
        squares = np.square(self.columns)
        variances = 1 / (squares.sum(axis=1) * _USUAL_CURVATURE + 1 / _FIRST_VARIANCE)
        leverages: Singles = variances @ squares
        return leverages


@dataclass(frozen=True)
class AdditiveModel:
    """Some smooths on a sample of rows, while their variances are being chosen.

    A row that is held out has no weight. Each array over the terms begins with the intercept.
    """

    response: Response
    totals: Totals
    shards: Callable[[list[Block]], Shards[Block]]
    """Puts blocks of rows where they are summed over."""
    terms: Mapping[Smooth, Codes]
    """Of each smooth, those that have not been pruned."""
    beta: Floats
    variances: Floats = field(default_factory=lambda: np.array([np.inf]))
    hessian: Floats | None = None
    """An estimate of the penalised Hessian, once a step has been taken."""
    trace: Sequence[float] = ()
    """The objective before each step so far."""

    def plus(self, counts: Mapping[Smooth, int | None]) -> "AdditiveModel":
        """With the first so many terms of each of these smooths too, or for None all."""
        added = {smooth: np.arange(len(smooth.columns))[:count] for smooth, count in counts.items()}
        zeros = np.zeros(sum(map(len, added.values())))
        beta = np.append(self.beta, zeros)
        variances = np.append(self.variances, zeros + _FIRST_VARIANCE)
        return replace(
            self, terms={**self.terms, **added}, beta=beta, variances=variances, hessian=None
        )

    @property
    def spans(self) -> dict[Smooth, slice]:
        """Each smooth's terms in beta."""
        return dict(zip(self.terms, spans(1, [*map(len, self.terms.values())]), strict=True))

    @cached_property
    def dispersions(self) -> Floats:
        """For each term, the weight of one independent observation."""
        effects = [smooth.design_effects[terms] for smooth, terms in self.terms.items()]
        return np.concatenate([[1.0], *effects], dtype=np.float64) * self.totals.observation

    def log_odds(self, beta: Floats) -> Floats:
        """Of every row, held out or not."""
        total: Floats = np.asarray(self.response.offset, np.float64) + beta[0]
        for smooth, span in self.spans.items():
            coefficients = np.zeros(len(smooth.columns), np.float32)
            coefficients[self.terms[smooth]] = beta[span]
            total += coefficients @ smooth.columns
        return total

    def improved(self) -> "AdditiveModel":
        """Newton's steps, before each of which the variances are updated, until little changes."""
        beta, variances, block = self.beta, self.variances, self._block(self.response)
        X, prior, trace = self._design_matrix(block), _Prior(self.terms), [*self.trace]
        leverages = sum((x.leverages for x in self.terms), np.full(X.rows, 1 / X.rows, np.float32))
        loss, gradient, _ = X.sweep(beta, with_hessian=False)
        unit, moved = self.totals.observation, np.inf
        design_effects = self.dispersions / unit
        for _ in range(_MOST_STEPS):
            if moved > _STALE:
                hessian, moved = _estimate_hessian(block, beta, leverages, unit), 0.0
                root = inverse_root(hessian, design_effects / variances)
            mode = beta - _solve(root, gradient / unit + design_effects / variances * beta)
            posterior_variances = np.einsum("ij,ij->j", root, root) * design_effects
            variances = prior.updated(variances, mode, posterior_variances)

            root = inverse_root(hessian, design_effects / variances)
            objective = Objective(X, np.diag(ridge := self.dispersions / variances))
            point = objective.penalised(beta, loss, gradient, None)
            trace.append(point.value)
            step = -_solve(root, point.gradient / unit)
            decrement = -float(step @ point.gradient)
            point = line_search(objective, point, step, decrement, with_hessian=False)
            beta, loss, gradient = point.beta, point.loss, point.gradient - ridge * point.beta
            if decrement / unit < _SETTLED + _SETTLED_PER_TERM * len(beta):
                break
            moved += np.sqrt(decrement / unit / hessian[0, 0])
        penalised = np.multiply(hessian, unit, dtype=np.float64) + np.diag(ridge)
        return replace(self, beta=beta, variances=variances, trace=trace)._pruned(penalised)

    def converged(self, rising: Floats | None) -> "AdditiveModel":
        """At the minimum under the variances that were chosen, and within any bounds."""
        objective = replace(self._objective(self.response), rising=rising)
        tolerance = _TOLERANCE * objective.X.weight_in_use() / objective.X.weight
        solution = newton(objective, self.beta, self.hessian, tolerance, hessians="never")
        return replace(self, beta=solution.beta, trace=[*self.trace, *solution.trace])

    def as_fit(self, response: Response, rising: Floats | None) -> Fit:
        """With its exact Hessian, under the weights by which the rows stand for a table."""
        objective = replace(self._objective(response), rising=rising)
        solution = Solution.at(objective.at(self.beta, with_hessian=True), [*self.trace])
        return Fit(objective, solution, Penalty("l2"), dispersions=self.dispersions)

    def _objective(self, response: Response) -> Objective:
        X = self._design_matrix(self._block(response))
        return Objective(X, np.diag(self.dispersions / self.variances))

    def _block(self, response: Response) -> Block:
        """The terms' columns, one after another. They are large, and so are not kept."""
        columns = np.empty((len(self.beta), len(response)), np.float32)
        columns[0] = 1
        for smooth, span in self.spans.items():
            smooth.columns.take(self.terms[smooth], axis=0, out=columns[span], mode="clip")
        return Block(columns, np.zeros((0, len(response)), np.int32), (), response)

    def _design_matrix(self, block: Block) -> DesignMatrix:
        identity, rows = sparse.eye_array(len(self.beta), format="csr"), len(block.response)
        blocks = self.shards(
            list(map(block.rows, halves(rows, _CELLS_FOR_A_THREAD // len(self.beta))))
        )
        return DesignMatrix(blocks, identity, (), rows, self.totals, rounding=SINGLE_ROUNDING)

    def _pruned(self, hessian: Floats) -> "AdditiveModel":
        beta, variances = self.beta, self.variances
        freedom = hessian.diagonal() * variances / self.dispersions - 1
        terms, kept = {}, np.ones(len(beta), np.bool_)
        for smooth, span in self.spans.items():
            statistic = (
                beta[span] @ hessian[span, span] @ beta[span] / self.dispersions[span.stop - 1]
            )
            if smooth.is_optional and statistic < _LEAST_CHI_SQUARED:
                kept[span] = False
                continue
            if smooth.is_basis:
                kept[span] = freedom[span] >= min(_LEAST_FREEDOM, freedom[span].max())
            terms[smooth] = self.terms[smooth][kept[span]]
        hessian = hessian[kept][:, kept]
        return replace(
            self, terms=terms, beta=beta[kept], variances=variances[kept], hessian=hessian
        )


def _estimate_hessian(block: Block, beta: Floats, leverages: Singles, unit: float) -> Singles:
    """In observations, from rows that are drawn in proportion to leverage times curvature.

    A row on the wrong side has a large gradient and next to no curvature, so Newton's step
    overshoots. It gets the curvature of Jaakkola and Jordan's bound on its loss instead.
    """
    margins = block.log_odds(beta) * block.response.signs
    wrong = np.minimum(margins, -1e-6)
    bound = np.tanh(wrong / 2) / (2 * wrong)
    curvature = np.where(margins < 0, bound, pointwise(margins).variance) + 1e-12
    curvature = weighted(curvature, block.response.weights) / unit
    chances, wanted = np.sign(curvature), max(_HESSIAN_ROWS_PER_TERM * len(beta), _HESSIAN_ROWS)
    if chances.sum() > wanted:
        chances = np.minimum(curvature * leverages * (wanted / (curvature @ leverages)), 1)
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
    scaled = block.numbers.take(rows, axis=1, mode="clip")  # which lets other threads run
    scaled *= np.sqrt(curvature[rows] / chances[rows], dtype=np.float32)
    hessian: Singles = scaled @ scaled.T
    return hessian


def _solve(root: Singles, right: Floats) -> Floats:
    return (root @ right.astype(np.float32) @ root).astype(np.float64)


def refit(fit: Fit, X: DesignMatrix) -> Fit:
    """A sample's smooths, with their penalties, fitted on more rows.

    Only gradients are summed over those. The sample's Hessian stands in for theirs.
    """
    ridge, sampled = fit.objective.ridge, fit.solution.point.hessian
    assert ridge is not None
    assert sampled is not None
    hessian = (sampled - ridge) * (X.weight_in_use() / fit.objective.X.weight_in_use()) + ridge
    objective = replace(fit.objective, X=X)
    point, step, trace = newton(objective, fit.beta, hessian, _TOLERANCE, hessians="never")
    solution = Solution(point._replace(hessian=hessian), step, trace)
    return replace(fit, objective=objective, solution=solution)


class _Prior:
    """Which terms share a variance, and which variances borrow from each other."""

    def __init__(self, terms: Mapping[Smooth, Codes]) -> None:
        labels = [(smooth, smooth.families[at]) for smooth in terms for at in terms[smooth]]
        groups = {label: index for index, label in enumerate(dict.fromkeys(labels))}
        self._groups = np.array([groups[label] for label in labels], np.intp)
        self._families = np.unique([family for _, family in groups], return_inverse=True)[1]
        self._ceilings = [min(smooth.largest_variance, _LARGEST_VARIANCE) for smooth, _ in groups]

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
