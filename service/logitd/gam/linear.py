"""The linear fit: plain with its test for separation, Firth's, or under a ridge or a lasso.

A penalty's strength is chosen out of sample. Where rows are independent and a Hessian is at hand,
that is by leave-one-out loss, which needs no refits. Elsewhere it is by the loss on the folds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from logitd.arrays import Floats, Mask
from logitd.gam.algebra import Factored
from logitd.gam.blocks import Matrix, Response, Weigh
from logitd.gam.matrix import DesignMatrix
from logitd.gam.solvers import (
    TOLERANCE,
    Objective,
    Penalty,
    Solution,
    gradient_descent,
    lbfgs,
    newton,
    polish,
)

_SEARCH_TOLERANCE, _FOLD_TOLERANCE, _REFIT_TOLERANCE = 1e-10, 3e-6, 1e-7
"""Looser than a fit's own, as only the first few digits of a held-out loss are used."""
_ROWS_FOR_A_WARM_START = 5  # of the rarer outcome, for each term of an unpenalised fit
_STEADYING = 4e-4
"""So much of an average row's Hessian keeps a fold's fit finite, where its rows are separated."""


@dataclass(frozen=True)
class Fit:
    """The minimum of an objective. Every form and penalty ends as one of these."""

    objective: Objective
    solution: Solution
    penalty: Penalty
    is_chosen: bool = False
    """Whether the penalty's strength was chosen out of sample."""
    fold_betas: Sequence[Floats] = ()
    """Without each fold. If folds chose the strength, each has the one that the others favour."""
    dispersions: Floats | None = None
    """Where each smooth has its own penalty: a term's ridge, times the variance of its prior."""

    @property
    def beta(self) -> Floats:
        return self.solution.beta

    @property
    def is_smooth(self) -> bool:
        return self.dispersions is not None


@dataclass(frozen=True)
class LinearProblem:
    """A design matrix with the shape of its penalty, and the two ways to minimise over it."""

    X: DesignMatrix
    ridge_shape: Matrix
    """The penalty matrix S at strength 1. It is sparse if the terms are too many for a Hessian."""
    prior: Floats
    """The precision of a prior that each term has under any penalty, in observations."""
    sample: DesignMatrix | None = None
    """Of a large table, enough rows for a first estimate of the fit and its curvature."""
    rising: Floats | None = None
    """The combinations of beta that may not be negative."""

    @property
    def is_sparse(self) -> bool:
        """Whether it has too many terms for a Hessian."""
        return sparse.issparse(self.ridge_shape)

    def weighted_by(self, weigh: Weigh) -> "LinearProblem":
        sample = self.sample and replace(self.sample, weigh=weigh)
        return replace(self, X=replace(self.X, weigh=weigh), sample=sample)

    def objective(self, penalty: Penalty) -> Objective:
        """The intercept, which is the first term, is never penalised."""
        total, ridge = penalty.strength * self.X.weight, None
        if (total and penalty.l1_ratio < 1) or self.prior.any():
            priors = self.prior * self.X.totals.observation
            ridge = total * (1 - penalty.l1_ratio) * self.ridge_shape
            ridge = ridge + (sparse.diags_array(priors) if self.is_sparse else np.diag(priors))
        lasso = total * penalty.l1_ratio * np.append(0, np.ones(self.X.width - 1))
        is_firth = penalty.kind == "firth"
        return Objective(self.X, ridge, lasso if lasso.any() else None, is_firth, self.rising)

    def minimise(
        self, objective: Objective, start: Floats | None = None, tolerance: float = TOLERANCE
    ) -> Solution:
        if self.is_sparse:
            start = self.X.base_rate_beta() if start is None else start
            return lbfgs(objective, start, tolerance)
        curvature = None
        if self.X.totals.has_outliers:
            start = self._start_among_outliers(objective)
        elif start is None:
            start, curvature = self._start(objective)
        return newton(objective, start, curvature, tolerance)

    def polished(self, objective: Objective, solution: Solution) -> Solution:
        """A large table's solution is close enough already, and a further sweep is dear."""
        return solution if self.sample or self.is_sparse else polish(objective, solution)

    def _start(self, objective: Objective) -> tuple[Floats, Floats | None]:
        """A beta and a curvature from the sample."""
        if self.sample is None:
            return self.X.base_rate_beta(), None
        solution = self._rough(objective, self.sample)
        return solution.beta, solution.point.hessian

    def _start_among_outliers(self, objective: Objective) -> Floats:
        """The fit of the other rows, if the outliers agree with it.

        From anywhere else, their curvature is so large that Newton's steps seem to have converged.
        """
        starts = [self._rough(objective, self.X.without_outliers()).beta]
        starts.append(self.X.base_rate_beta())
        return min(starts, key=lambda beta: objective.at(beta, with_hessian=False).value)

    @staticmethod
    def _rough(objective: Objective, X: DesignMatrix) -> Solution:
        """With a weak ridge, as these rows may lack a level or be separated."""
        weak = np.eye(X.width) * X.weight / X.rows / 4
        rough = replace(objective, X=X, firth=False).with_ridge(weak)
        return newton(rough, X.base_rate_beta(), tolerance=1e-4)


