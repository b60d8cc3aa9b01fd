"""What a fit minimises, and the solvers: Newton's method, gradient descent and L-BFGS.

With W the total weight of the rows, the objective is

    sum(loss) + W * strength * (l1_ratio * lasso + (1 - l1_ratio) * ridge)

where the lasso is sum(|beta|) and the ridge is beta' S beta / 2, or for Firth's fit

    sum(loss) - log det(information) / 2

Each solver stops only at the minimum. Its test is on the Newton decrement, g' H^-1 g: twice what
the objective can still fall. That does not depend on the columns' units.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from logitd.arrays import Floats
from logitd.gam.algebra import (
    Curvature,
    Factored,
    bounded_step,
    lasso_step,
    not_converged,
    two_loop,
)
from logitd.gam.blocks import Matrix
from logitd.gam.matrix import DesignMatrix

TOLERANCE = 1e-12
"""The decrement, per unit of weight, at which a fit has converged."""
_NEGLIGIBLE = 1e-6  # a decrement, in observations, that is a thousandth of a standard error
_NEWTON_STEPS, _DESCENT_STEPS, _LBFGS_STEPS = 500, 20_000, 10_000
"""Far more than a fit that converges takes."""
_SMALL_HESSIAN = 3e7  # rows * terms ** 2 below which a Hessian costs little more than a gradient
_CLOSE_ENOUGH = 1e-4  # a decrement that is a hundredth of a standard error
_MEMORY = 8  # Nocedal and Wright advise from 3 to 20
_REFRESH_AT = {0, 4, 16, 64}  # ever more rarely, as the curvature settles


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


class Solution(NamedTuple):
    point: Iterate
    step: Floats
    """The last step, which was too small to need checking."""
    trace: list[float]

    @staticmethod
    def at(point: Iterate, trace: list[float]) -> "Solution":
        """With no last step."""
        return Solution(point, np.zeros_like(point.beta), trace)

    @property
    def beta(self) -> Floats:
        return self.point.beta + self.step

    @property
    def end(self) -> Iterate:
        """The point, moved by the last step."""
        return self.point._replace(beta=self.beta)


def newton(
    objective: Objective,
    start: Floats,
    curvature: Floats | None = None,
    tolerance: float = TOLERANCE,
    hessians: Literal["at_the_end", "as_needed", "never"] = "at_the_end",
) -> Solution:
    """Minimise from `start`. With `at_the_end`, the solution's point carries the exact Hessian.

    Where Hessians are dear, an estimate (`curvature`, to begin with) is kept up by BFGS updates
    for as long as it makes fast progress.
    """
    X, ends_exact = objective.X, hessians == "at_the_end"
    goal, previous = tolerance * X.weight, math.inf
    cheap = ends_exact and X.rows * len(start) ** 2 < _SMALL_HESSIAN and not objective.firth
    point = objective.at(start, with_hessian=curvature is None or cheap)
    trace, estimate = [point.value], None if curvature is None else Curvature(curvature)
    for count in range(1, _NEWTON_STEPS):
        estimate = estimate if point.hessian is None else Curvature(point.hessian)
        assert estimate is not None
        step, decrement = objective.step(point, estimate)
        if decrement <= goal and (point.hessian is not None or not ends_exact):
            return Solution(point, step, trace)
        if objective.rising is not None and (objective.rising @ point.beta).min() < -1e-6:
            point = objective.at(point.beta + step, False)  # into the bounds, even if uphill
            continue

        rate, previous = decrement / previous, decrement
        # If the decrement shrinks at its last rate, the next point is the end, and needs a Hessian.
        expected = decrement if objective.firth or not rate else decrement * rate
        is_last = ends_exact and expected <= goal
        # The information only approximates the Hessian of Firth's objective, so BFGS does better.
        is_stalling = count % 25 == 0 if objective.firth else rate > 0.25
        with_hessian = hessians != "never" and (cheap or is_last or is_stalling)
        reached = line_search(objective, point, step, decrement, with_hessian)
        if reached.value >= point.value:  # nearly collinear terms leave only rounding to go by
            goal = max(goal, min(10 * decrement, _NEGLIGIBLE * X.totals.observation))
        if reached.hessian is None:
            estimate.update(reached.beta - point.beta, reached.gradient - point.gradient)
        point = reached
        trace.append(point.value)
    raise not_converged()


def polish(
    objective: Objective, solution: Solution, tolerance: float = TOLERANCE / 1e4
) -> Solution:
    """Go on to a finer tolerance, which settles the standard errors' last digits."""
    closer = newton(objective, solution.beta, tolerance=tolerance)
    return closer._replace(trace=solution.trace + closer.trace)


def gradient_descent(objective: Objective) -> Solution:
    """Steepest descent from zeros, on terms that are first made uncorrelated.

    It learns nothing of the curvature but one number, Barzilai and Borwein's step size.
    """
    point = objective.at(np.zeros(objective.X.width), with_hessian=True)
    metric, size, trace = point.hessian, 1.0, [point.value]
    assert metric is not None
    goal = check_at = TOLERANCE * objective.X.weight / 1000
    for _ in range(_DESCENT_STEPS):
        step, descent = objective.step(point, Curvature(metric / size))
        if descent <= check_at:
            end = objective.at(point.beta + step, with_hessian=True)
            assert end.hessian is not None
            if objective.step(end, Curvature(end.hessian))[1] <= goal:
                return Solution.at(end, [*trace, end.value])
            check_at = descent / 4
        reached = line_search(objective, point, step, descent, with_hessian=False)
        moved = reached.beta - point.beta
        bend = moved @ (reached.gradient - point.gradient)
        size = float(moved @ metric @ moved / bend) if bend > 0 else 1.0
        point = reached
        trace.append(point.value)
    raise not_converged()


