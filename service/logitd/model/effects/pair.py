"""What two inputs do together, beyond what each does alone."""

from itertools import combinations_with_replacement
from typing import Any, Literal

import numpy as np

from logitd.model.arrays import weighted
from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.effects.curve import TUNE, Knots, cosines, knot_axis
from logitd.model.effects.levels import level_axis
from logitd.model.expression import Axis, Floats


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
        """Products of the inputs' waves or levels, less all that one input alone could explain."""
        (left, left_speeds), (right, right_speeds) = map(self._waves, self.shape(scope), self.knots)
        if TUNE["pmode"]:
            speeds = np.sqrt(np.add.outer(left_speeds**2, right_speeds**2) / 2).ravel()
        else:
            speeds = np.outer(left_speeds, right_speeds).ravel()
        kept = np.flatnonzero(speeds <= np.sort(speeds)[: TUNE["pterms"]][-1])
        basis = np.kron(left, right)[:, kept] * speeds[kept] ** -TUNE["pdecay"]

        rows, columns = len(left) - 1, len(right) - 1
        known = np.outer(np.arange(rows + 1) < rows, np.arange(columns + 1) < columns).ravel()
        margins = np.hstack(
            [
                np.repeat(np.eye(rows + 1), columns + 1, 0),
                np.tile(np.eye(columns + 1), (rows + 1, 1)),
            ]
        )
        margins *= known[:, None]
        gram = self._gram(scope, sample)
        gram += np.eye(len(gram)) * TUNE["ridge"] * gram.sum() / len(gram)  # for cells with no rows
        across = margins.T @ gram
        normal = across @ margins
        normal += np.eye(len(normal)) * 1e-10 * normal.trace()
        basis -= margins @ np.linalg.solve(normal, across @ basis)
        return Terms(
            basis, families=["pair" if x <= TUNE["pslow"] else "fine pair" for x in speeds[kept]]
        )

    @staticmethod
    def _waves(size: int, knots: list[float] | None) -> tuple[Floats, Floats]:
        """An axis's shapes, which are 0 at its last point, and how fast each varies."""
        if knots:
            waves, speeds = cosines(len(knots))
        elif size == 3:
            waves, speeds = np.array([[1.0], [-1.0]]), np.ones(1)
        else:
            waves, speeds = np.sqrt(2) * np.eye(size - 1), np.ones(size - 1)
        return np.vstack([waves, np.zeros(len(speeds))]), speeds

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
