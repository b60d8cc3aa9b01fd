"""Intervals and tests from the profile of the penalised likelihood, as R's logistf gives them."""

import math
from dataclasses import replace

import numpy as np

from logitd.model.covariance import Z_95
from logitd.model.expression import Floats
from logitd.training.fit.algebra import Factored, not_converged
from logitd.training.fit.linear import Fitted
from logitd.training.fit.solvers import newton


def likelihood_ratio(fitted: Fitted, terms: slice, covariance: Floats) -> float:
    """Twice the objective's rise when these terms are held at zero."""
    best = fitted.solution.point
    held = np.eye(len(best.theta))[terms]
    start = best.theta - covariance[:, terms] @ Factored(covariance[terms, terms]).solve(
        best.theta[terms]
    )
    point = newton(replace(fitted.objective, held=held), start, hessians="as_needed").point
    return 2 * max(point.value - best.value, 0)


class ProfileLikelihood:
    """The best objective that can be had with one coefficient held at a given value."""

    def __init__(self, fitted: Fitted, combination: Floats, covariance: Floats) -> None:
        self.objective = replace(fitted.objective, held=combination[None])
        self.combination = combination
        self.best = fitted.solution.point
        self.estimate = float(combination @ self.best.theta)
        self.variance = float(combination @ covariance @ combination)
        self.direction = covariance @ combination / self.variance

    def at(self, value: float, near: Floats | None = None) -> tuple[float, float, Floats]:
        """The root of twice the objective's rise, that root's slope, and the best theta there."""
        start = self.best.theta if near is None else near
        start = start + self.direction * (value - self.combination @ start)
        point = newton(self.objective, start, hessians="as_needed").point
        root = math.sqrt(2 * max(point.value - self.best.value, 1e-300))
        return root, float(point.gradient @ self.direction) / root, point.theta

    def limit(self, side: int) -> float:
        """Where the root reaches 1.96: Newton's method, kept inside a bracket."""
        inside, outside, near = 0.0, math.inf, None
        distance = math.sqrt(self.variance)
        for _ in range(60):
            root, slope, near = self.at(self.estimate + side * distance, near)
            inside, outside = (distance, outside) if root < Z_95 else (inside, distance)
            guess = distance + (Z_95 - root) / max(side * slope, 1e-300)
            if abs(root - Z_95) < 1e-4:
                return self.estimate + side * guess
            if outside - inside < 1e-7 * inside:
                return self.estimate + side * distance
            ceiling = min(outside, 3 * distance)
            distance = guess if inside < guess < ceiling else (inside + ceiling) / 2
        raise not_converged()
