"""Newton's method and gradient descent. Both stop by the same test, and only at the minimum.

The test is on the Newton decrement, g' H^-1 g: twice what the objective can still fall. It does
not depend on the columns' units.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from logitd.model.expression import Floats
from logitd.training.fit.algebra import Curvature, not_converged
from logitd.training.fit.objective import Iterate, Objective

TOLERANCE = 1e-12
"""The decrement, per unit of weight, at which a fit has converged."""
_NEGLIGIBLE = 1e-6
_NEWTON_STEPS = 500
_DESCENT_STEPS = 20_000
_SMALL_HESSIAN = 3e7  # rows * terms ** 2 below which a Hessian costs little more than a gradient


class Solution(NamedTuple):
    point: Iterate
    step: Floats
    """The last step, which was too small to need checking."""
    trace: list[float]

    @staticmethod
    def at(point: Iterate, trace: list[float]) -> "Solution":
        """With no last step."""
        return Solution(point, np.zeros_like(point.theta), trace)

    @property
    def theta(self) -> Floats:
        return self.point.theta + self.step

    @property
    def end(self) -> Iterate:
        """The point, moved by the last step."""
        return self.point._replace(theta=self.theta)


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
    data, ends_exact = objective.data, hessians == "at_the_end"
    goal, previous = tolerance * data.weight, math.inf
    cheap = data.rows * len(start) ** 2 < _SMALL_HESSIAN and not objective.firth
    point = objective.at(start, with_hessian=curvature is None or (cheap and hessians != "never"))
    trace, estimate = [point.value], None if curvature is None else Curvature(curvature)
    for count in range(1, _NEWTON_STEPS):
        estimate = estimate if point.hessian is None else Curvature(point.hessian)
        assert estimate is not None
        step, decrement = objective.step(point, estimate)
        if decrement <= goal and (point.hessian is not None or not ends_exact):
            return Solution(point, step, trace)
        if objective.rising is not None and (objective.rising @ point.theta).min() < -1e-6:
            point = objective.at(point.theta + step, False)  # into the bounds, even if uphill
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
            goal = max(goal, min(10 * decrement, _NEGLIGIBLE * data.census.observation))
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
                return Solution.at(end, [*trace, end.value])
            check_at = descent / 4
        reached = line_search(objective, point, step, descent, with_hessian=False)
        moved = reached.theta - point.theta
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
    length = min(1.0, max(5.0, np.abs(point.theta).max()) / max(np.abs(step).max(), 1e-300))
    rounding = (1e-10 if objective.firth else objective.data.rounding) * abs(point.value)
    for _ in range(50):
        reached = objective.at(point.theta + length * step, with_hessian)
        if reached.value <= point.value - 1e-4 * length * descent + rounding:
            return reached
        length /= 2
    raise not_converged()
