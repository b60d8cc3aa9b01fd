"""What a fit minimises. With W the total weight of the rows:

    sum(loss) + W * strength * (l1_ratio * lasso + (1 - l1_ratio) * ridge)

where the lasso is sum(|theta|) and `Design` gives the ridge's shape, or for Firth's fit

    sum(loss) - log det(information) / 2
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from logitd.model.expression import Floats
from logitd.training.fit.algebra import Curvature, Factored, bounded_step, lasso_step
from logitd.training.fit.dataset import Dataset
from logitd.training.fit.design import Design, Matrix, diagonal_matrix


class Penalty(NamedTuple):
    kind: Literal["none", "l2", "l1", "elasticnet", "firth"]
    strength: float = 0
    l1_ratio: float = 0


class Iterate(NamedTuple):
    theta: Floats
    value: float
    """The objective."""
    loss: float
    """Its unpenalised part: half the deviance."""
    gradient: Floats
    """The gradient of the objective without its lasso, which has none at zero."""
    hessian: Floats | None
    """The Hessian of the same. For Firth's fit it is the information, which is close to that."""


@dataclass(frozen=True)
class Objective:
    data: Dataset
    ridge: Matrix | None = None
    """It adds theta' ridge theta / 2."""
    lasso: Floats | None = None
    """It adds sum(lasso * |theta|)."""
    firth: bool = False
    rising: Floats | None = None
    """Combinations of theta, one to a row, that may not be negative."""
    held: Floats | None = None
    """Combinations of theta, one to a row, that no step may change."""

    @staticmethod
    def of(data: Dataset, design: Design, penalty: Penalty, rising: Floats | None) -> "Objective":
        total, ridge = penalty.strength * data.weight, None
        if (total and penalty.l1_ratio < 1) or design.prior.any():
            ridge = total * (1 - penalty.l1_ratio) * design.ridge_shape
            ridge = ridge + diagonal_matrix(
                design.prior * data.census.observation, dense=isinstance(ridge, np.ndarray)
            )
        lasso = total * penalty.l1_ratio * design.penalised
        return Objective(
            data, ridge, lasso if lasso.any() else None, penalty.kind == "firth", rising
        )

    def with_ridge(self, more: Floats) -> "Objective":
        ridge = more if self.ridge is None else self.ridge + more
        return Objective(self.data, ridge, self.lasso, self.firth, self.rising)

    def at(self, theta: Floats, with_hessian: bool) -> Iterate:
        point = self.penalised(theta, *self.data.sweep(theta, with_hessian or self.firth))
        return point if with_hessian else point._replace(hessian=None)

    def penalised(
        self, theta: Floats, loss: float, gradient: Floats, hessian: Floats | None
    ) -> Iterate:
        """The point, from the sweep that was made there."""
        value = loss
        if self.ridge is not None:
            pull = self.ridge @ theta
            value, gradient = value + float(theta @ pull) / 2, gradient + pull
            hessian = None if hessian is None else hessian + self.ridge
        if self.lasso is not None:
            value += float(self.lasso @ np.abs(theta))
        if self.firth and hessian is not None:
            information = Factored(hessian)
            value -= float(np.log(information.pivots).sum()) / 2
            gradient = gradient - self.data.firth_gradient(theta, information.inverse())
        return Iterate(theta, value, loss, gradient, hessian)

    def step(self, point: Iterate, curvature: Curvature) -> tuple[Floats, float]:
        """The best step if the objective had this curvature, and the rate at which it descends."""
        if self.lasso is not None:
            step = lasso_step(curvature.matrix, point.gradient, point.theta, self.lasso)
            change = self.lasso @ (np.abs(point.theta + step) - np.abs(point.theta))
            return step, -float(point.gradient @ step + change)
        step = -curvature.solve(point.gradient)
        if self.rising is not None:
            step = bounded_step(curvature.matrix, step, point.theta, self.rising)
        if self.held is not None:
            along = np.column_stack([curvature.solve(row) for row in self.held])
            step -= along @ np.linalg.solve(self.held @ along, self.held @ step)
        return step, float(step @ curvature.matrix @ step)

    def covariance(self, point: Iterate) -> Floats:
        """The inverse Hessian. Terms that the lasso holds at zero have no variance."""
        assert point.hessian is not None
        if self.lasso is None:
            return Factored(point.hessian).inverse()
        active = np.ix_(*[(point.theta != 0) | (self.lasso == 0)] * 2)
        covariance = np.zeros_like(point.hessian)
        covariance[active] = Factored(point.hessian[active]).inverse()
        return covariance
