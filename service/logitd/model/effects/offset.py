"""A number that enters the log-odds as it is."""

from collections.abc import Iterator
from typing import Literal, Self

import numpy as np

from logitd.errors import Invalid
from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.effects.line import number
from logitd.model.expression import Expression
from logitd.model.inputs import AnyInput, NumberInput
from logitd.options import TrainOptions
from logitd.phrases import quote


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
