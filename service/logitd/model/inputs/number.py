"""A number. Its value is a float, and NaN where it is missing."""

import math
import re
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from logitd.documents import Data
from logitd.model.inputs.base import Input, Reading
from logitd.model.spelling import EITHER_WAY, read_number, truth
from logitd.options import OnUnknown, Share
from logitd.phrases import quote

Bounded = Annotated[float, Field(ge=-1e200, le=1e200)]  # so that no sum of them overflows


class Histogram(Data):
    """How training values were spread. Bin i holds edges[i - 1] < value <= edges[i]."""

    edges: list[float]
    """The borders between the bins, rising."""
    shares: list[Share]
    """The share of the values in each bin."""

    @model_validator(mode="after")
    def _has_a_share_per_bin(self) -> Self:
        if len(self.shares) != len(self.edges) + 1 or self.edges != sorted(self.edges):
            raise ValueError("a histogram needs rising edges, and one more share than edges")
        return self


class NumberInput(Input):
    type: Literal["number"] = "number"
    """The kind of input."""
    mean: Bounded
    """The training average, at which a missing value is scored."""
    sd: float | None = None
    """The standard deviation, with missing values at the mean and without outliers."""
    min: float | None = None
    """The lowest value in training."""
    max: float | None = None
    """The highest value in training."""
    flag: bool = False
    """Whether training saw only 0 and 1, for which yes and no may then stand."""
    percent_as_fraction: bool = False
    """Whether a workbook's cell shown as 12% is 0.12, as in a version of format 1 that saw such."""
    histogram: Histogram | None = None
    """How the training values were spread."""

    @property
    def missing_value(self) -> float:
        return math.nan

    @cached_property
    def usual_range(self) -> tuple[float, float]:
        """A number outside this range is scored with a warning."""
        if self.min is None or self.max is None:
            return -math.inf, math.inf
        margin = (self.max - self.min) / 4
        return self.min - margin, self.max + margin

    @property
    def borders(self) -> list[float]:
        """Of the histogram's bins, from the lowest value to the highest. Empty if not known."""
        if self.histogram is None or self.min is None or self.max is None:
            return []
        return [self.min, *self.histogram.edges, self.max]

    def read_present(self, cell: object, on_unknown: OnUnknown) -> Reading:
        number = None
        if isinstance(cell, str):
            number = read_number(cell)
        elif isinstance(cell, int | float) and not isinstance(cell, bool):
            if abs(cell) >= 1e308:
                return self.refuse(f"is {quote(cell)}, which is too large to score.")
            number = float(cell)
        if number is None and self.flag and (said := truth(cell)) is not None:
            number = float(said)
        if number is not None:
            low, high = self.usual_range
            return Reading(number, warning=None if low <= number <= high else "out_of_range")
        if isinstance(cell, str) and re.match(EITHER_WAY, cell):
            return self.refuse(
                f"is {quote(cell)}, where the comma could mark thousands or decimals. "
                "Send a plain number, or for a file set decimal=point or decimal=comma."
            )
        return self.refuse(f"must be a finite number, not {quote(cell)}.")

    def show(self, value: float) -> float | None:
        return None if math.isnan(value) else float(value)

    def grid(self) -> dict[float | str, Any]:
        if self.min is None or self.max is None:
            points = [0.0, 1.0] if self.flag else [self.mean - 1, self.mean, self.mean + 1]
        else:
            inner = [] if self.flag or not self.histogram else [self.mean, *self.histogram.edges]
            points = sorted({self.min, *inner, self.max})
        return {point: point for point in points}

    def json_schema(self, lenient: bool) -> dict[str, Any]:
        schema = self._json_type("number", lenient)
        if self.min is not None and self.max is not None:  # no bounds: others are scored too
            schema["description"] = f"Training saw {self.min:.10g} to {self.max:.10g}."
        return schema

    def examples(self) -> list[float | str]:
        """The shortest first. A column whose ends are whole most likely holds whole numbers."""
        ends = [end for end in (self.min, self.max) if end is not None]
        whole = ends and all(end.is_integer() for end in ends) and (self.flag or ends[-1] > 1)
        rounded = [float(f"{self.mean:.{digits}g}") for digits in (4, 8, 17)]
        nearest = [round(self.mean)] if whole and abs(self.mean) < 2**53 else []
        return [*nearest, *rounded, *ends, self.mean + 1]
