"""A number's smooth effect: a linear spline, which is flat beyond its outer knots."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator

from logitd.arrays import Floats
from logitd.model.arrays import cell_totals
from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.expression import Axis, KnotAxis
from logitd.model.inputs import NumberInput

_FAR = 25  # standard deviations
_COMMON = 0.25  # of the rows
_DECAY, _SLOW = 1.25, 4
"""A ridge on cosines that shrink as frequency ** -1 penalises a curve's slope, and as ** -2 its
curvature. Both figures were tuned on the tables of the accuracy benchmark."""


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
