"""Newton's method and gradient descent. Both stop by the same test, and only at the minimum.

The test is on the Newton decrement, g' H^-1 g: twice what the objective can still fall. It does
not depend on the columns' units.
"""

import math
from typing import NamedTuple

import numpy as np

from logitd.model.expression import Floats
from logitd.training.linear import Curvature, not_converged
from logitd.training.objective import Objective, Point

TOLERANCE = 1e-12
"""The decrement, per unit of weight, at which a fit has converged."""
_NEWTON_STEPS = 500
_DESCENT_STEPS = 20_000
_SMALL_HESSIAN = 3e7  # rows * terms ** 2 below which a Hessian costs little more than a gradient


class Solution(NamedTuple):
    point: Point
    step: Floats
    """The last step, which was too small to need checking."""
    trace: list[float]

    @property
    def theta(self) -> Floats:
        return self.point.theta + self.step


def newton(
    objective: Objective,
    start: Floats,
    curvature: Floats | None = None,
    tolerance: float = TOLERANCE,
    end_exact: bool = True,
) -> Solution:
    """Minimise from `start`. With `end_exact`, the solution's point carries the exact Hessian.

    Where Hessians are dear, an estimate (`curvature`, to begin with) is kept up by BFGS updates
    for as long as it makes fast progress.
    """
    data = objective.data
    goal, previous = tolerance * data.weight, math.inf
    cheap = sum(data.rows) * data.width**2 < _SMALL_HESSIAN and not objective.firth
    point = objective.at(start, with_hessian=curvature is None or cheap)
    trace, estimate = [point.value], None if curvature is None else Curvature(curvature)
    for count in range(1, _NEWTON_STEPS):
        estimate = estimate if point.hessian is None else Curvature(point.hessian)
        assert estimate is not None
        step, decrement = objective.step(point, estimate)
        if decrement <= goal and (point.hessian is not None or not end_exact):
            return Solution(point, step, trace)

        rate, previous = decrement / previous, decrement
        arriving = end_exact and decrement * (1 if objective.firth else rate or 1) <= goal
        # The information only approximates the Hessian of Firth's objective, so BFGS does better.
        stalling = count % 25 == 0 if objective.firth else rate > 0.25
        reached = _line_search(objective, point, step, decrement, cheap or arriving or stalling)
        if reached.hessian is None:
            estimate.update(reached.theta - point.theta, reached.gradient - point.gradient)
        point = reached
        trace.append(point.value)
    raise not_converged()


def polish(
    objective: Objective, solution: Solution, tolerance: float = TOLERANCE / 1e4
) -> Solution:
    """Go on to a finer tolerance, which settles the standard errors' last digits."""
    closer = newton(objective, solution.theta, tolerance=tolerance)
    return closer._replace(trace=solution.trace + closer.trace)


def gradient_descent(objective: Objective) -> Solution:
    """Steepest descent from zeros, on terms that are first made uncorrelated.

    It learns nothing of the curvature but one number, Barzilai and Borwein's step size.
    """
    point = objective.at(np.zeros(objective.data.width), with_hessian=True)
    metric, size, trace = point.hessian, 1.0, [point.value]
    assert metric is not None
    goal = check_at = TOLERANCE * objective.data.weight / 1000
    for _ in range(_DESCENT_STEPS):
        step, descent = objective.step(point, Curvature(metric / size))
        if descent <= check_at:
            end = objective.at(point.theta + step, with_hessian=True)
            assert end.hessian is not None
            if objective.step(end, Curvature(end.hessian))[1] <= goal:
                return Solution(end, np.zeros_like(step), [*trace, end.value])
            check_at = descent / 4
        reached = _line_search(objective, point, step, descent, with_hessian=False)
        moved = reached.theta - point.theta
        bend = moved @ (reached.gradient - point.gradient)
        size = float(moved @ metric @ moved / bend) if bend > 0 else 1.0
        point = reached
        trace.append(point.value)
    raise not_converged()


def _line_search(
    objective: Objective, point: Point, step: Floats, descent: float, with_hessian: bool
) -> Point:
    """Halve the step until the objective falls."""
    # A step far beyond the present coefficients could land where a rare level has no curvature.
    length = min(1.0, max(5.0, np.abs(point.theta).max()) / max(np.abs(step).max(), 1e-300))
    rounding = (1e-10 if objective.firth else 1e-14) * abs(point.value)
    for _ in range(50):
        reached = objective.at(point.theta + length * step, with_hessian)
        if reached.value <= point.value - 1e-4 * length * descent + rounding:
            return reached
        length /= 2
    raise not_converged()
