"""The columns that flow through a pipeline, each as a formula in one of its features."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

OTHER = "(other)"


class Untranslatable(ValueError):
    """The estimator does something that a description cannot say."""


@dataclass(eq=False)
class Feature:
    """A column that the estimator is given, and what the steps reveal about it."""

    name: str
    levels: list[Any] = field(default_factory=list)
    """With `OTHER` if an unseen value is let through."""
    marker: Any = math.nan
    """How the estimator expects a missing value to be written."""
    mean: float | None = None


@dataclass(frozen=True)
class Column:
    """offset + slope * term, where the term is a feature's value or an indicator of 0 or 1."""

    feature: Feature
    kind: Literal["value", "level", "missing"] = "value"
    slope: float = 1.0
    offset: float = 0.0
    hot: frozenset[Any] = frozenset()
    """The levels for which a `level` term is 1, with None for a missing value."""
    takes_null: bool = False
    fill: Any = None
    """The value or the level that an imputer puts for a missing one."""

    @property
    def is_raw(self) -> bool:
        return (self.kind, self.slope, self.offset) == ("value", 1, 0)

    def scaled(self, factor: float, shift: float = 0) -> "Column":
        """factor * column + shift"""
        factor, shift = float(factor), float(shift)
        return replace(self, slope=self.slope * factor, offset=self.offset * factor + shift)

    def unscaled(self, number: float) -> float:
        """The value of the feature at which this column holds a number."""
        return (float(number) - self.offset) / self.slope

    def term_beyond(self, fill: Any) -> float:
        """How far the term for a missing value lies from the term for `fill`, or from 0."""
        if self.kind == "value":
            return float(self.fill or 0) - float(fill or 0)
        if self.kind == "level":
            return (self.fill in self.hot) - (fill is not None and fill in self.hot)
        return 1


def is_null(value: Any) -> bool:
    """None, NaN, pandas' NA or NaT."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def plain(value: Any) -> Any:
    """The value as JSON holds it."""
    if is_null(value):
        return None
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return int(value)
    return value if isinstance(value, str | int | float) else str(value)
