"""The fit under a given penalty, the plain fit with its test for separation, and Firth's fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from logitd.arrays import Floats, Mask
from logitd.gam.algebra import Factored
from logitd.gam.blocks import Matrix, Weigh
from logitd.gam.matrix import DesignMatrix
from logitd.gam.objective import Objective, Penalty
from logitd.gam.solvers import TOLERANCE, Solution, lbfgs, newton, polish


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
