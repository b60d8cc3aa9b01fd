"""A number with one coefficient."""

from collections.abc import Iterator
from typing import Literal, Self

import numpy as np

from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.expression import Expression, Number
from logitd.model.inputs import AnyInput, NumberInput
from logitd.options import TrainOptions


def number(scope: Scope, name: str) -> Number:
    """An input's value, with a missing one at the average."""
    return Number(name, scope.input(name, NumberInput).mean)


class Line(Effect):
    kind: Literal["line"] = "line"
    """A straight line in a number."""

    @classmethod
    def plan(cls, feature: AnyInput, options: TrainOptions) -> Iterator[Self]:
        if isinstance(feature, NumberInput) and feature.sd:
            yield cls(name=feature.name, inputs=[feature.name])

    def factor(self, scope: Scope) -> Expression:
        return number(scope, self.inputs[0])

    def centre(self, scope: Scope) -> float:
        return scope.input(self.inputs[0], NumberInput).mean

    def terms(self, scope: Scope, sample: Sample) -> Terms:
        return Terms(
            np.ones((1, 1)), [self.name], scope.input(self.inputs[0], NumberInput).sd or 1.0
        )
