"""Everything that a prediction depends on, as plain data.

    log-odds = intercept + sum(weight * term)

The intercept is kept as `baseline`, the log-odds of an average row, and each input adds its
distance from that average. The sum is the same, and a column like 1e9 + noise loses no digits.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from logitd.documents import Data
from logitd.model.spelling import fold, level_key
from logitd.options import NA_VALUES, OnUnknown, Share, Value

OTHER = "(other)"
Bounded = Annotated[float, Field(ge=-1e200, le=1e200)]  # so that no sum of them overflows


class Histogram(Data):
    """How training values were spread. Bin i holds edges[i - 1] < value <= edges[i]."""

    edges: list[float]
    shares: list[Share]

    @model_validator(mode="after")
    def _has_a_share_per_bin(self) -> Self:
        if len(self.shares) != len(self.edges) + 1 or self.edges != sorted(self.edges):
            raise ValueError("a histogram needs rising edges, and one more share than edges")
        return self


class Input(Data):
    name: str
    nullable: bool = False
    """Whether a null is accepted: training saw missing values."""
    missing_rate: Share = 0


class NumberInput(Input):
    type: Literal["number"] = "number"
    mean: Bounded
    """The training average, at which a missing value is scored."""
    min: float | None = None
    max: float | None = None
    flag: bool = False
    """Whether training saw only 0 and 1, for which yes and no may then stand."""
    histogram: Histogram | None = None


class CategoryInput(Input):
    type: Literal["category"] = "category"
    levels: list[str] = Field(min_length=1)
    shares: list[Share]
    """How common each level was. A missing value is scored at the average under these."""
    reference: str | None = None
    pooled: bool = False
    """Whether a level that is not listed counts as `(other)`."""

    @model_validator(mode="after")
    def _levels_are_whole(self) -> Self:
        if len(self.shares) != len(self.levels):
            raise ValueError("each level needs one share")
        if len(set(map(level_key, self.levels))) != len(self.levels):
            raise ValueError("two levels differ only in spelling")
        if self.pooled and OTHER not in self.levels:
            raise ValueError(f"a pooled input needs the level {OTHER}")
        return self


Feature = Annotated[NumberInput | CategoryInput, Field(discriminator="type")]


class Term(Data):
    """A number's value, whether a category has one level, or whether an input is missing."""

    input: str
    kind: Literal["value", "level", "missing"]
    level: str | None = None
    weight: Bounded = 0

    @property
    def label(self) -> str:
        if self.kind == "value":
            return self.input
        return f"{self.input}={self.level if self.kind == 'level' else '(missing)'}"


class Model(Data):
    target: str
    positive: Value
    """The outcome that the probability is of."""
    negative: Value
    threshold: Share = 0.5
    on_unknown: OnUnknown = "reject"
    na_values: list[str] = NA_VALUES
    features: list[Feature] = Field(min_length=1)
    baseline: Bounded
    """The log-odds of an average row."""
    terms: list[Term]

    @model_validator(mode="after")
    def _terms_fit_the_inputs(self) -> Self:
        if len({fold(feature.name) for feature in self.features}) != len(self.features):
            raise ValueError("two inputs have one name")
        if level_key(self.positive) == level_key(self.negative):
            raise ValueError("the two outcomes are the same")
        possible: set[tuple[str, str, str | None]] = set()
        for feature in self.features:
            possible.add((feature.name, "missing", None))
            if feature.type == "number":
                possible.add((feature.name, "value", None))
            else:
                possible.update((feature.name, "level", level) for level in feature.levels)
        for term in self.terms:
            if (term.input, term.kind, term.level) not in possible:
                raise ValueError(f"the term {term.label!r} is repeated or matches no input")
            possible.remove((term.input, term.kind, term.level))
        return self
