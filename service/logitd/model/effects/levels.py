"""A category with a coefficient for each level."""

import math
from collections.abc import Iterator
from typing import Literal, Self

import numpy as np

from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.expression import Axis, CodeAxis
from logitd.model.inputs import MISSING_LABEL, AnyInput, CategoryInput
from logitd.options import TrainOptions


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
