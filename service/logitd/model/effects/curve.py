"""A number's smooth effect: straight between knots, and flat beyond the outer ones."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator

from logitd.model.arrays import cell_totals
from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.expression import Axis, Floats, KnotAxis
from logitd.model.inputs import NumberInput

_FAR = 25  # standard deviations
_COMMON = 0.25


def cosines(count: int) -> tuple[Floats, Floats]:
    """(points, waves) of variance 1 over so many points, and each wave's number of half periods."""
    speeds = np.arange(1.0, count)
    return np.sqrt(2) * np.cos(np.pi * np.outer(np.arange(count) + 0.5, speeds) / count), speeds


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
        """A line, waves that are the smaller the faster they are, and a jump at each common value.

        The waves go by the knots' ranks, so they are closest where the values are. The line stops
        short of outliers, which have a jump of their own.
        """
        feature, knots = scope.input(self.inputs[0], NumberInput), np.array(self.knots)
        corners = self.corners(scope, sample.columns)
        masses = cell_totals(corners, sample.weights, len(knots) + 1)[:-1]
        masses /= masses.sum()
        distances = (knots - feature.mean) / (feature.sd or 1)
        is_far = np.abs(distances) > _FAR
        near = distances[~is_far] if not is_far.all() else np.zeros(1)
        line, ranks = distances.clip(near.min(), near.max()), np.linspace(-1.7, 1.7, len(knots))
        waves, speeds = cosines(len(knots))
        jumps = np.eye(len(knots))[:, is_far | (masses > _COMMON)]
        basis = np.column_stack([line, ranks, waves * speeds**-1.25, jumps])
        families = ["line", "bend", *("bend" if speed <= 4 else "ripple" for speed in speeds)]
        basis = np.vstack([basis - masses @ basis, np.zeros(basis.shape[1])])
        return Terms(basis, families=[*families, *["jump"] * jumps.shape[1]])

    def grids(self, scope: Scope) -> list[dict[float | str, Any]]:
        return [{knot: knot for knot in self.knots}]
