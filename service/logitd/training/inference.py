"""The coefficient table in the user's units, and the summary of the fit."""

import math
from dataclasses import replace
from statistics import NormalDist
from typing import Literal

import numpy as np

from logitd.model.expression import Floats
from logitd.model.version import Coefficient, Fit
from logitd.training.fitting import Fitted
from logitd.training.linear import not_converged
from logitd.training.solvers import newton

_Z = NormalDist().inv_cdf(0.975)


def infer(fitted: Fitted, solver: str) -> tuple[list[Coefficient], Fit]:
    objective, solution, penalty = fitted.objective, fitted.solution, fitted.penalty
    to_user = fitted.design.to_user_units()
    covariance = objective.covariance(solution.point._replace(theta=solution.theta))
    estimates = (to_user @ solution.theta).tolist()
    errors = np.sqrt(to_user.multiply(to_user @ covariance).sum(axis=1)).tolist()

    method: Literal["wald", "profile", "bayesian"] | None
    method = "profile" if objective.firth else "bayesian" if penalty.strength else "wald"
    method = None if penalty.l1_ratio else method
    labels = ["(Intercept)", *(term.label for term in fitted.design.terms)]
    coefficients = []
    for place, (label, estimate, error) in enumerate(zip(labels, estimates, errors, strict=True)):
        if method is None:
            coefficients.append(Coefficient.of(label, estimate))
            continue
        low, high, z = estimate - _Z * error, estimate + _Z * error, estimate / error
        if method == "profile":
            profile = _Profile(fitted, to_user[[place]].toarray()[0], covariance)
            low, high, z = profile.limit(-1), profile.limit(1), profile.at(0)[0]
        p_value = None if method == "bayesian" else math.erfc(abs(z) / math.sqrt(2))
        coefficients.append(Coefficient.of(label, estimate, error, p_value, low, high))

    # A penalised term counts for less than one parameter.
    parameters = float(np.count_nonzero(covariance.diagonal()))
    if objective.ridge is not None:
        parameters -= float(np.vdot(covariance, objective.ridge))
    data, deviance = objective.data, 2 * solution.point.loss
    return coefficients, Fit(
        solver=solver,
        penalty=penalty.kind,
        strength=penalty.strength or None,
        l1_ratio=penalty.l1_ratio if penalty.kind == "elasticnet" else None,
        ci_method=method,
        iterations=len(solution.trace) - 1,
        deviance=deviance,
        null_deviance=-2 * sum(weight * math.log(weight / data.weight) for weight in data.outcomes),
        aic=deviance + 2 * parameters,
        loss_trace=[value / data.weight for value in solution.trace],
    )


class _Profile:
    """The best objective that can be had with one coefficient held at a given value."""

    def __init__(self, fitted: Fitted, combination: Floats, covariance: Floats) -> None:
        self.objective = replace(fitted.objective, held=combination)
        self.combination = combination
        self.best = fitted.solution.point
        self.estimate = float(combination @ self.best.theta)
        self.variance = float(combination @ covariance @ combination)
        self.direction = covariance @ combination / self.variance

    def at(self, value: float, near: Floats | None = None) -> tuple[float, float, Floats]:
        """The root of twice the objective's rise, that root's slope, and the best theta there."""
        start = self.best.theta if near is None else near
        start = start + self.direction * (value - self.combination @ start)
        point = newton(self.objective, start, end_exact=False).point
        root = math.sqrt(2 * max(point.value - self.best.value, 1e-300))
        return root, float(point.gradient @ self.direction) / root, point.theta

    def limit(self, side: int) -> float:
        """Where the root reaches 1.96: Newton's method, kept inside a bracket."""
        inside, outside, near = 0.0, math.inf, None
        distance = math.sqrt(self.variance)
        for _ in range(60):
            root, slope, near = self.at(self.estimate + side * distance, near)
            inside, outside = (distance, outside) if root < _Z else (inside, distance)
            guess = distance + (_Z - root) / max(side * slope, 1e-300)
            if abs(root - _Z) < 1e-4:
                return self.estimate + side * guess
            if outside - inside < 1e-7 * inside:
                return self.estimate + side * distance
            ceiling = min(outside, 3 * distance)
            distance = guess if inside < guess < ceiling else (inside + ceiling) / 2
        raise not_converged()
