"""L-BFGS, for models with too many terms for a Hessian. Under a lasso it is OWL-QN.

Each step costs one sweep, so time and memory follow the cells that are not zero. The first guess
at the inverse Hessian is that of independent terms, each centred on its mean.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from logitd.model.expression import Floats
from logitd.training.fit.algebra import not_converged, two_loop
from logitd.training.fit.objective import Iterate, Objective
from logitd.training.fit.solvers import Solution

_CLOSE_ENOUGH = 1e-4
_MOST_STEPS = 10_000
_MEMORY = 8
_REFRESH_AT = {0, 4, 16, 64}


def lbfgs(objective: Objective, start: Floats, tolerance: float) -> Solution:
    """It stops once the decrement, per unit of weight, has twice in a row been within tolerance.

    A large table need not go so far: a decrement of 1e-4 observations is far inside its noise.
    """
    data, point, was_close = objective.data, objective.at(start, False), False
    goal = tolerance * data.weight / 1000
    if data.rows > 10_000:
        goal = max(tolerance * data.weight, _CLOSE_ENOUGH * data.census.observation)
    trace, updates = [point.value], deque[tuple[Floats, Floats]](maxlen=_MEMORY)
    for count in range(_MOST_STEPS):
        if count in _REFRESH_AT:
            guess = _first_guess(objective, point.theta)
        slope = _slope(objective, point)
        step = _direction(objective, point, slope, updates, guess)
        decrement = -float(slope @ step)
        if decrement <= goal and (was_close or decrement <= goal / 100):
            return Solution.at(point, trace)
        was_close = decrement <= goal
        reached = _line_search(objective, point, slope, step)
        updates.append((reached.theta - point.theta, reached.gradient - point.gradient))
        point = reached
        trace.append(point.value)
    raise not_converged()


def _first_guess(objective: Objective, theta: Floats) -> Callable[[Floats], Floats]:
    first_row, diagonal = objective.data.hessian_borders(theta)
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
    return np.where(point.theta == 0, at_zero, point.gradient + lasso * np.sign(point.theta))


def _direction(
    objective: Objective,
    point: Iterate,
    slope: Floats,
    updates: deque[tuple[Floats, Floats]],
    guess: Callable[[Floats], Floats],
) -> Floats:
    """Under a lasso, only the terms that are not held at zero take part."""
    free = np.ones(1) if objective.lasso is None else (point.theta != 0) | (slope != 0)
    pairs = list(updates) if free.all() else [(move * free, turn * free) for move, turn in updates]
    pairs = [(move, turn) for move, turn in pairs if move @ turn > 0]
    size = 1.0
    if pairs:
        move, turn = pairs[-1]
        size = float(move @ turn / (turn @ guess(turn)))
    step = -two_loop(slope, pairs, lambda right: size * guess(right)) * free
    if objective.lasso is not None:  # a term may leave zero only downhill
        step[(point.theta == 0) & (step * slope > 0)] = 0
    return step


def _line_search(objective: Objective, point: Iterate, slope: Floats, step: Floats) -> Iterate:
    """Halve the step until the objective falls. A lasso's term stops at zero on its way across."""
    length = min(1.0, max(10.0, np.abs(point.theta).max()) / np.abs(step).max())
    for _ in range(50):
        theta = point.theta + length * step
        if objective.lasso is not None:
            theta[(theta * point.theta < 0) & (objective.lasso > 0)] = 0
        reached = objective.at(theta, False)
        promised = min(1e-4 * float(slope @ (theta - point.theta)), 0)
        if reached.value <= point.value + promised + 1e-14 * abs(point.value):
            return reached
        length /= 2
    raise not_converged()
