"""Smooths: a linear spline in one number, flat beyond its outer knots, and a surface over two."""

from itertools import combinations_with_replacement
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator

from logitd.arrays import Floats, weighted
from logitd.model.arrays import cell_totals
from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.effects.levels import level_axis
from logitd.model.expression import Axis, KnotAxis
from logitd.model.inputs import NumberInput

_FAR = 25  # standard deviations
_COMMON = 0.25  # of the rows
_DECAY, _SLOW = 1.25, 4
"""A ridge on cosines that shrink as frequency ** -1 penalises a curve's slope, and as ** -2 its
curvature. Both figures were tuned on the tables of the accuracy benchmark."""
_EVERYWHERE = 0.02
"""So much of the rows' weight is spread over all cells, which keeps those with no rows tame."""


def cosines(count: int) -> tuple[Floats, Floats]:
    """The cosine basis over so many points, each function of variance 1, and its frequencies."""
    frequencies = np.arange(1.0, count)
    return np.sqrt(2) * np.cos(
        np.pi * np.outer(np.arange(count) + 0.5, frequencies) / count
    ), frequencies


def _rising(knots: list[float]) -> list[float]:
    if len(knots) < 2 or knots != sorted(set(knots)):
        raise ValueError("there must be two or more knots, each above the last")
    return knots


Knots = Annotated[list[float], AfterValidator(_rising)]


def knot_axis(scope: Scope, name: str, knots: list[float]) -> KnotAxis:
    return KnotAxis(scope.input(name, NumberInput).name, tuple(knots))


class Curve(Effect):
    kind: Literal["curve"] = "curve"
    """A curve in a number, with a value at each knot."""
    knots: Knots
    """Where the curve may bend."""

    def axes(self, scope: Scope) -> tuple[Axis, ...]:
        return (knot_axis(scope, self.inputs[0], self.knots),)

    def terms(self, scope: Scope, sample: Sample) -> Terms:
        """A line, a cosine basis that shrinks with frequency, and a jump at each common value.

        The cosines go by the knots' ranks, so they are closest where the values are. The line stops
        short of outliers, which have a jump of their own. Each family is a variance component.
        """
        feature, knots = scope.input(self.inputs[0], NumberInput), np.array(self.knots)
        corners = self.corners(scope, sample.columns)
        masses = cell_totals(corners, sample.weights, len(knots) + 1)[:-1]
        masses /= masses.sum()
        distances = (knots - feature.mean) / (feature.sd or 1)
        is_far = np.abs(distances) > _FAR
        near = distances[~is_far] if not is_far.all() else np.zeros(1)
        line, ranks = distances.clip(near.min(), near.max()), np.linspace(-1.7, 1.7, len(knots))
        cosine_basis, frequencies = cosines(len(knots))
        jumps = np.eye(len(knots))[:, is_far | (masses > _COMMON)]
        basis = np.column_stack([line, ranks, cosine_basis * frequencies**-_DECAY, jumps])
        families = ["line", "slow", *("slow" if x <= _SLOW else "fast" for x in frequencies)]
        basis = np.vstack([basis - masses @ basis, np.zeros(basis.shape[1])])
        return Terms(basis, families=[*families, *["jump"] * jumps.shape[1]])

    def grids(self, scope: Scope) -> list[dict[float | str, Any]]:
        return [{knot: knot for knot in self.knots}]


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
