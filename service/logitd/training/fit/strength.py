"""Choosing a penalty's strength out of sample.

Where rows are independent and a Hessian is at hand, that is by leave-one-out loss, which needs no
refits. Elsewhere it is by the loss on the folds.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitd.model.expression import Floats
from logitd.training.fit.objective import Penalty
from logitd.training.fit.problem import LinearProblem
from logitd.training.folds import Fold

_TOLERANCE = 1e-10
_FOLD_TOLERANCE = 3e-6


class Chosen(NamedTuple):
    penalty: Penalty
    theta: Floats
    """Near the minimum under that penalty."""
    fold_thetas: list[Floats]
    """If folds chose: each one's fit, at the strength that the other folds favour."""


def choose(problem: LinearProblem, penalty: Penalty, folds: Sequence[Fold]) -> Chosen:
    """On the folds, if there are any."""
    if folds:
        return _by_folds(problem, penalty, folds)
    if not problem.is_sparse:
        return by_leaving_one_out(problem, penalty)
    data = problem.data  # no row can be held out, so the prior is worth one observation
    unit = penalty._replace(strength=data.census.observation / data.weight)
    return Chosen(unit, data.base_rate_theta(), [])


def by_leaving_one_out(
    problem: LinearProblem, penalty: Penalty, start: Floats | None = None
) -> Chosen:
    thetas: dict[float | None, Floats | None] = {None: start}

    def loss_at(strength: float, neighbour: float | None) -> float:
        objective = problem.objective(penalty._replace(strength=strength))
        solution = problem.minimise(objective, thetas[neighbour], _TOLERANCE)
        thetas[strength] = solution.theta
        covariance = objective.covariance(solution.end)
        return problem.data.leave_one_out_loss(solution.theta, covariance)

    strength, nearest = _walk(problem, penalty, loss_at)
    return Chosen(penalty._replace(strength=strength), np.asarray(thetas[nearest]), [])


def _by_folds(problem: LinearProblem, penalty: Penalty, folds: Sequence[Fold]) -> Chosen:
    thetas: dict[float, list[Floats]] = {}
    losses: dict[float, list[float]] = {}

    def loss_at(strength: float, neighbour: float | None) -> float:
        thetas[strength], losses[strength] = [], []
        for at, fold in enumerate(folds):
            kept = problem.weighted_by(fold.kept)
            start = None if neighbour is None else thetas[neighbour][at]
            objective = kept.objective(penalty._replace(strength=strength))
            theta = kept.minimise(objective, start, _FOLD_TOLERANCE).theta
            thetas[strength].append(theta)
            losses[strength].append(
                replace(problem.data, weigh=fold.held_out).sweep(theta, False).loss
            )
        return sum(losses[strength])

    strength, nearest = _walk(problem, penalty, loss_at)
    favoured = [
        min(losses, key=lambda tried: sum(losses[tried]) - losses[tried][at])
        if len(folds) > 1
        else nearest
        for at in range(len(folds))
    ]
    own = [thetas[tried][at] for at, tried in enumerate(favoured)]
    return Chosen(penalty._replace(strength=strength), np.mean(thetas[nearest], axis=0), own)


def _walk(
    problem: LinearProblem, penalty: Penalty, loss_at: Callable[[float, float | None], float]
) -> tuple[float, float]:
    """The best strength, and the nearest that was tried.

    The search walks along a geometric grid, from `penalty.strength` if that is set. `loss_at` is
    also told a neighbouring strength that was tried, from whose fit it can start.
    """
    observations = problem.data.weight / problem.data.census.observation
    # A lasso's loss jumps as terms enter, so its grid is finer and its walk more patient.
    factor, patience = (1.6, 2 if problem.is_sparse else 3) if penalty.l1_ratio else (3.0, 1)
    lowest, highest = min(0.1, 10 / observations) / observations, 10.0
    first = min((1 if problem.is_sparse else 3) / observations, 1)
    if penalty.l1_ratio:
        highest = min(_emptying_strength(problem) / penalty.l1_ratio, highest)
        lowest, first = highest / 1e4, highest / factor
    first = penalty.strength or first

    def strength(place: float) -> float:
        return float(first * factor**place)

    def is_allowed(place: int) -> bool:
        return lowest <= strength(place) <= highest * 1.001

    losses, best = {0: loss_at(strength(0), None)}, 0
    for direction in (1, -1):
        place = direction
        while (place - best) * direction <= patience and is_allowed(place):
            losses[place] = loss_at(strength(place), strength(place - direction))
            best = min(best, place, key=losses.__getitem__)
            place += direction

    between = 0.0  # the minimum of a parabola through three losses
    if not penalty.l1_ratio and {best - 1, best + 1} <= losses.keys():
        below, here, above = (losses[best + side] for side in (-1, 0, 1))
        between = (below - above) / (2 * max(below - 2 * here + above, 1e-300))
    return strength(best + between), strength(best)


def _emptying_strength(problem: LinearProblem) -> float:
    """The weakest lasso that leaves nothing but the intercept."""
    data = problem.data.without_outliers() if problem.data.census.outliers else problem.data
    gradient = data.sweep(data.base_rate_theta(), with_hessian=False).gradient
    return max(float(np.abs(gradient[1:]).max()) / data.weight, 1e-9)
