"""Choosing a penalty's strength by leave-one-out loss, which needs no refits and no seed."""

import numpy as np

from logitd.model.expression import Floats
from logitd.training.design import Design
from logitd.training.likelihood import Likelihood
from logitd.training.narrowing import minimise
from logitd.training.objective import Penalty

_TOLERANCE = 1e-10


def choose_strength(
    data: Likelihood, design: Design, penalty: Penalty, start: Floats
) -> tuple[Penalty, Floats]:
    """The penalty at its best strength, and a theta near its minimum.

    The search walks along a geometric grid, from `penalty.strength` if that is set.
    """
    # A lasso's loss jumps as terms enter, so its grid is finer and its walk more patient.
    factor, patience = (1.6, 3) if penalty.l1_ratio else (3.0, 1)
    lowest, highest = min(0.1, 10 / data.weight) / data.weight, 10.0
    if penalty.l1_ratio:
        highest = min(_emptying_strength(data, design) / penalty.l1_ratio, highest)
        lowest = highest / 1e4
    first = penalty.strength or (highest / factor if penalty.l1_ratio else min(3 / data.weight, 1))
    losses: dict[int, float] = {}
    thetas = {0: start}

    def try_place(place: int, neighbour: int) -> None:
        tried = penalty._replace(strength=first * factor**place)
        found = minimise(data, design, tried, thetas[neighbour], _TOLERANCE)
        thetas[place], objective, solution = found
        covariance = objective.covariance(solution.point._replace(theta=solution.theta))
        losses[place] = objective.data.leave_one_out_loss(solution.theta, covariance)

    try_place(0, 0)
    best = 0
    for direction in (1, -1):
        place = direction
        while (place - best) * direction <= patience and (
            lowest <= first * factor**place <= highest * 1.001
        ):
            try_place(place, place - direction)
            best = min(best, place, key=losses.__getitem__)
            place += direction

    between = 0.0
    if not penalty.l1_ratio and {best - 1, best + 1} <= losses.keys():
        below, here, above = (losses[best + side] for side in (-1, 0, 1))
        between = (below - above) / (2 * max(below - 2 * here + above, 1e-300))
    return penalty._replace(strength=first * factor ** (best + between)), thetas[best]


def _emptying_strength(data: Likelihood, design: Design) -> float:
    """The weakest lasso that leaves nothing but the intercept."""
    gradient = data.sweep(data.base_rate_theta(), with_hessian=False).gradient
    return max(float((np.abs(gradient[1:]) / design.lasso_shape[1:]).max()) / data.weight, 1e-9)
