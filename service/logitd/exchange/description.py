"""The plain description of a model that was fitted elsewhere."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, Strict, model_validator

from logitd.documents import Data
from logitd.model.spelling import Levels
from logitd.options import NA_VALUES, OnUnknown, Share, Value
from logitd.phrases import listing, quote

Number = Annotated[float, Strict(), Field(ge=-1e100, le=1e100)]  # so a product of two is bounded
Name = Annotated[str, Field(pattern=r"\S")]


class DescribedFeature(Data):
    """One input of the model."""

    model_config = ConfigDict(extra="forbid")

    name: Name
    """The name under which callers send its value."""
    type: Literal["number", "category"] | None = None
    """The default is `category` if there are levels, else `number`."""
    levels: list[Value] = []
    """Every value of a category. If `(other)` is listed, any value that is not counts as that."""
    fill: Value | None = None
    """The number or the level that stands in for a missing value."""
    mean: Number | None = None
    """A number's average, for explanations and `on_unknown=average`. The default is `fill` or 0."""
    flag: bool = False
    """Whether a number is 0 or 1, so that true, false, yes and no may stand for it."""
    exact: bool = False
    """Whether a level must be spelled as it is listed, so that `Plus` is not `plus`."""

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if self.type == "category" and not self.levels:
            raise ValueError("a category needs levels")
        if self.type == "number" and self.levels:
            raise ValueError("a number has no levels")
        if self.levels and (self.mean is not None or self.flag):
            raise ValueError("mean and flag are for numbers, not categories")
        if self.exact and not self.levels:
            raise ValueError("exact is for categories, not numbers")
        if self.fill is None:
            return self
        if self.levels and self.fill_level is None:
            raise ValueError(f"fill is {quote(self.fill)}, not one of {listing(self.levels)}")
        if not self.levels and (isinstance(self.fill, str | bool) or abs(self.fill) > 1e100):
            raise ValueError(f"fill must be a number up to 1e100, not {quote(self.fill)}")
        return self

    @property
    def fill_level(self) -> int | None:
        """The place of `fill` among the levels."""
        if self.fill in self.levels:
            return self.levels.index(self.fill)
        return None if self.exact or self.fill is None else Levels(self.levels).find(self.fill)


class Check(Data):
    """A row, and what the original model makes of it."""

    model_config = ConfigDict(extra="forbid")

    features: dict[str, Any]
    """The row's values, by the name of each input."""
    probability: Annotated[Share, Strict()]
    """Of the positive outcome."""


class Description(Data):
    """A logistic regression: log-odds = intercept + sum(coefficient * term)."""

    model_config = ConfigDict(extra="forbid")

    target: Name
    """The name of what is predicted."""
    positive: Value
    """The outcome that the probability is of."""
    negative: Value
    """The other outcome."""
    features: list[DescribedFeature] = Field(min_length=1)
    """The inputs."""
    intercept: Number
    """The log-odds when every term is 0."""
    coefficients: dict[str, Number]
    """By term, in the inputs' own units: `age`, `rank=2`, `age=(missing)`.

    A level that has none counts 0. A `(missing)` term is added to what `fill` contributes.
    """
    threshold: Annotated[Share, Strict()] = 0.5
    """The probability from which the label is 1."""
    on_unknown: OnUnknown = "reject"
    """What predictions do with a null or a level that the description does not provide for."""
    na_values: list[str] = NA_VALUES
    """The spellings of a missing value. One that is also a level stays a level."""
    description: str = Field(default="", max_length=10_000)
    """Free text, stored with the version."""
    checks: list[Check] = Field(default=[], max_length=10_000)
    """Rows whose probability must be reproduced to 1e-9, or nothing is stored."""
