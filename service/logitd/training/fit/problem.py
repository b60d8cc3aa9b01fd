"""A linear model's design with its rows, and the two ways to minimise over them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from logitd.model.expression import Floats
from logitd.training.fit.dataset import Dataset
from logitd.training.fit.design import Design
from logitd.training.fit.kernel import Weigh
from logitd.training.fit.lbfgs import lbfgs
from logitd.training.fit.objective import Objective, Penalty
from logitd.training.fit.solvers import TOLERANCE, Solution, newton


@dataclass(frozen=True)
class LinearProblem:
    design: Design
    data: Dataset
    sample: Dataset | None = None
    """Of a large table, enough rows for a first estimate of the fit and its curvature."""
    rising: Floats | None = None
    """The combinations of theta that `increasing` and `decreasing` keep from being negative."""

    @property
    def is_sparse(self) -> bool:
        """Whether it has too many terms for a Hessian."""
        return sparse.issparse(self.design.ridge_shape)

    def weighted_by(self, weigh: Weigh) -> "LinearProblem":
        sample = self.sample and replace(self.sample, weigh=weigh)
        return replace(self, data=replace(self.data, weigh=weigh), sample=sample)

    def objective(self, penalty: Penalty) -> Objective:
        return Objective.of(self.data, self.design, penalty, self.rising)

    def minimise(
        self, objective: Objective, start: Floats | None = None, tolerance: float = TOLERANCE
    ) -> Solution:
        if self.is_sparse:
            start = self.data.base_rate_theta() if start is None else start
            return lbfgs(objective, start, tolerance)
        curvature = None
        if self.data.census.outliers:
            start = self._start_among_outliers(objective)
        elif start is None:
            start, curvature = self._start(objective)
        return newton(objective, start, curvature, tolerance)

    def _start(self, objective: Objective) -> tuple[Floats, Floats | None]:
        """A theta and a curvature from the sample."""
        if self.sample is None:
            return self.data.base_rate_theta(), None
        solution = self._rough(objective, self.sample)
        return solution.theta, solution.point.hessian

    def _start_among_outliers(self, objective: Objective) -> Floats:
        """The fit of the other rows, if the outliers agree with it.

        From anywhere else, their curvature is so large that Newton's steps seem to have converged.
        """
        starts = [self._rough(objective, self.data.without_outliers()).theta]
        starts.append(self.data.base_rate_theta())
        return min(starts, key=lambda theta: objective.at(theta, with_hessian=False).value)

    @staticmethod
    def _rough(objective: Objective, data: Dataset) -> Solution:
        """With a weak ridge, as these rows may lack a level or be separated."""
        weak = np.eye(data.width) * data.weight / data.rows / 4
        rough = replace(objective, data=data, firth=False).with_ridge(weak)
        return newton(rough, data.base_rate_theta(), tolerance=1e-4)
