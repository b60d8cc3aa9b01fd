"""Linear algebra: a Cholesky solve, a step under a lasso or bounds, and collinear columns."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from logitd.arrays import Floats, Mask, Singles
from logitd.errors import Invalid

_SMALL_TRIANGLE = 64  # which LAPACK inverts in too short a time to hold up another thread
_SINGLE_JITTERS = (1e-6, 1e-4, 1e-2, 1)  # from ten times the rounding of single precision


def not_converged() -> Invalid:
    return Invalid(
        "not_converged",
        "The fit did not converge, so nothing was stored. Try penalty=l2, or leave out columns "
        "that are nearly collinear or hold extreme values.",
    )


class Factored:
    """A symmetric matrix that should be positive definite, ready to solve with.

    What a smooth fit does at every step is numpy's. Scipy's LAPACK holds the interpreter's lock,
    so the folds would wait for each other. It reads by columns, and so is given the upper factor.
    """

    def __init__(self, matrix: Floats, jitter: float = 0) -> None:
        """Rounding can leave it just short of definite: its diagonal then grows until it is."""
        while jitter < 1:
            padded = matrix.copy() if jitter else matrix
            if jitter:
                np.fill_diagonal(padded, matrix.diagonal() * (1 + jitter) + 1e-200)
            with suppress(np.linalg.LinAlgError):
                self.lower: Floats = np.asarray(np.linalg.cholesky(padded.T))
                if np.isfinite(self.pivots).all():
                    return
            jitter = max(10 * jitter, 1e-14)
        raise not_converged()

    @property
    def pivots(self) -> Floats:
        """Each diagonal entry, less what the columns before it explain."""
        pivots: Floats = self.lower.diagonal() ** 2
        return pivots

    def solve(self, right: Floats) -> Floats:
        solution: Floats = lapack.dpotrs(self.lower.T, right)[0]
        return solution

    def inverse(self) -> Floats:
        upper = lapack.dpotri(self.lower.T)[0]
        inverse: Floats = upper + upper.T
        np.fill_diagonal(inverse, upper.diagonal())
        return inverse

    def whiten(self, right: Floats) -> Floats:
        """The Cholesky factor's inverse, times some columns."""
        whitened: Floats = lapack.dtrtrs(self.lower.T, right, trans=1)[0]
        return whitened


def inverse_root(matrix: Singles, ridge: Floats) -> Singles:
    """The inverse R of the Cholesky factor of matrix + diag(ridge), so that their inverse is R'R.

    It is for an estimate of a Hessian, which single precision does not make much rougher.
    """
    for jitter in _SINGLE_JITTERS:
        padded = matrix.copy()
        np.fill_diagonal(padded, matrix.diagonal() * (1 + jitter) + ridge)
        with suppress(np.linalg.LinAlgError):
            return _invert_root(padded)
    raise not_converged()


def _invert_root(matrix: Singles) -> Singles:
    """In place, and by halves, so that nearly all the work is in matrix products."""
    if len(matrix) <= _SMALL_TRIANGLE:
        lower, failed = lapack.spotrf(matrix, lower=True)
        if failed:
            raise np.linalg.LinAlgError
        matrix[:] = lapack.strtri(lower, lower=True)[0]
        return matrix
    half = len(matrix) // 2
    first = _invert_root(matrix[:half, :half])
    across = matrix[half:, :half] @ first.T
    matrix[half:, half:] -= across @ across.T
    second = _invert_root(matrix[half:, half:])
    matrix[half:, :half], matrix[:half, half:] = -second @ (across @ first), 0
    return matrix


class Curvature:
    """A Hessian, or an estimate that BFGS keeps up. Only the first matrix is ever factored."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = self._first = matrix
        self._updates: list[tuple[Floats, Floats]] = []

    @cached_property
    def _factored(self) -> Factored:
        return Factored(self._first)

    def update(self, move: Floats, turn: Floats) -> None:
        """Become the nearest curvature that explains how the gradient turned over a move."""
        expected = self.matrix @ move
        if move @ turn > 1e-3 * (move @ expected) > 0:
            pair = np.array([turn, expected])
            self.matrix = self.matrix + (pair.T / [move @ turn, -(move @ expected)]) @ pair
            self._updates.append((move, turn))

    def solve(self, right: Floats) -> Floats:
        return two_loop(right, self._updates, self._factored.solve)


def two_loop(
    right: Floats, updates: Sequence[tuple[Floats, Floats]], solve_first: Callable[[Floats], Floats]
) -> Floats:
    """Solve with a first curvature and its BFGS updates: each a move, and the gradient's turn."""
    amounts = []
    for move, turn in reversed(updates):
        curvature = move @ turn
        amounts.append((move @ right / curvature, curvature))
        right = right - amounts[-1][0] * turn
    solution = solve_first(right)
    for move, turn in updates:
        amount, curvature = amounts.pop()
        solution += move * (amount - turn @ solution / curvature)
    return solution


def bounded_step(hessian: Floats, step: Floats, beta: Floats, rising: Floats) -> Floats:
    """The step nearest to Newton's, in the Hessian's metric, that keeps rising @ beta >= 0.

    The multipliers of those bounds solve a least-squares problem in which none is negative.
    """
    if (rising @ (beta + step) >= 0).all():
        return step
    from scipy.optimize import nnls  # few fits need it, and it is a tenth of a runner's start

    factored = Factored(hessian)
    multipliers = nnls(factored.whiten(rising.T), -factored.whiten(hessian @ (beta + step)))[0]
    return step + factored.solve(rising.T @ multipliers)


def lasso_step(hessian: Floats, gradient: Floats, beta: Floats, lasso: Floats) -> Floats:
    """The step d that minimises  gradient'd + d'Hd / 2 + sum(lasso * |beta + d|).

    With the signs fixed this is a linear solve, so an active-set search finds the signs. Terms
    outside the set are exactly zero.
    """

    def model(point: Floats) -> float:
        step = point - beta
        return float(step @ (gradient + hessian @ step / 2) + lasso @ np.abs(point))

    point, settled = beta.copy(), False
    for _ in range(100 + 10 * len(beta)):
        slope = gradient + hessian @ (point - beta)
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
                return point - beta
            entering = entering[willing] if willing.any() else entering[:1]

        crossing = np.flatnonzero(((point + move) * signs < 0) & (lasso > 0))
        settled = not len(crossing)
        options = [point + move]
        options[0][crossing] = 0
        if not settled:  # stopping at the first zero always descends; clipping often does better
            distance = -point[crossing] / move[crossing]
            options.append(point + distance.min() * move)
            options[1][crossing[distance.argmin()]] = 0
        point = min(options, key=model)
    return point - beta


def is_clearly_independent(gram: Floats) -> bool:
    return bool((Factored(gram, jitter=1e-13).pivots > 1e-8 * gram.diagonal() + 1e-100).all())


def independent_columns(gram: Floats) -> Mask:
    """A collinear term's pivot is nothing but the jitter, so it grows with the jitter.

    A term that no row has, as in an empty cell of an interaction, has not even that.
    """
    is_beyond = Factored(gram, jitter=4e-13).pivots < 2 * Factored(gram, jitter=1e-13).pivots
    return is_beyond & (gram.diagonal() > 0)


def distinct_columns(gram: Floats) -> Mask:
    centred = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
    alike = centred**2 >= np.outer(centred.diagonal(), centred.diagonal()) * (1 - 1e-12)
    return np.append(True, ~np.triu(alike, 1).any(axis=0))