def fit_plain(problem: LinearProblem) -> tuple[Fit, Mask]:
    """The maximum-likelihood fit, and the terms that separate the outcomes, if any do.

    If a Newton step moves no row's log-odds by as much as 1, the residuals after that step are
    positive weights under which the signed rows sum to zero, and no separated table has such
    weights. On a separated table the steps never shrink so far, and they point along the columns
    that separate it. Probabilities near 0 or 1 play no part in this.
    """
    objective = problem.objective(Penalty("none"))
    solution, separating = problem.minimise(objective), np.zeros(problem.X.width, np.bool_)
    if not problem.is_sparse and _runaway(objective, solution) is not None:
        # It may only be slow in a flat direction. Any further than this, rounding hides the steps.
        solution = polish(objective, solution, TOLERANCE / 30)
        if (direction := _runaway(objective, solution)) is not None:
            separating[1:] = np.abs(direction[1:]) > 1e-3 * np.abs(direction[1:]).max()
    if not separating.any():
        solution = problem.polished(objective, solution)
    return Fit(objective, solution, Penalty("none")), separating


def fit_firth(problem: LinearProblem) -> Fit:
    """Firth's bias-reduced fit, which is finite also where the outcomes are separated."""
    objective = problem.objective(Penalty("firth"))
    solution = problem.minimise(objective)
    # An outlier can give the objective a second, poorer minimum near zero.
    plain = Objective(problem.X, 1e-4 * np.eye(problem.X.width))
    rival = newton(plain, solution.beta, tolerance=1e-8).beta
    if objective.at(rival, with_hessian=False).value < solution.point.value:
        solution = newton(objective, rival)
    return Fit(objective, problem.polished(objective, solution), Penalty("firth"))


def _runaway(objective: Objective, solution: Solution) -> Floats | None:
    """The direction in which the fit has not settled."""
    hessian = solution.point.hessian
    assert hessian is not None
    factored = Factored(hessian)
    # Two columns with outliers in the same rows leave such a pivot too, through rounding alone.
    rounding = 0 if objective.X.totals.has_outliers else 1e-13 * hessian.diagonal()
    if (flat := factored.pivots < rounding + 1e-100).any():
        return factored.solve(flat.astype(np.float64))  # a long step took it past all curvature
    settled = np.abs(solution.step).max() < 1e-4 or objective.X.largest_change(solution.step) < 0.5
    return None if settled else solution.step


class Fold(Protocol):
    """How much of each row's weight is held out, and how much a fit without the fold may use."""

    def held_out(self, response: Response) -> Floats: ...

    def kept(self, response: Response) -> Floats: ...


class _Chosen(NamedTuple):
    penalty: Penalty
    beta: Floats
    """Near the minimum under that penalty."""
    fold_betas: list[Floats]


def fit_penalised(
    problem: LinearProblem, penalty: Penalty, folds: Sequence[Fold], by_descent: bool
) -> Fit:
    """A penalty with no strength gets one from the `folds`, or without any by leaving one out."""
    is_chosen, start, fold_betas = not penalty.strength, None, list[Floats]()
    if is_chosen:
        penalty, start, fold_betas = _choose(problem, penalty, folds)
    objective = problem.objective(penalty)
    if by_descent:
        solution = gradient_descent(objective)
    else:
        solution = problem.polished(objective, problem.minimise(objective, start))
    return Fit(objective, solution, penalty, is_chosen, fold_betas)


def refit_folds(problem: LinearProblem, fit: Fit, folds: Sequence[Fold]) -> Sequence[Floats]:
    """For each fold, the beta that the same kind of fit gives without it."""
    if fit.fold_betas:
        return fit.fold_betas
    problems = [problem.weighted_by(fold.kept) for fold in folds]
    if problem.is_sparse:
        # From the full fit, a level that only held-out rows have would keep what they taught it.
        return [p.minimise(p.objective(fit.penalty), None, _REFIT_TOLERANCE).beta for p in problems]
    totals, hessian = problem.X.totals, fit.solution.point.hessian
    assert hessian is not None
    steadying = _STEADYING * (problem.X.gram() / 4 if totals.has_outliers else hessian)
    steadying /= problem.X.weight / totals.observation
    return [_refit(kept, fit, hessian, steadying) for kept in problems]


def _refit(kept: LinearProblem, fit: Fit, hessian: Floats, steadying: Floats) -> Floats:
    """Started from the full fit, where that only saves steps."""
    penalty, start, totals = fit.penalty, fit.beta, kept.X.totals
    # With many rows, the one number that the held-out rows helped to choose flatters nothing.
    if fit.is_chosen and sum(totals.observations) <= (2000 if penalty.l1_ratio else 500):
        penalty, start, _ = _by_leaving_one_out(kept, penalty, start)
    objective = kept.objective(penalty)
    if not penalty.strength:
        objective = objective.with_ridge(steadying)
    # What these rows leave open would stay as the full fit had it, held-out labels and all.
    is_open = min(totals.observations) < _ROWS_FOR_A_WARM_START * kept.X.width
    if totals.has_outliers or (is_open and not penalty.strength):
        return replace(kept, sample=None).minimise(objective, None, _REFIT_TOLERANCE).beta
    return newton(objective, start, 0.8 * hessian, _REFIT_TOLERANCE, hessians="as_needed").beta


