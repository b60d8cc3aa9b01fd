"""From the profile of the rows to the model's inputs, and the terms that each one brings."""

import math
from dataclasses import dataclass

import numpy as np

from logitd.errors import Invalid, listing, quote
from logitd.model.arrays import Codes
from logitd.model.expression import Floats
from logitd.model.inputs import OTHER, AnyInput, CategoryInput, NumberInput
from logitd.model.spelling import Levels, fold
from logitd.model.version import Term
from logitd.options import Value
from logitd.training.rows import Moments

_ROWS_FOR_A_MISSING_TERM = 5
_LEVELS_BEFORE_POOLING = 50


@dataclass(frozen=True)
class Input:
    feature: AnyInput
    place: int
    """Its column among the numbers, or the categories, of `Rows`."""
    terms: list[Term]
    missing: float
    """How many rows have no value."""
    scale: float = 1
    """A number's standard deviation, with missing values at the mean."""
    recode: Codes | None = None
    """From a category's codes in `Rows` to its levels. Missing is one past the last."""
    counts: Floats | None = None
    """(levels, 2) counts of a category by level and outcome."""

    @property
    def learns_missing(self) -> bool:
        return bool(self.terms) and self.terms[-1].kind == "missing"


def _missing_term(name: str, missing: Floats) -> list[Term]:
    return [Term(input=name, kind="missing")] if missing.min() >= _ROWS_FOR_A_MISSING_TERM else []


def number_input(name: str, place: int, moments: Moments) -> Input:
    count, mean, total = moments.count, moments.mean, moments.count + moments.missing.sum()
    spread = moments.squares / count if count else 0
    feature = NumberInput(
        name=name,
        nullable=bool(moments.missing.any()),
        missing_rate=moments.missing.sum() / total,
        mean=mean,
        min=moments.low if count else None,
        max=moments.high if count else None,
        # Only values at both ends of [0, 1] are this far apart.
        flag=(moments.low, moments.high) == (0, 1) and math.isclose(spread, mean * (1 - mean)),
    )
    varies = moments.low < moments.high and moments.squares > 0
    terms = [Term(input=name, kind="value")] if varies else []
    scale = math.sqrt(moments.squares / total) if varies else 1
    terms += _missing_term(name, moments.missing)
    return Input(feature, place, terms, moments.missing.sum(), scale)


def category_input(
    name: str,
    place: int,
    seen: list[str],
    counts: Floats,
    reference: Value | None,
    min_level_rows: int,
) -> Input | None:
    """None if no row that is used has a value."""
    rows, missing = counts[:-1].sum(axis=1), counts[-1]
    if not rows.any():
        return None
    rare = (rows < min_level_rows) & (np.count_nonzero(rows) > _LEVELS_BEFORE_POOLING)
    if pooled := bool((rare & (rows > 0)).any()):
        rare |= [fold(level) == OTHER for level in seen]
    own = np.flatnonzero((rows > 0) & ~rare)
    levels = [seen[code] for code in own.tolist()] + [OTHER] * pooled
    recode = np.full(len(counts), len(levels) - 1, np.int32)
    recode[own], recode[-1] = np.arange(len(own)), len(levels)
    by_level = np.zeros((len(levels) + 1, 2))
    np.add.at(by_level, recode, counts)

    first = 0 if reference is None else Levels(levels).find(reference)
    if first is None:
        detail = (
            f"The reference {quote(reference)} is no level of {quote(name)}: {listing(levels)}."
        )
        raise Invalid("invalid_option", detail, [{"column": name, "message": detail}])
    feature = CategoryInput(
        name=name,
        nullable=bool(missing.any()),
        missing_rate=missing.sum() / counts.sum(),
        levels=levels,
        shares=np.minimum(by_level[:-1].sum(axis=1) / rows.sum(), 1).tolist(),
        reference=levels[first],
        pooled=pooled,
    )
    terms = [Term(input=name, kind="level", level=x) for x in levels if x != levels[first]]
    terms += _missing_term(name, missing)
    return Input(feature, place, terms, missing.sum(), recode=recode, counts=by_level[:-1])
