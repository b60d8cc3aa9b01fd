"""What one cell means to one input: its share of the log-odds, or why it has none."""

import math
import re
from typing import Literal, NamedTuple

from pydantic_core import CoreSchema, core_schema

from logitd.errors import listing, quote
from logitd.model.model import OTHER, CategoryInput, Feature, Model, NumberInput, Term
from logitd.model.spelling import EITHER_WAY, Levels, Missing, read_number, truth
from logitd.options import OnUnknown

LARGEST_SHARE = 1e300  # a sum of such shares cannot overflow, so a probability is never NaN


class Reading(NamedTuple):
    log_odds: float = 0.0
    value: float | str | None = None
    """The number or the level that the cell was read as."""
    state: Literal["known", "missing", "unknown"] = "known"
    warning: Literal["imputed", "out_of_range"] | None = None
    error: str | None = None


class Reader:
    """The rules for missing and unknown values, which numbers and categories share."""

    feature: Feature

    def __init__(self, feature: Feature, terms: list[Term], missing: Missing) -> None:
        self.feature = feature
        self.name = feature.name
        self.missing = missing
        self.missing_weight = sum(term.weight for term in terms if term.kind == "missing")

    def read(self, cell: object, on_unknown: OnUnknown) -> Reading:
        if isinstance(cell, dict | list):
            return self._refuse(f"must be a single value, not {quote(cell)}.")
        if isinstance(cell, float) and not math.isfinite(cell):
            return self._refuse(f"is {cell}: NaN and infinity are refused. Send null if missing.")
        if cell not in self.missing:
            return self._read_value(cell, on_unknown)
        if self.feature.nullable or on_unknown == "average":
            return Reading(self.missing_weight, None, "missing", "imputed")
        said = "has no value" if cell in (None, "") else f"is {quote(cell)}, a missing value"
        return self._refuse(
            f"{said}, and training saw no missing one. Send a value, or set on_unknown=average."
        )._replace(state="missing")

    def _read_value(self, cell: object, on_unknown: OnUnknown) -> Reading:
        raise NotImplementedError

    def plain_schema(self) -> CoreSchema:
        """The cells that need no interpreting and earn no warning."""
        raise NotImplementedError

    def _refuse(self, reason: str) -> Reading:
        return Reading(state="unknown", error=f"{quote(self.name)} {reason}")


class NumberReader(Reader):
    feature: NumberInput

    def __init__(self, feature: NumberInput, terms: list[Term], missing: Missing) -> None:
        super().__init__(feature, terms, missing)
        self.weight = sum((term.weight for term in terms if term.kind == "value"), 0.0)
        self.mean = feature.mean
        reach = LARGEST_SHARE / max(abs(self.weight), 1)
        self.low, self.high = self.mean - reach, self.mean + reach
        if feature.min is not None and feature.max is not None:
            margin = (feature.max - feature.min) / 4
            self.low = max(self.low, feature.min - margin)
            self.high = min(self.high, feature.max + margin)

    def _read_value(self, cell: object, on_unknown: OnUnknown) -> Reading:
        number = None
        if isinstance(cell, str):
            number = read_number(cell)
        elif isinstance(cell, int | float) and not isinstance(cell, bool):
            number = float(cell) if abs(cell) < 1e308 else math.inf
        if number is None and self.feature.flag and (said := truth(cell)) is not None:
            number = float(said)
        if number is None:
            if isinstance(cell, str) and re.match(EITHER_WAY, cell):
                return self._refuse(
                    f"is {quote(cell)}, where the comma could mark thousands or decimals. "
                    "Send a plain number, or for a file set decimal=point or decimal=comma."
                )
            return self._refuse(f"must be a finite number, not {quote(cell)}.")
        log_odds = self.weight * (number - self.mean)
        if not abs(log_odds) <= LARGEST_SHARE:
            return self._refuse(f"is {quote(cell)}, which is too large to score.")
        usual = self.low <= number <= self.high
        return Reading(log_odds, number, warning=None if usual else "out_of_range")

    def plain_schema(self) -> CoreSchema:
        return core_schema.float_schema(strict=True, allow_inf_nan=False, ge=self.low, le=self.high)


class CategoryReader(Reader):
    feature: CategoryInput

    def __init__(self, feature: CategoryInput, terms: list[Term], missing: Missing) -> None:
        super().__init__(feature, terms, missing)
        by_level = {term.level: term.weight for term in terms if term.kind == "level"}
        weights = [by_level.get(level, 0.0) for level in feature.levels]
        average = math.fsum(w * share for w, share in zip(weights, feature.shares, strict=True))
        self.log_odds = {
            level: weight - average for level, weight in zip(feature.levels, weights, strict=True)
        }
        self._levels = Levels(feature.levels)

    def _read_value(self, cell: object, on_unknown: OnUnknown) -> Reading:
        if isinstance(cell, str) and cell in self.log_odds:
            return Reading(self.log_odds[cell], cell)
        index = self._levels.find(cell)
        if index is not None or self.feature.pooled:
            level = OTHER if index is None else self.feature.levels[index]
            return Reading(self.log_odds[level], level)
        if on_unknown == "average":
            return Reading(0.0, None, "unknown", "imputed")
        return self._refuse(
            f"is {quote(cell)}, which training never saw. Send one of "
            f"{listing(self.feature.levels, 50)}, or set on_unknown=average."
        )

    def plain_schema(self) -> CoreSchema:
        return core_schema.literal_schema(list(self.feature.levels))


def make_readers(model: Model) -> list[NumberReader | CategoryReader]:
    missing = Missing(model.na_values)
    terms: dict[str, list[Term]] = {feature.name: [] for feature in model.features}
    for term in model.terms:
        terms[term.input].append(term)
    return [
        NumberReader(feature, terms[feature.name], missing)
        if feature.type == "number"
        else CategoryReader(feature, terms[feature.name], missing)
        for feature in model.features
    ]
