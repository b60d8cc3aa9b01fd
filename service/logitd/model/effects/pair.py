"""What two inputs do together, beyond what each does alone."""

from itertools import combinations_with_replacement
from typing import Any, Literal

import numpy as np

from logitd.arrays import Floats, weighted
from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.effects.curve import Knots, cosines, knot_axis
from logitd.model.effects.levels import level_axis
from logitd.model.expression import Axis

_EVERYWHERE = 0.02
"""So much of the rows' weight is spread over all cells, which keeps those with no rows tame."""


def _margins(rows: int, columns: int) -> Floats:
    """(cells, points): the tables that vary along one axis alone, and are 0 at the last points."""
    known = np.outer(np.arange(rows) < rows - 1, np.arange(columns) < columns - 1).reshape(-1, 1)
    margins: Floats = (
        np.hstack([np.repeat(np.eye(rows), columns, 0), np.tile(np.eye(columns), (rows, 1))])
        * known
    )
    return margins


class Pair(Effect):
    kind: Literal["pair"] = "pair"
    """A surface over two inputs. It is 0 where either is missing or unknown."""
    knots: tuple[Knots | None, Knots | None]
    """Each input's knots, or null for a category."""

    def axes(self, scope: Scope) -> tuple[Axis, ...]:
        return tuple(
            knot_axis(scope, name, knots) if knots else level_axis(scope, name)
            for name, knots in zip(self.inputs, self.knots, strict=True)
        )

    def terms(self, scope: Scope, sample: Sample) -> Terms:
        """A tensor product of the inputs' bases, less all that one input alone could explain.

        A product shrinks with its frequency. Those that the rows tell most of come first.
        """
        shape = self.shape(scope)
        (left, left_frequencies), (right, right_frequencies) = map(self._basis, shape, self.knots)
        frequencies = np.sqrt(np.add.outer(left_frequencies**2, right_frequencies**2) / 2).ravel()
        basis = np.kron(left, right) / frequencies

        gram = self._gram(scope, sample)
        margins = _margins(*shape)
        across = margins.T @ (gram + np.eye(len(gram)) * _EVERYWHERE * gram.sum() / len(gram))
        normal = across @ margins
        normal += np.eye(len(normal)) * 1e-10 * normal.trace()  # both margins hold the constant
        basis -= margins @ np.linalg.solve(normal, across @ basis)

        information = np.einsum("ij,ij->j", gram @ basis, basis)
        order = np.argsort(-(information / information.max(initial=1e-300)).round(6), kind="stable")
        families = [
            "slow pair" if frequency <= 3 else "fast pair" for frequency in frequencies[order]
        ]
        return Terms(basis[:, order], families=families)

    @staticmethod
    def _basis(size: int, knots: list[float] | None) -> tuple[Floats, Floats]:
        """An axis's basis, which is 0 at its last point, and its frequencies."""
        if knots:
            basis, frequencies = cosines(len(knots))
        elif size == 3:
            basis, frequencies = np.array([[1.0], [-1.0]]), np.ones(1)
        else:
            basis, frequencies = np.sqrt(2) * np.eye(size - 1), np.ones(size - 1)
        return np.vstack([basis, np.zeros(len(frequencies))]), frequencies

    def _gram(self, scope: Scope, sample: Sample) -> Floats:
        """(cells, cells): the weighted sum over rows of their shares of two cells, multiplied."""
        corners, (_, columns) = self.corners(scope, sample.columns), (shape := self.shape(scope))
        size = shape[0] * columns
        gram = np.zeros(size * size)
        for one, other in combinations_with_replacement(corners, 2):
            products = weighted(weighted(sample.weights, one.shares), other.shares)
            gram += np.bincount(one.cells * size + other.cells, products, size * size) / (
                1 + (one is other)
            )
        return gram.reshape(size, size) + gram.reshape(size, size).T

    def grids(self, scope: Scope) -> list[dict[float | str, Any]]:
        return [
            {knot: knot for knot in knots} if knots else scope.inputs[name].grid()
            for name, knots in zip(self.inputs, self.knots, strict=True)
        ]