def _choose(problem: LinearProblem, penalty: Penalty, folds: Sequence[Fold]) -> _Chosen:
    if folds:
        return _by_folds(problem, penalty, folds)
    if not problem.is_sparse:
        return _by_leaving_one_out(problem, penalty)
    X = problem.X  # no row can be held out, so the prior is worth one observation
    unit = penalty._replace(strength=X.totals.observation / X.weight)
    return _Chosen(unit, X.base_rate_beta(), [])


def _by_leaving_one_out(
    problem: LinearProblem, penalty: Penalty, start: Floats | None = None
) -> _Chosen:
    betas: dict[float | None, Floats | None] = {None: start}

    def loss_at(strength: float, neighbour: float | None) -> float:
        objective = problem.objective(penalty._replace(strength=strength))
        solution = problem.minimise(objective, betas[neighbour], _SEARCH_TOLERANCE)
        betas[strength] = solution.beta
        covariance = objective.covariance(solution.end)
        return problem.X.leave_one_out_loss(solution.beta, covariance)

    strength, nearest = _walk(problem, penalty, loss_at)
    return _Chosen(penalty._replace(strength=strength), np.asarray(betas[nearest]), [])


def _by_folds(problem: LinearProblem, penalty: Penalty, folds: Sequence[Fold]) -> _Chosen:
    betas: dict[float, list[Floats]] = {}
    losses: dict[float, list[float]] = {}

    def loss_at(strength: float, neighbour: float | None) -> float:
        betas[strength], losses[strength] = [], []
        for at, fold in enumerate(folds):
            kept = problem.weighted_by(fold.kept)
            start = None if neighbour is None else betas[neighbour][at]
            objective = kept.objective(penalty._replace(strength=strength))
            beta = kept.minimise(objective, start, _FOLD_TOLERANCE).beta
            betas[strength].append(beta)
            losses[strength].append(replace(problem.X, weigh=fold.held_out).sweep(beta, False).loss)
        return sum(losses[strength])

    strength, nearest = _walk(problem, penalty, loss_at)
    favoured = [
        min(losses, key=lambda tried: sum(losses[tried]) - losses[tried][at])
        if len(folds) > 1
        else nearest
        for at in range(len(folds))
    ]
    fold_betas = [betas[tried][at] for at, tried in enumerate(favoured)]
    return _Chosen(penalty._replace(strength=strength), np.mean(betas[nearest], axis=0), fold_betas)


def _walk(
    problem: LinearProblem, penalty: Penalty, loss_at: Callable[[float, float | None], float]
) -> tuple[float, float]:
    """The best strength, and the nearest that was tried.

    The search walks along a geometric grid, from `penalty.strength` if that is set. `loss_at` is
    also told a neighbouring strength that was tried, from whose fit it can start.
    """
    observations = problem.X.weight / problem.X.totals.observation
    # A lasso's loss jumps as terms enter, so its grid is finer and its walk more patient.
    factor, patience = (1.6, 2 if problem.is_sparse else 3) if penalty.l1_ratio else (3.0, 1)
    lowest, highest = min(0.1, 10 / observations) / observations, 10.0
    first = min((1 if problem.is_sparse else 3) / observations, 1)
    if penalty.l1_ratio:
        highest = min(_emptying_strength(problem) / penalty.l1_ratio, highest)
        lowest, first = highest / 1e4, highest / factor
    first = penalty.strength or first

    def strength(index: float) -> float:
        return float(first * factor**index)

    def is_allowed(index: int) -> bool:
        return lowest <= strength(index) <= highest * 1.001

    losses, best = {0: loss_at(strength(0), None)}, 0
    for direction in (1, -1):
        index = direction
        while (index - best) * direction <= patience and is_allowed(index):
            losses[index] = loss_at(strength(index), strength(index - direction))
            best = min(best, index, key=losses.__getitem__)
            index += direction

    between = 0.0  # the minimum of a parabola through three losses
    if not penalty.l1_ratio and {best - 1, best + 1} <= losses.keys():
        below, here, above = (losses[best + side] for side in (-1, 0, 1))
        between = (below - above) / (2 * max(below - 2 * here + above, 1e-300))
    return strength(best + between), strength(best)


def _emptying_strength(problem: LinearProblem) -> float:
    """The weakest lasso that leaves nothing but the intercept."""
    X = problem.X.without_outliers() if problem.X.totals.has_outliers else problem.X
    gradient = X.sweep(X.base_rate_beta(), with_hessian=False).gradient
    return max(float(np.abs(gradient[1:]).max()) / X.weight, 1e-9)
