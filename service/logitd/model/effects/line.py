"""A number with one coefficient."""

from collections.abc import Iterator
from typing import Literal, Self

import numpy as np

from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.expression import Expression, Number
from logitd.model.inputs import AnyInput, NumberInput
from logitd.options import TrainOptions


def number_input(scope: Scope, name: str) -> NumberInput:
    feature = scope.inputs[name]
    if not isinstance(feature, NumberInput):
        raise ValueError(f"an effect takes {name!r} for a number, which it is not")
    return feature


def number(scope: Scope, name: str) -> Number:
    """An input's value, with a missing one at the average."""
    return Number(name, number_input(scope, name).mean)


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
        return number_input(scope, self.inputs[0]).mean

    def terms(self, scope: Scope, sample: Sample) -> Terms:
        return Terms(np.ones((1, 1)), [self.name], number_input(scope, self.inputs[0]).sd or 1.0)
