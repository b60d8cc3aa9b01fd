"""A number that is cut into intervals, each with one value, as on a scorecard."""

import math
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from logitd.model.arrays import cell_totals
from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.expression import Axis, StepAxis
from logitd.model.inputs import NumberInput
from logitd.model.spelling import spell

_WALK, _CODE = 1.5, 3.0
"""Their sizes against a line of variance 1. They set only where the fit's variances start."""


class Steps(Effect):
    kind: Literal["steps"] = "steps"
    """A value for each interval of a number, and for each of its codes."""
    cuts: list[float]
    """The lowest value of each interval but the first."""
    codes: list[float] = []
    """Values far from all others, such as 9999, which are in no interval."""

    @model_validator(mode="after")
    def _cuts_rise(self) -> Self:
        if self.cuts != sorted(set(self.cuts)):
            raise ValueError("each cut must be above the last")
        return self

    @property
    def ordered_cells(self) -> slice:
        return slice(len(self.cuts) + 1)

    def axes(self, scope: Scope) -> tuple[Axis, ...]:
        name = scope.input(self.inputs[0], NumberInput).name
        return (StepAxis(name, tuple(self.cuts), tuple(self.codes)),)

    def terms(self, scope: Scope, sample: Sample) -> Terms:
        """A line in the intervals' ranks, a random walk away from it, and a jump at each code."""
        (size,), intervals = self.shape(scope), self.ordered_cells
        masses = cell_totals(self.corners(scope, sample.columns), sample.weights, size)[:-1]
        masses /= masses.sum() or 1
        ranks = np.cumsum(masses[intervals]) - masses[intervals] / 2
        walk = np.tri(len(ranks), len(self.cuts), -1) * np.sqrt(np.diff(ranks)) * _WALK
        ordered = np.column_stack([ranks * math.sqrt(12), walk])
        basis = np.zeros((size, size - 1))
        basis[intervals, intervals] = ordered - masses[intervals] @ ordered
        basis[len(ranks) : -1, len(ranks) :] = np.eye(len(self.codes)) * _CODE
        basis[:-1] -= masses @ basis[:-1]
        return Terms(
            basis, families=["line", *["walk"] * len(self.cuts), *["code"] * len(self.codes)]
        )

    def grids(self, scope: Scope) -> list[dict[float | str, Any]]:
        """An interval stands at its lowest value, and the first at a usual one."""
        ends = pairwise(["-inf", *map(spell, self.cuts), "inf"])
        labels = [f"[{low}, {high})".replace("[-inf", "(-inf") for low, high in ends]
        feature, end = scope.input(self.inputs[0], NumberInput), min(self.cuts, default=math.inf)
        seen = (x for x in reversed(feature.borders) if x < end and x not in self.codes)
        values = [next(seen, math.nextafter(end, -math.inf)), *self.cuts, *self.codes]
        return [dict(zip([*labels, *map(spell, self.codes)], values, strict=True))]
