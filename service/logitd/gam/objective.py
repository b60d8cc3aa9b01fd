"""What a fit minimises. With W the total weight of the rows:

    sum(loss) + W * strength * (l1_ratio * lasso + (1 - l1_ratio) * ridge)

where the lasso is sum(|beta|) and the ridge is beta' S beta / 2, or for Firth's fit

    sum(loss) - log det(information) / 2
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from logitd.arrays import Floats
from logitd.gam.algebra import Curvature, Factored, bounded_step, lasso_step
from logitd.gam.blocks import Matrix
from logitd.gam.matrix import DesignMatrix


class Penalty(NamedTuple):
    kind: Literal["none", "l2", "l1", "elasticnet", "firth"]
    strength: float = 0
    l1_ratio: float = 0


class Iterate(NamedTuple):
    beta: Floats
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
    X: DesignMatrix
    ridge: Matrix | None = None
    """The penalty matrix S, at its strength. It adds beta' S beta / 2."""
    lasso: Floats | None = None
    """It adds sum(lasso * |beta|)."""
    firth: bool = False
    rising: Floats | None = None
    """Combinations of beta, one to a row, that may not be negative."""
    held: Floats | None = None
    """Combinations of beta, one to a row, that no step may change."""

    def with_ridge(self, more: Floats) -> "Objective":
        ridge = more if self.ridge is None else self.ridge + more
        return Objective(self.X, ridge, self.lasso, self.firth, self.rising)

    def at(self, beta: Floats, with_hessian: bool) -> Iterate:
        point = self.penalised(beta, *self.X.sweep(beta, with_hessian or self.firth))
        return point if with_hessian else point._replace(hessian=None)

    def penalised(
        self, beta: Floats, loss: float, gradient: Floats, hessian: Floats | None
    ) -> Iterate:
        """The point, from the sweep that was made there."""
        value = loss
        if self.ridge is not None:
            pull = self.ridge @ beta
            value, gradient = value + float(beta @ pull) / 2, gradient + pull
            hessian = None if hessian is None else hessian + self.ridge
        if self.lasso is not None:
            value += float(self.lasso @ np.abs(beta))
        if self.firth and hessian is not None:
            information = Factored(hessian)
            value -= float(np.log(information.pivots).sum()) / 2
            gradient = gradient - self.X.firth_gradient(beta, information.inverse())
        return Iterate(beta, value, loss, gradient, hessian)

    def step(self, point: Iterate, curvature: Curvature) -> tuple[Floats, float]:
        """The best step if the objective had this curvature, and the rate at which it descends."""
        if self.lasso is not None:
            step = lasso_step(curvature.matrix, point.gradient, point.beta, self.lasso)
            change = self.lasso @ (np.abs(point.beta + step) - np.abs(point.beta))
            return step, -float(point.gradient @ step + change)
        step = -curvature.solve(point.gradient)
        if self.rising is not None:
            step = bounded_step(curvature.matrix, step, point.beta, self.rising)
        if self.held is not None:
            along = np.column_stack([curvature.solve(row) for row in self.held])
            step -= along @ np.linalg.solve(self.held @ along, self.held @ step)
        return step, float(step @ curvature.matrix @ step)

    def covariance(self, point: Iterate) -> Floats:
        """The inverse Hessian. Terms that the lasso holds at zero have no variance."""
        assert point.hessian is not None
        if self.lasso is None:
            return Factored(point.hessian).inverse()
        active = np.ix_(*[(point.beta != 0) | (self.lasso == 0)] * 2)
        covariance = np.zeros_like(point.hessian)
        covariance[active] = Factored(point.hessian[active]).inverse()
        return covariance
