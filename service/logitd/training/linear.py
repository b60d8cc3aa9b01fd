"""The small linear algebra of a step: a Cholesky solve, and its version under a lasso."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from logitd.errors import Invalid
from logitd.model.expression import Floats


def not_converged() -> Invalid:
    return Invalid(
        "not_converged",
        "The fit did not converge, so nothing was stored. Try penalty=l2, or leave out columns "
        "that nearly repeat others or hold extreme values.",
    )


class Factored:
    """A symmetric matrix that should be positive definite, ready to solve with."""

    def __init__(self, matrix: Floats, jitter: float = 0) -> None:
        """Rounding can leave it just short of definite: its diagonal then grows until it is."""
        while jitter < 1:
            padded = matrix.copy()
            if jitter:
                np.fill_diagonal(padded, matrix.diagonal() * (1 + jitter) + 1e-200)
            self._lower, failed = lapack.dpotrf(padded.T, lower=True, overwrite_a=True)
            if not failed and np.isfinite(self.pivots).all():
                return
            jitter = max(10 * jitter, 1e-14)
        raise not_converged()

    @property
    def pivots(self) -> Floats:
        """Each diagonal entry, less what the columns before it explain."""
        pivots: Floats = self._lower.diagonal() ** 2
        return pivots

    def solve(self, right: Floats) -> Floats:
        solution: Floats = lapack.dpotrs(self._lower, right, lower=True)[0]
        return solution

    def inverse(self) -> Floats:
        lower = lapack.dpotri(self._lower, lower=True)[0]
        inverse: Floats = lower + lower.T
        np.fill_diagonal(inverse, lower.diagonal())
        return inverse


class Curvature:
    """A Hessian, or an estimate that BFGS keeps up. Only the first matrix is ever factored."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = self._first = matrix
        self._updates: list[tuple[Floats, Floats]] = []

    @cached_property
    def _factored(self) -> Factored:
        return Factored(self._first)

    def update(self, moved: Floats, turned: Floats) -> None:
        """Become the nearest curvature that explains how the gradient turned over a move."""
        expected = self.matrix @ moved
        if moved @ turned > 1e-3 * (moved @ expected) > 0:
            pair = np.array([turned, expected])
            self.matrix = self.matrix + (pair.T / [moved @ turned, -(moved @ expected)]) @ pair
            self._updates.append((moved, turned))

    def solve(self, right: Floats) -> Floats:
        """By the two-loop recursion over the updates."""
        shares = []
        for moved, turned in reversed(self._updates):
            shares.append(moved @ right / (moved @ turned))
            right = right - shares[-1] * turned
        solution = self._factored.solve(right)
        for moved, turned in self._updates:
            solution += moved * (shares.pop() - turned @ solution / (moved @ turned))
        return solution


def lasso_step(hessian: Floats, gradient: Floats, theta: Floats, lasso: Floats) -> Floats:
    """The step d that minimises  gradient'd + d'Hd / 2 + sum(lasso * |theta + d|).

    With the signs fixed this is a linear solve, so an active-set search finds the signs. Terms
    outside the set are exactly zero.
    """

    def model(point: Floats) -> float:
        step = point - theta
        return float(step @ (gradient + hessian @ step / 2) + lasso @ np.abs(point))

    point, settled = theta.copy(), False
    for _ in range(100 + 10 * len(theta)):
        slope = gradient + hessian @ (point - theta)
        signs = np.sign(point)
        held = (point != 0) | (lasso == 0)
        pull = np.where(held, 0, np.abs(slope) - lasso * (1 + 1e-9))
        entering = np.argsort(-pull)[: min(np.count_nonzero(pull > 0), max(held.sum(), 8))]
        if settled and not len(entering):
            break
        if not settled:
            entering = entering[:0]
        signs[entering] = -np.sign(slope[entering])
        while True:
            active = np.union1d(np.flatnonzero(held), entering)
            move = np.zeros(len(point))
            factored = Factored(hessian[np.ix_(active, active)], jitter=1e-12)
            move[active] = -factored.solve((slope + lasso * signs)[active])
            willing = move[entering] * signs[entering] > 0
            if willing.all():
                break
            if len(entering) == 1:  # only rounding can turn a lone term back
                return point - theta
            entering = entering[willing] if willing.any() else entering[:1]

        crossing = np.flatnonzero(((point + move) * signs < 0) & (lasso > 0))
        settled = not len(crossing)
        options = [point + move]
        options[0][crossing] = 0
        if not settled:  # stopping at the first zero always descends; clipping often does better
            reach = -point[crossing] / move[crossing]
            options.append(point + reach.min() * move)
            options[1][crossing[reach.argmin()]] = 0
        point = min(options, key=model)
    return point - theta