def line_search(
    objective: Objective, point: Iterate, step: Floats, descent: float, with_hessian: bool
) -> Iterate:
    """Halve the step until the objective falls."""
    # A step far beyond the present coefficients could land where a rare level has no curvature.
    length = min(1.0, max(5.0, np.abs(point.beta).max()) / max(np.abs(step).max(), 1e-300))
    rounding = (1e-10 if objective.firth else objective.X.rounding) * abs(point.value)
    for _ in range(50):
        reached = objective.at(point.beta + length * step, with_hessian)
        if reached.value <= point.value - 1e-4 * length * descent + rounding:
            return reached
        length /= 2
    raise not_converged()


def lbfgs(objective: Objective, start: Floats, tolerance: float) -> Solution:
    """L-BFGS, for too many terms for a Hessian. Under a lasso it is OWL-QN (Andrew and Gao, 2007).

    Each step costs one sweep, so time and memory follow the cells that are not zero. The first
    guess at the inverse Hessian is that of independent terms, each centred on its mean.

    It stops once the decrement, per unit of weight, has twice in a row been within tolerance.
    A large table need not go so far: a decrement of 1e-4 observations is far inside its noise.
    """
    X, point, was_close = objective.X, objective.at(start, False), False
    goal = tolerance * X.weight / 1000
    if X.rows > 10_000:
        goal = max(tolerance * X.weight, _CLOSE_ENOUGH * X.totals.observation)
    trace, updates = [point.value], deque[tuple[Floats, Floats]](maxlen=_MEMORY)
    for count in range(_LBFGS_STEPS):
        if count in _REFRESH_AT:
            guess = _first_guess(objective, point.beta)
        slope = _slope(objective, point)
        step = _direction(objective, point, slope, updates, guess)
        decrement = -float(slope @ step)
        if decrement <= goal and (was_close or decrement <= goal / 100):
            return Solution.at(point, trace)
        was_close = decrement <= goal
        reached = _orthant_search(objective, point, slope, step)
        updates.append((reached.beta - point.beta, reached.gradient - point.gradient))
        point = reached
        trace.append(point.value)
    raise not_converged()


def _first_guess(objective: Objective, beta: Floats) -> Callable[[Floats], Floats]:
    first_row, diagonal = objective.X.hessian_borders(beta)
    means = first_row[1:] / first_row[0]
    variances = np.maximum(diagonal[1:] - means * first_row[1:], 1e-4 * diagonal[1:])
    variances += 1e-8 * first_row[0]
    if objective.ridge is not None:
        variances += objective.ridge.diagonal()[1:]

    def solve(right: Floats) -> Floats:
        others = (right[1:] - means * right[0]) / variances
        return np.append(right[0] / first_row[0] - means @ others, others)

    return solve


def _slope(objective: Objective, point: Iterate) -> Floats:
    """The gradient, and at a lasso's kink the slope on the side that descends, if any does."""
    if (lasso := objective.lasso) is None:
        return point.gradient
    at_zero = np.sign(point.gradient) * np.maximum(np.abs(point.gradient) - lasso, 0)
    return np.where(point.beta == 0, at_zero, point.gradient + lasso * np.sign(point.beta))


def _direction(
    objective: Objective,
    point: Iterate,
    slope: Floats,
    updates: deque[tuple[Floats, Floats]],
    guess: Callable[[Floats], Floats],
) -> Floats:
    """Under a lasso, only the terms that are not held at zero take part."""
    free = np.ones(1) if objective.lasso is None else (point.beta != 0) | (slope != 0)
    pairs = list(updates) if free.all() else [(move * free, turn * free) for move, turn in updates]
    pairs = [(move, turn) for move, turn in pairs if move @ turn > 0]
    size = 1.0
    if pairs:
        move, turn = pairs[-1]
        size = float(move @ turn / (turn @ guess(turn)))
    step = -two_loop(slope, pairs, lambda right: size * guess(right)) * free
    if objective.lasso is not None:  # a term may leave zero only downhill
        step[(point.beta == 0) & (step * slope > 0)] = 0
    return step


def _orthant_search(objective: Objective, point: Iterate, slope: Floats, step: Floats) -> Iterate:
    """Halve the step until the objective falls. A lasso's term stops at zero on its way across."""
    length = min(1.0, max(10.0, np.abs(point.beta).max()) / np.abs(step).max())
    for _ in range(50):
        beta = point.beta + length * step
        if objective.lasso is not None:
            beta[(beta * point.beta < 0) & (objective.lasso > 0)] = 0
        reached = objective.at(beta, False)
        promised = min(1e-4 * float(slope @ (beta - point.beta)), 0)
        if reached.value <= point.value + promised + 1e-14 * abs(point.value):
            return reached
        length /= 2
    raise not_converged()
