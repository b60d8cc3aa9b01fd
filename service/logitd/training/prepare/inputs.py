"""From the profile of the rows to the model's inputs."""

import math
from typing import NamedTuple

import numpy as np

from logitd.arrays import Floats
from logitd.errors import Invalid
from logitd.model.inputs import OTHER, AnyInput, CategoryInput, DateInput, Histogram, NumberInput
from logitd.model.inputs.date import NO_DATE, PARTS
from logitd.model.spelling import Levels, fold
from logitd.model.version import Version
from logitd.options import TrainOptions
from logitd.phrases import listing, quote
from logitd.training.prepare.profile import Moments
from logitd.training.prepare.selection import Coding
from logitd.training.rows import RowSample

_LEVELS_BEFORE_POOLING = 50
_MOST_RETIRED = 1000
_BINS = 10
_ROWS_PER_BIN = 20


class Category(NamedTuple):
    feature: CategoryInput
    coding: Coding
    table: Floats
    """(levels + 1, 2): the weight of each outcome at each level, and then where it is missing."""


def number_input(name: str, column: Moments, bulk: Moments, sample: RowSample) -> NumberInput:
    """`bulk` is the column without its outliers."""
    missing, mean = column.missing.sum(), column.mean
    # Only values at both ends of [0, 1] are this far apart.
    is_flag = (column.low, column.high) == (0, 1) and math.isclose(
        column.norm**2 / column.weight, mean * (1 - mean)
    )
    return NumberInput(
        name=name,
        nullable=bool(missing),
        missing_rate=missing / (missing + column.weight),
        mean=bulk.mean,
        sd=bulk.sd,
        min=column.low if column.weight else None,
        max=column.high if column.weight else None,
        flag=is_flag,
        histogram=histogram(sample.rows.values[name], sample.weights),
    )


def category_input(
    name: str, seen: list[str], coding: Coding, counts: Floats, options: TrainOptions
) -> Category | None:
    """`counts` are the profile's. None if no row that is used has a value."""
    by_outcome = counts[:, :2]
    rows = by_outcome[:-1].sum(axis=1) if options.has_counts else counts[:-1, 2]
    if not rows.any():
        return None
    rare = (rows < options.min_level_rows) & (np.count_nonzero(rows) > _LEVELS_BEFORE_POOLING)
    if pooled := bool((rare & (rows > 0)).any()):
        rare |= [level.lower() == OTHER for level in seen]
    kept = np.flatnonzero((rows > 0) & ~rare)
    levels = [seen[code] for code in kept.tolist()] + [OTHER] * pooled
    recode = np.full(len(counts), len(levels) - 1)
    recode[kept], recode[-1] = np.arange(len(kept)), len(levels)
    table: Floats = np.array([np.bincount(recode, side) for side in by_outcome.T], np.float64).T

    wanted = options.reference.get(name)
    if (first := 0 if wanted is None else Levels(levels).find(wanted)) is None:
        detail = f"The reference {quote(wanted)} is no level of {quote(name)}: {listing(levels)}."
        raise Invalid.about(name, "invalid_option", detail)
    feature = CategoryInput(
        name=name,
        nullable=bool(table[-1].any()),
        missing_rate=min(table[-1].sum() / table.sum(), 1),
        levels=levels,
        shares=np.minimum(table[:-1].sum(axis=1) / table[:-1].sum(), 1).tolist(),
        reference=levels[first],
        pooled=pooled,
    )
    return Category(feature, coding._replace(codes=recode[coding.codes]), table)


def date_input(feature: DateInput, counts: Floats) -> DateInput:
    weights, shares = counts[:, :2].sum(axis=1), {}
    for part_name, part in PARTS.items():
        totals = np.bincount(part.place(np.arange(NO_DATE)), weights[:-1])
        if np.count_nonzero(totals) > 1:
            shares[part_name] = (totals / totals.sum()).tolist()
    rate = min(float(weights[-1] / weights.sum()), 1)
    update = {"nullable": bool(weights[-1]), "missing_rate": rate, "shares": shares}
    return feature.model_copy(update=update)


def still_accepting(features: list[AnyInput], earlier: Version | None) -> list[AnyInput]:
    """The inputs, made to accept the nulls, levels and dates sent to an earlier version."""
    before = {fold(feature.name): feature for feature in earlier.features} if earlier else {}
    return [_accepting(feature, before.get(fold(feature.name))) for feature in features]


def _accepting(feature: AnyInput, before: AnyInput | None) -> AnyInput:
    if before is None or before.type != feature.type:
        return feature
    update: dict[str, object] = {"nullable": feature.nullable or before.nullable}
    if feature.type == "category" and before.type == "category" and not feature.pooled:
        lost = [level for level in [*before.levels, *before.retired] if feature.find(level) is None]
        update["retired"] = [OTHER] if OTHER in lost or len(lost) > _MOST_RETIRED else lost
    if feature.type == "date" and before.type == "date":
        update["spelling"] = feature.spelling or before.spelling
    return type(feature).model_validate(feature.model_dump() | update)


def histogram(values: Floats, weights: Floats) -> Histogram | None:
    """Bins of about equal weight. None if every value is missing.

    An edge lies midway between two values, so that rounding moves no value across it. A value
    that fills a bin alone has an edge on each side, so that movement away from it shows.
    """
    known = ~np.isnan(values)
    if not known.any():
        return None
    distinct, indexes = np.unique(values[known], return_inverse=True)
    below = np.cumsum(np.bincount(indexes, weights[known])) / weights[known].sum()
    bins = int(np.clip(len(indexes) // _ROWS_PER_BIN, 2, _BINS))
    ends = np.searchsorted(below, np.arange(1, bins) / bins)
    heavy = np.flatnonzero(np.diff(below, prepend=0) > 1 / bins)
    ends = np.unique(np.concatenate([ends, heavy, heavy - 1]))
    ends = ends[(ends >= 0) & (ends < len(distinct) - 1)]
    return Histogram(
        edges=((distinct[ends] + distinct[ends + 1]) / 2).tolist(),
        shares=np.diff(below[ends], prepend=0, append=1).clip(0, 1).round(6).tolist(),
    )
