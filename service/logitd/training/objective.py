"""What a fit minimises. With W the total weight of the rows:

    sum(loss) + W * strength * (l1_ratio * lasso + (1 - l1_ratio) * ridge)

where `Design` gives the lasso and the ridge, or for Firth's fit

    sum(loss) - log det(information) / 2
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from logitd.model.expression import Floats
from logitd.training.design import Design
from logitd.training.likelihood import Likelihood
from logitd.training.linear import Curvature, Factored, lasso_step


class Penalty(NamedTuple):
    kind: Literal["none", "l2", "l1", "elasticnet", "firth"]
    strength: float = 0
    l1_ratio: float = 0


class Point(NamedTuple):
    theta: Floats
    value: float
    """The objective."""
    loss: float
    """Its unpenalised part: half the deviance."""
    gradient: Floats
    """Of all but the lasso, like the Hessian. For Firth's fit the Hessian is the information."""
    hessian: Floats | None


@dataclass(frozen=True)
class Objective:
    data: Likelihood
    ridge: Floats | None = None
    lasso: Floats | None = None
    firth: bool = False
    held: Floats | None = None
    """A combination of theta that no step may change."""

    @staticmethod
    def of(data: Likelihood, design: Design, penalty: Penalty, anchor: float = 0) -> "Objective":
        """`anchor` adds a little ridge to every term, for rows that may not pin them all down."""
        total = penalty.strength * data.weight
        ridge = total * (1 - penalty.l1_ratio) * design.ridge_shape
        ridge[np.diag_indices_from(ridge)] += anchor
        lasso = total * penalty.l1_ratio * design.lasso_shape
        return Objective(
            data,
            ridge if ridge.diagonal().any() else None,
            lasso if lasso.any() else None,
            penalty.kind == "firth",
        )

    def at(self, theta: Floats, with_hessian: bool) -> Point:
        loss, gradient, hessian = self.data.sweep(theta, with_hessian or self.firth)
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
        return Point(theta, value, loss, gradient, hessian if with_hessian else None)

    def step(self, point: Point, curvature: Curvature) -> tuple[Floats, float]:
        """The best step if the objective had this curvature, and the rate at which it descends."""
        if self.lasso is not None:
            step = lasso_step(curvature.matrix, point.gradient, point.theta, self.lasso)
            change = self.lasso @ (np.abs(point.theta + step) - np.abs(point.theta))
            return step, -float(point.gradient @ step + change)
        step = -curvature.solve(point.gradient)
        if self.held is not None:
            along = curvature.solve(self.held)
            step -= along * (self.held @ step) / (self.held @ along)
        return step, float(step @ curvature.matrix @ step)

    def covariance(self, point: Point) -> Floats:
        """The inverse Hessian. Terms that the lasso holds at zero have no variance."""
        assert point.hessian is not None
        if self.lasso is None:
            return Factored(point.hessian).inverse()
        active = np.ix_(*[(point.theta != 0) | (self.lasso == 0)] * 2)
        covariance = np.zeros_like(point.hessian)
        covariance[active] = Factored(point.hessian[active]).inverse()
        return covariance
