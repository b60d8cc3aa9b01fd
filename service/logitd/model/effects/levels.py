"""The effects that have a value for each label: a level, a part of a date, or being missing."""

import math
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np

from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.expression import Axis, CodeAxis, GapAxis
from logitd.model.inputs import MISSING_LABEL, AnyInput, CategoryInput, DateInput, NumberInput
from logitd.model.inputs.date import NO_DATE, PARTS, PartName
from logitd.options import TrainOptions

_ENOUGH_ROWS = 5


def level_axis(scope: Scope, name: str) -> CodeAxis:
    """A point for each level. Missing and unknown values share the last."""
    count = len(scope.input(name, CategoryInput).levels)
    return CodeAxis(name, count + 1, np.minimum(np.arange(count + 2), count))


def level_term(name: str, level: str) -> str:
    """A level that is spelled like the term for missing values stands in quotes."""
    return f'{name}="{level}"' if level == MISSING_LABEL else f"{name}={level}"


class PerLevel(Effect):
    kind: Literal["levels"] = "levels"
    """A value for each level of a category."""

    @classmethod
    def plan(cls, feature: AnyInput, options: TrainOptions) -> Iterator[Self]:
        if isinstance(feature, CategoryInput) and len(feature.levels) > 1:
            yield cls(name=feature.name, inputs=[feature.name])

    def axes(self, scope: Scope) -> tuple[Axis, ...]:
        return (level_axis(scope, self.inputs[0]),)

    def bins(self, scope: Scope) -> list[float | str]:
        return list(scope.input(self.inputs[0], CategoryInput).levels)

    def terms(self, scope: Scope, sample: Sample) -> Terms:
        """Two levels are penalised like the same column written as 0 and 1."""
        feature = scope.input(self.inputs[0], CategoryInput)
        variance = math.prod(feature.shares) * (1 - feature.missing_rate)
        return Terms(
            basis=None,
            names=[level_term(feature.name, level) for level in feature.levels],
            scale=math.sqrt(variance) if len(feature.levels) == 2 else 1.0,
            shares=feature.shares,
            reference=feature.codes.get(feature.reference or ""),
        )


class Calendar(Effect):
    kind: Literal["calendar"] = "calendar"
    """A value for each hour, weekday or month. One that training never saw counts as average."""
    part: PartName
    """Which part of the date."""

    @classmethod
    def plan(cls, feature: AnyInput, options: TrainOptions) -> Iterator[Self]:
        if isinstance(feature, DateInput):
            for part in feature.shares:
                yield cls(name=f"{part}({feature.name})", inputs=[feature.name], part=part)

    def axes(self, scope: Scope) -> tuple[Axis, ...]:
        part, seen = PARTS[self.part], list(self._shares(scope))
        points = np.full(len(part.labels), len(seen))
        points[seen] = np.arange(len(seen))
        by_code = np.append(points[part.place(np.arange(NO_DATE))], len(seen))
        return (CodeAxis(self.inputs[0], len(seen) + 1, by_code),)

    def terms(self, scope: Scope, sample: Sample) -> Terms:
        shares, labels = self._shares(scope), PARTS[self.part].labels
        names = [f"{self.name}={labels[place]}" for place in shares]
        return Terms(None, names, shares=list(shares.values()), reference=0)

    def grids(self, scope: Scope) -> list[dict[float | str, Any]]:
        stride, labels = PARTS[self.part]
        return [{labels[place]: place * stride for place in self._shares(scope)}]

    def _shares(self, scope: Scope) -> dict[int, float]:
        """Of the labels that training saw, by their places."""
        shares = scope.input(self.inputs[0], DateInput).shares[self.part]
        return {place: share for place, share in enumerate(shares) if share}


class IsMissing(Effect):
    kind: Literal["missing"] = "missing"
    """What a missing value adds to the input's average."""

    is_main = False

    @classmethod
    def of(cls, name: str, coefficient: float = 0) -> Self:
        return cls(name=f"{name}={MISSING_LABEL}", inputs=[name], values=[coefficient, 0])

    @classmethod
    def plan(cls, feature: AnyInput, options: TrainOptions) -> Iterator[Self]:
        if 0 < feature.missing_rate < 1:
            yield cls.of(feature.name)

    def axes(self, scope: Scope) -> tuple[Axis, ...]:
        feature = scope.inputs[self.inputs[0]]
        if isinstance(feature, NumberInput):
            return (GapAxis(feature.name),)
        present = np.arange(feature.unknown_value + 1) != feature.missing_value
        return (CodeAxis(feature.name, 2, present.astype(np.intp)),)

    def terms(self, scope: Scope, sample: Sample) -> Terms:
        """With few missing values of either outcome, a prior keeps the coefficient finite.

        The prior widens with their number: one blank teaches next to nothing, and forty that all
        have one outcome are believed.
        """
        blanks = sample.missing[self.inputs[0]]
        variance = min(blanks.sum() / 4, 25) if blanks.min() < _ENOUGH_ROWS - 1e-6 else math.inf
        return Terms(np.array([[1.0], [0.0]]), [self.name], prior_variance=variance)

    def grids(self, scope: Scope) -> list[dict[float | str, Any]]:
        return [{MISSING_LABEL: scope.inputs[self.inputs[0]].missing_value}]
