"""Whether an input has no value, which may itself predict the outcome."""

import math
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np

from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.expression import Axis, CodeAxis, GapAxis
from logitd.model.inputs import MISSING_LABEL, AnyInput, NumberInput
from logitd.options import TrainOptions

_ENOUGH_ROWS = 5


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
