"""Sums over the rows that are used, and the model's inputs, which are made from them."""

import math
import operator
from collections import Counter
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitd.arrays import Codes, Floats, weighted
from logitd.errors import Invalid
from logitd.gam.blocks import Response, Sums
from logitd.model.inputs import OTHER, AnyInput, CategoryInput, DateInput, Histogram, NumberInput
from logitd.model.inputs.date import NO_DATE, PARTS
from logitd.model.spelling import Levels, Vocabulary, fold, spell
from logitd.model.version import Note, Version
from logitd.options import TrainOptions
from logitd.phrases import listing, quote
from logitd.training.prepare.selection import Dropped, Selection, Selector
from logitd.training.prepare.survey import Parsed
from logitd.training.rows import ByColumn, Rows, RowSample

_LEVELS_BEFORE_POOLING = 50
_MOST_RETIRED = 1000
_BINS = 10
_ROWS_PER_BIN = 20
_GAP = 15
"""An outlier is so many times as far from the median as the farthest of the other values."""
_OUTLIERS_NAMED = 3


@dataclass(frozen=True)
class Moments:
    """How one number is spread."""

    weight: float
    """Of the rows that have a value."""
    mean: float
    norm: float
    """The root of the sum of squared distances from the mean. The sum itself could underflow."""
    low: float
    high: float
    missing: Floats
    """The weight of the rows of each outcome that have no value."""

    def __add__(self, other: "Moments") -> "Moments":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight if weight else 0.0
        return Moments(
            weight,
            self.mean + gap * share,
            math.hypot(self.norm, other.norm, gap * math.sqrt(self.weight * share)),
            min(self.low, other.low),
            max(self.high, other.high),
            self.missing + other.missing,
        )

    @property
    def sd(self) -> float:
        """With missing values at the mean."""
        varies = self.low < self.high
        return self.norm / math.sqrt(self.weight + self.missing.sum()) if varies else 0.0


@dataclass(frozen=True)
class TableProfile:
    used: int
    """The table's rows that are used."""
    rows: NDArray[np.intp]
    """How many rows have each outcome, whatever their weight."""
    weights: Floats
    """Their total weight."""
    squared_weights: float
    numbers: ByColumn[Moments]
    coded: ByColumn[Any]
    """For each category and date, (codes, 3): each outcome's weight, and the number of rows."""
    dropped: Dropped
    binomial: Floats

    def __add__(self, other: "TableProfile") -> "TableProfile":
        return TableProfile(*map(operator.add, vars(self).values(), vars(other).values()))


def profile(select: Selector, parsed: Parsed) -> TableProfile:
    rows, used, dropped, binomial = select(parsed)
    labels, weights = (rows.response.signs > 0).astype(np.intp), rows.response.weights

    def table(codes: Codes, size: int) -> Floats:
        by_outcome = np.bincount(2 * codes.astype(np.intp) + labels, weights, 2 * size)
        by_outcome = by_outcome.reshape(-1, 2).astype(np.float64)
        counts = by_outcome.sum(axis=1) if weights is None else np.bincount(codes, None, size)
        return np.column_stack([by_outcome, counts])

    numbers = [name for name, kind in select.types.items() if kind == "number"]
    coded = [name for name, kind in select.types.items() if kind in ("category", "date")]
    return TableProfile(
        used,
        np.bincount(labels, minlength=2),
        np.bincount(labels, weights, 2).astype(np.float64),
        len(labels) if weights is None else float(weights @ weights),
        ByColumn({name: moments(rows.values[name], rows.response) for name in numbers}),
        ByColumn({name: table(rows.values[name], select.missing_code(name) + 1) for name in coded}),
        dropped,
        binomial,
    )


def moments(column: Floats, response: Response) -> Moments:
    missing, low, weights = np.zeros(2), column.min(initial=np.inf), response.weights
    if np.isnan(low):
        gaps = np.isnan(column)
        labels = response.signs[gaps] > 0
        missing += np.bincount(labels, None if weights is None else weights[gaps], 2)
        column, weights = column[~gaps], None if weights is None else weights[~gaps]
        low = column.min(initial=np.inf)
    if not len(column):
        return Moments(0, 0, 0, np.inf, -np.inf, missing)
    weight, high = len(column) if weights is None else weights.sum(), column.max()
    mean = (column.sum() if weights is None else column @ weights) / weight
    apart, unit = column - mean, 1.0
    if 0 < high - low < 1e-100:
        apart, unit = apart / (high - low), high - low
    norm = unit * math.sqrt(apart @ weighted(apart, weights))
    return Moments(float(weight), float(mean), float(norm), float(low), float(high), missing)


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
        histogram=_histogram(*sample.rows.distinct(name), sample.weights),
    )


class Category(NamedTuple):
    feature: CategoryInput
    vocabulary: Vocabulary
    """With rare levels pooled."""
    has_pure_level: bool
    """Whether the rows at some level all have one outcome."""


