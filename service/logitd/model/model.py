"""Everything that a prediction depends on, as plain data.

    log-odds = baseline + the sum of the effects' contributions

The baseline is the log-odds of an average row, to which every effect contributes 0.
"""

import math
from typing import Self

from pydantic import Field, model_validator

from logitd.documents import Data
from logitd.model.effects import AnyEffect, Scope
from logitd.model.inputs import AnyInput, Rules
from logitd.model.inputs.number import Bounded
from logitd.model.spelling import Missing, fold, level_key
from logitd.options import NA_VALUES, Odds, OnUnknown, Points, PointsToDouble, Share, Value
from logitd.phrases import quote


class Model(Data):
    target: str
    """The column that is predicted."""
    positive: Value
    """The outcome that the probability is of."""
    negative: Value
    """The other outcome."""
    threshold: Share = 0.5
    """The probability from which the label is 1."""
    on_unknown: OnUnknown = "reject"
    """What predictions do with a null or a level that training never saw."""
    points: Points | None = None
    """The score at the `odds`. With null, predictions have no score."""
    odds: Odds = 50
    """The odds against the positive outcome at which the score is `points`."""
    pdo: PointsToDouble = 20
    """The points that double those odds."""
    na_values: list[str] = NA_VALUES
    """The spellings of a missing value."""
    features: list[AnyInput] = Field(min_length=1)
    """The inputs."""
    baseline: Bounded
    """The log-odds of an average row."""
    effects: list[AnyEffect]
    """What the inputs add to the baseline."""

    @property
    def scope(self) -> Scope:
        return Scope.of(self.features, self.effects)

    @property
    def outcomes(self) -> tuple[Value, Value]:
        """By label: the negative one, then the positive."""
        return self.negative, self.positive

    @property
    def question(self) -> str:
        """What it predicts, for a message."""
        return f"{quote(self.positive)} against {quote(self.negative)} of {quote(self.target)}"

    def effects_by_inputs(self) -> list[list[int]]:
        """The effects' indexes, in groups. Effects of the same inputs are explained as one."""
        groups: dict[tuple[str, ...], list[int]] = {}
        for index, effect in enumerate(self.effects):
            groups.setdefault(tuple(effect.inputs), []).append(index)
        return list(groups.values())

    def rules(self, on_unknown: OnUnknown | None = None) -> Rules:
        return Rules(Missing(self.na_values), on_unknown or self.on_unknown)

    @model_validator(mode="after")
    def _effects_fit_the_inputs(self) -> Self:
        if len({fold(feature.name) for feature in self.features}) != len(self.features):
            raise ValueError("two inputs have one name")
        if level_key(self.positive) == level_key(self.negative):
            raise ValueError("the two outcomes are the same")
        scope = self.scope
        for effect in self.effects:
            try:
                cells = math.prod(effect.shape(scope))
                effect.factor(scope)
            except KeyError:
                raise ValueError(f"the effect {effect.name!r} matches no input") from None
            if len(effect.values) != cells:
                raise ValueError(f"the effect {effect.name!r} needs {cells} values")
        return self
