"""The effects of a linear model that have a factor: lines, logarithms, offsets and products."""

import itertools
from collections.abc import Iterator
from functools import reduce
from typing import Any, Literal, Self

import numpy as np

from logitd.arrays import Floats
from logitd.errors import Invalid
from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.expression import Axis, Expression, Logarithm, Multiply, Number
from logitd.model.inputs import AnyInput, NumberInput
from logitd.options import TrainOptions
from logitd.phrases import quote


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


class Log(Effect):
    kind: Literal["log"] = "log"
    """A straight line in a number's natural logarithm."""

    option = "log"

    @classmethod
    def plan(cls, feature: AnyInput, options: TrainOptions) -> Iterator[Self]:
        if isinstance(feature, NumberInput) and feature.sd and feature.name in options.log:
            effect = cls(name=f"log({feature.name})", inputs=[feature.name])
            if feature.min is not None and feature.min <= 0:
                detail = (
                    f"{quote(feature.name)} {effect.refusal(feature.min)} Correct it, list it in "
                    "na_values= if it means missing, or take the column out of log=."
                )
                raise Invalid.about(feature.name, "no_logarithm", detail)
            yield effect

    def factor(self, scope: Scope) -> Expression:
        return Logarithm(number(scope, self.inputs[0]))

    def refusal(self, value: object) -> str:
        return f"is {value:g}, which has no logarithm: it must be above 0."


class Offset(Effect):
    kind: Literal["offset"] = "offset"
    """A number whose coefficient is 1, and is not fitted."""

    option = "offset"

    @classmethod
    def plan(cls, feature: AnyInput, options: TrainOptions) -> Iterator[Self]:
        if isinstance(feature, NumberInput) and feature.name == options.offset:
            if feature.missing_rate:
                detail = (
                    f"The offset {quote(feature.name)} has missing values. Fill them in, or set "
                    "missing=drop."
                )
                raise Invalid.about(feature.name, "not_a_number", detail)
            yield cls(name=f"offset({feature.name})", inputs=[feature.name], values=[1.0])

    def factor(self, scope: Scope) -> Expression:
        return number(scope, self.inputs[0])

    def terms(self, scope: Scope, sample: Sample) -> Terms:
        return Terms(np.ones((1, 0)))


class Product(Effect):
    kind: Literal["product"] = "product"
    """The product of two inputs' own effects, as `interactions` asks for."""

    def axes(self, scope: Scope) -> tuple[Axis, ...]:
        return tuple(axis for part in self._parts(scope) for axis in part.axes(scope))

    def factor(self, scope: Scope) -> Expression | None:
        factors = [factor for part in self._parts(scope) if (factor := part.factor(scope))]
        return reduce(Multiply, factors) if factors else None

    def terms(self, scope: Scope, sample: Sample) -> Terms:
        (left, left_names), (right, right_names) = (
            _contrasts(part.terms(scope, sample)) for part in self._parts(scope)
        )
        names = [":".join(pair) for pair in itertools.product(left_names, right_names)]
        return Terms(np.kron(left, right).astype(np.float64), names, self.spread(scope, sample))

    def grids(self, scope: Scope) -> list[dict[float | str, Any]]:
        return [part.grids(scope)[0] for part in self._parts(scope)]

    def _parts(self, scope: Scope) -> list[Effect]:
        return [scope.main_effects[name] for name in self.inputs]


def _contrasts(terms: Terms) -> tuple[Floats, list[str]]:
    """An effect's basis and names, without its reference level."""
    basis = terms.basis
    if basis is None:
        basis = np.vstack([np.eye(len(terms.names)), terms.shares])
    kept = [place for place in range(len(terms.names)) if place != terms.reference]
    return basis[:, kept], [terms.names[place] for place in kept]