def category_input(
    name: str, seen: Vocabulary, counts: Floats, options: TrainOptions
) -> Category | None:
    """`counts` are the profile's. None if no row that is used has a value."""
    by_outcome = counts[:, :2]
    rows = by_outcome[:-1].sum(axis=1) if options.has_counts else counts[:-1, 2]
    if not rows.any():
        return None
    rare = (rows < options.min_level_rows) & (np.count_nonzero(rows) > _LEVELS_BEFORE_POOLING)
    if pooled := bool((rare & (rows > 0)).any()):
        rare |= [level.lower() == OTHER for level in seen.levels]
    kept = np.flatnonzero((rows > 0) & ~rare)
    levels = [seen.levels[code] for code in kept.tolist()] + [OTHER] * pooled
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
    codes = dict(zip(seen.codes, recode[list(seen.codes.values())].tolist(), strict=True))
    return Category(feature, Vocabulary(levels, codes), len(levels) > 1 and not table[:-1].all())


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
    return _histogram(*np.unique(values, return_inverse=True), weights)


def _histogram(distinct: Floats, indexes: Codes, weights: Floats) -> Histogram | None:
    """Bins of about equal weight. None if every value is missing.

    An edge lies midway between two values, so that rounding moves no value across it. A value
    that fills a bin alone has an edge on each side, so that movement away from it shows.
    """
    if not len(distinct := distinct[~np.isnan(distinct)]):
        return None
    masses = np.bincount(indexes, weights)[: len(distinct)]
    below = np.cumsum(masses) / masses.sum()
    bins = int(np.clip(np.count_nonzero(indexes < len(distinct)) // _ROWS_PER_BIN, 2, _BINS))
    ends = np.searchsorted(below, np.arange(1, bins) / bins)
    heavy = np.flatnonzero(np.diff(below, prepend=0) > 1 / bins)
    ends = np.unique(np.concatenate([ends, heavy, heavy - 1]))
    ends = ends[(ends >= 0) & (ends < len(distinct) - 1)]
    return Histogram(
        edges=((distinct[ends] + distinct[ends + 1]) / 2).tolist(),
        shares=np.diff(below[ends], prepend=0, append=1).clip(0, 1).round(6).tolist(),
    )


# Outliers


def find_outliers(
    selection: Selection, numbers: dict[str, Moments], sample: RowSample
) -> tuple[dict[str, Moments], list[Note]]:
    """For each number that has outliers, its moments with those taken for missing, and a note."""
    found = ((name, _fences(sample.rows.values[name], column)) for name, column in numbers.items())
    if not (fences := {name: pair for name, pair in found if pair}):
        return {}, []
    beyond = reduce(operator.add, selection.gather(partial(_beyond, fences)))
    bulks, notes = {}, []
    for name, (bulk, values, firsts) in beyond.items():
        named = ", ".join(spell(value) for value, _ in values.most_common(_OUTLIERS_NAMED))
        count, row = values.total(), selection.row_number(firsts[0])
        where = f"row {row:,}" if count == 1 else f"{count:,} rows, first in row {row:,}"
        message = (
            f"{quote(name)} has {named} in {where}, far from its other values, which run from "
            f"{bulk.low:.6g} to {bulk.high:.6g}. If that is a slip, correct it. If it is a code "
            "for a missing value, list it in na_values=."
        )
        bulks[name] = bulk
        notes.append(Note(code="outliers", column=name, message=message))
    return bulks, notes


def _fences(sampled: Floats, column: Moments) -> tuple[float, float] | None:
    """The range outside which the outliers lie, if there are any.

    They have few distinct values: many far values are a long tail, which belongs to the column.
    """
    values = np.sort(np.append(sampled[~np.isnan(sampled)], [column.low, column.high]))
    if len(values) < 12:
        return None
    median, lower, upper = values[[len(values) // 2, len(values) // 4, -len(values) // 4]]
    if max(column.high - median, median - column.low) <= _GAP * min(median - lower, upper - median):
        return None
    distances = np.unique(np.abs(values - median))
    for gap in np.flatnonzero(distances[1:] > _GAP * distances[:-1]).tolist():
        near, far = values[np.abs(values - median) <= distances[gap]], len(distances) - gap - 1
        is_bulk = 2 * len(near) > len(values) and len(np.unique(near)) > max(far, 2)
        if is_bulk and far <= max(5, len(distances) // 50):
            limit = float(np.sqrt(_GAP) * distances[gap])
            return median - limit, median + limit
    return None


def _beyond(fences: dict[str, tuple[float, float]], rows: Rows) -> ByColumn[Sums]:
    """For each number: its other values' moments, its outliers, and the first one's position."""
    found = ByColumn[Sums]()
    for name, (low, high) in fences.items():
        values = rows.values[name]
        far = (values < low) | (values > high)
        bulk = moments(np.where(far, np.nan, values), rows.response)
        # A row with counts has become two.
        positions, once = np.unique(np.asarray(rows.response.positions)[far], return_index=True)
        found[name] = Sums([bulk, Counter(values[far][once].tolist()), positions[:1].tolist()])
    return found
