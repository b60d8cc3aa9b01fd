"""A number that enters by its logarithm."""

from collections.abc import Iterator
from typing import Literal, Self

from logitd.errors import Invalid
from logitd.model.effects.base import Effect, Scope
from logitd.model.effects.line import number
from logitd.model.expression import Expression, Logarithm
from logitd.model.inputs import AnyInput, NumberInput
from logitd.options import TrainOptions
from logitd.phrases import quote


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
