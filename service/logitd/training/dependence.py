"""Whether rows depend on each other. It is decided once, here, for folds and intervals alike.

There is one test: are the residuals of a linear fit alike within some clusters of rows? The
clusters that it is put to are the values of a column that repeats, the traits of something that no
column names, and neighbours by a date or in the file.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from logitd.arrays import Codes, Floats, Mask, sigmoids, weighted
from logitd.gam.blocks import Hashes
from logitd.gam.covariance import PERIODS
from logitd.model.version import ROW_ORDER
from logitd.training.prepare.preparation import Prepared
from logitd.training.rows import RowSample

_NEIGHBOURS = 20  # rows in a short stretch of a series
_CLEAR_Z, _LIKELY_Z = 4, 2
"""For a guess, which is one of many that are tried, and for a column that the user named."""
_NOTICEABLE = 1.5
"""A design effect that narrows a 95% interval to one that covers 89%."""
_ALIKE = 0.025
"""The correlation at which 20 neighbours have that design effect."""
_ALIKE_TRAITS = 0.05
"""Rows with equal inputs also share whatever a linear fit misses, so they must be more alike."""
_FEWEST_GROUPS, _MOST_TRAITS = 15, 6
"""A number of fewer values is more likely a scale than a name. More traits only cost time."""


class InCommon(NamedTuple):
    """What the rows of a group, or of a stretch of time, have in common."""

    correlation: float
    """Between two of their residuals."""
    size: float
    """Of the cluster that an average row is in."""
    shared: Mapping[str, float]
    """For each input, the same correlation between its values."""


@dataclass(frozen=True)
class Dependence:
    group: tuple[str, ...] = ()
    """The columns in which the rows of a group are equal."""
    time: str | None = None
    """By which the latest rows are held out."""
    in_groups: InCommon | None = None
    in_time: InCommon | None = None
    """None also where a time was named, and its neighbours are not alike."""
    codes: tuple[str, ...] = ()
    """Numbers whose equal rows are alike, as if each value named something."""

    @property
    def has_traits(self) -> bool:
        """Whether the groups are of something that no column names."""
        return len(self.group) > 1

    @property
    def clusterings(self) -> list[InCommon]:
        return [one for one in (self.in_groups, self.in_time) if one]

    def design_effect(self, inputs: Sequence[str]) -> float:
        """By how much the variance of these inputs' effect is inflated, by Moulton's formula."""
        return 1 + sum(
            (size - 1) * correlation * math.prod(shared.get(name, 0) for name in inputs)
            for correlation, size, shared in self.clusterings
        )


class Likeness(NamedTuple):
    correlation: float
    size: float
    z: float
    """The correlation over its standard error where rows are independent."""

    @property
    def design_effect(self) -> float:
        return 1 + (self.size - 1) * self.correlation

    def is_clear(self, correlation: float = _ALIKE) -> bool:
        return self.z > _CLEAR_Z and self.correlation > correlation


def likeness(
    values: Floats, clusters: Codes, units: Codes | None = None, strata: Codes | None = None
) -> Likeness:
    """Of some centred values within clusters.

    The rows of one unit are known to be alike, and count as one. So are those of a stratum, whose
    mean is taken out.
    """
    if strata is not None:
        values = values - (np.bincount(strata, values) / np.bincount(strata).clip(min=1))[strata]
    if units is not None:
        both = _joined(clusters, units)
        _, first, cells = np.unique(both, return_index=True, return_inverse=True)
        values, clusters = np.bincount(cells, values).astype(np.float64), clusters[first]
    squares = values * values
    sizes, sums, powers = (np.bincount(clusters, x) for x in (None, values, squares))
    products, pairs = float(sums @ sums - squares.sum()), float(sizes @ (sizes - 1))
    variance = 2 * (powers @ powers - squares @ squares)
    if not pairs or variance <= 0:
        return Likeness(0, 1, 0)
    correlation = min(products / pairs / squares.mean(), 1)
    return Likeness(correlation, 1 + pairs / len(values), products / math.sqrt(variance))


def find_dependence(
    prepared: Prepared, sample: RowSample, log_odds: Callable[[], Floats]
) -> Dependence:
    """`log_odds` gives a linear fit's for the sample. It is called only if they are needed."""
    options, search = prepared.options, _Search(prepared, sample, log_odds)
    guesses = options.dependence == "auto"
    group, codes = tuple(filter(None, [prepared.group if guesses else options.group])), []
    if guesses and not group:
        group = search.repeating_column()
    if guesses and not group and not options.has_counts:
        codes = search.codes()
        group = next(filter(None, map(search.traits, codes)), ())
    groups = _codes(prepared.rows.groups(group, sample)) if group else None

    time, neighbours, dates = options.time, None, sample.response.times
    if dates is not None and (time or guesses):
        by_date = np.argsort(dates, kind="stable")
        neighbours = search.neighbours(by_date, groups, is_named=bool(time))
        time = time if neighbours is None else prepared.time
    if guesses and not time and not options.has_counts:
        neighbours = search.neighbours_in_the_file(groups)
        time = None if neighbours is None else ROW_ORDER
    in_groups = None if groups is None else search.clustering(groups)
    in_time = None if neighbours is None else search.clustering(neighbours, groups)
    return Dependence(group, time, in_groups, in_time, () if group else tuple(codes))


class _Search:
    def __init__(
        self, prepared: Prepared, sample: RowSample, log_odds: Callable[[], Floats]
    ) -> None:
        self._prepared, self._sample, self._log_odds = prepared, sample, log_odds
        self._types = {
            name: feature.type
            for name, feature in sorted(prepared.scope.inputs.items())
            if feature.type != "text"
        }

    def repeating_column(self) -> tuple[str, ...]:
        """Of the columns that are no inputs, the one whose equal rows are most clearly alike."""
        rows, found = self._prepared.rows, {}
        for name in self._prepared.repeating:
            groups = _codes(rows.groups([name], self._sample))
            alike = self._test(partial(likeness, clusters=groups, units=self._copies))
            if alike.is_clear():
                found[name] = alike.z
        return (max(found, key=found.__getitem__),) if found else ()

    def codes(self) -> list[str]:
        """The numbers whose equal rows are alike beyond any curve, the most clearly so first."""
        found = {}
        for name in (name for name, kind in self._types.items() if kind == "number"):
            values = self._sample.rows.values[name]
            repeats = np.count_nonzero(np.diff(np.sort(values)) == 0)
            if len(values) / 5 <= repeats <= np.count_nonzero(~np.isnan(values)) - _FEWEST_GROUPS:
                alike = self._test(partial(self._likeness_beyond_a_curve, values))
                if alike.is_clear() and alike.design_effect > _NOTICEABLE:
                    found[name] = alike.z
        return sorted(found, key=lambda name: -round(found[name], 3))

    def traits(self, code: str) -> tuple[str, ...]:
        """The number, with the inputs that repeat together with it, if there are any."""
        values = self._sample.rows.values
        others = {n: _codes(values[n]) for n, kind in self._types.items() if kind != "date"}
        groups, columns, beyond_chance = others.pop(code), [code], 1.0
        chances = {name: _agreement(np.zeros_like(groups), codes) for name, codes in others.items()}
        while others and len(columns) < _MOST_TRAITS:
            agreements = {name: _agreement(groups, codes) for name, codes in others.items()}
            kappas = {name: _kappa(agreements[name], chances[name]) for name in others}
            name = max(kappas, key=kappas.__getitem__)
            # An input that the others fix is a trait. Until one is, any that repeats with them is.
            if kappas[name] < (0.9 if beyond_chance > 10 else 0.05):
                break
            groups, columns = _codes(_joined(groups, others.pop(name))), [*columns, name]
            beyond_chance *= agreements[name] / chances[name]
        alike = likeness(self._residuals, groups, self._copies)
        is_alike = alike.is_clear(_ALIKE_TRAITS) and alike.design_effect > _NOTICEABLE
        sizes = np.bincount(groups)  # one large group is a corner of the table that lines miss
        is_spread = sizes.max() * (sizes.max() - 1) < sizes @ (sizes - 1) / 4
        return tuple(columns) if beyond_chance > 1.5 and is_alike and is_spread else ()

    def neighbours(
        self,
        order: Codes,
        groups: Codes | None,
        is_named: bool = False,
        strata: Codes | None = None,
    ) -> Codes | None:
        """Short stretches of the rows in this order, or long ones, whichever have more in common.

        None if neither is alike. A time that was named needs less evidence than a guess.
        """
        ranks, units = _ranks(order), self._copies if groups is None else groups
        found, least = [], _LIKELY_Z if is_named else _CLEAR_Z
        for clusters in (ranks // _NEIGHBOURS, ranks * PERIODS // len(ranks)):
            measure = partial(likeness, clusters=clusters, units=units, strata=strata)
            alike = self._test(measure, least)
            if alike.z > least and (is_named or alike.is_clear()):
                found.append((alike.design_effect, clusters))
        return max(found, key=lambda one: one[0])[1] if found else None

    def neighbours_in_the_file(self, groups: Codes | None) -> Codes | None:
        """Neighbours in a sorted file are alike too, so what the sorting explains is taken out."""
        response = self._sample.response
        order = np.argsort(np.asarray(response.positions))
        signs = response.signs[order]
        changes = signs[1:] != signs[:-1]
        if np.count_nonzero(changes) < PERIODS or self.neighbours(order, groups) is None:
            return None
        columns = {name: self._sample.rows.values[name][order] for name in self._types}
        starts = np.zeros(len(order) - 1, np.bool_)
        keys = list(_sort_keys([signs, *columns.values()], starts))
        if any(key is signs for key in keys):
            return None
        is_fine = np.count_nonzero(starts) > len(order) / _NEIGHBOURS
        if is_fine and keys[-1].dtype.kind == "f":  # in stretches along that number's curve
            starts = np.arange(1, len(order)) % min(max(len(order) // 20, 40), 200) == 0
        elif changes.mean() < 0.1 * np.var(signs):  # a fifth of chance's: files sorted and stacked
            starts |= changes
        strata = np.cumsum(np.append(0, starts))[_ranks(order)]
        return self.neighbours(order, groups, strata=strata)

    def clustering(self, clusters: Codes, units: Codes | None = None) -> InCommon:
        shared = {}
        for name, kind in self._types.items():
            codes = _codes(values := self._sample.rows.values[name])
            if kind == "number":  # by rank, so that no outlier counts for more than another row
                known = ~np.isnan(values)
                ranks = np.where(known, codes - codes[known].sum() / max(known.sum(), 1), 0)
                shared[name] = max(likeness(ranks, clusters).correlation, 0)
            else:
                chance = _agreement(np.zeros_like(codes), codes)
                shared[name] = max(_kappa(_agreement(clusters, codes), chance), 0)
        correlation, size, _ = likeness(self._residuals, clusters, units)
        return InCommon(max(correlation, 0), size, shared)

    def _test(self, measure: Callable[[Floats], Likeness], z: float = _CLEAR_Z) -> Likeness:
        """Residuals are alike only where the outcomes are, and those need no fit.

        `z` is what the residuals will have to reach.
        """
        of_outcomes = measure(self._outcomes)
        return measure(self._residuals) if of_outcomes.z > z - 1 else of_outcomes

    def _likeness_beyond_a_curve(self, values: Floats, residuals: Floats) -> Likeness:
        """A curve is about level over five neighbouring values. It may jump at a common one."""
        codes = _codes(values)
        usual = np.bincount(codes)[codes] < len(codes) / 8
        units = None if self._copies is None else self._copies[usual]
        return likeness(residuals[usual], codes[usual], units, strata=codes[usual] // 5)

    @cached_property
    def _outcomes(self) -> Floats:
        positive = self._sample.response.signs > 0
        base_rate = np.average(positive, weights=self._sample.response.weights)
        return self._weighted(positive - base_rate)

    @cached_property
    def _residuals(self) -> Floats:
        fitted = sigmoids(self._log_odds() + self._sample.offset)
        return self._weighted((self._sample.response.signs > 0) - fitted)

    def _weighted(self, residuals: Floats) -> Floats:
        unit = self._prepared.rows.totals.observation
        return weighted(residuals, self._sample.response.weights) / unit

    @cached_property
    def _copies(self) -> Codes | None:
        """The same for a row's copies, and for the two halves of a row with counts."""
        totals, response = self._prepared.rows.totals, self._sample.response
        if totals.has_counts:
            return _codes(np.asarray(response.positions))
        return _codes(np.asarray(response.keys)) if totals.copies > 1 else None


def _sort_keys(columns: list[Any], starts: Mask) -> Iterator[Any]:
    """The columns that a file is sorted by, the outermost first.

    `starts` is made to mark each row that differs from the one before it in any of them.
    """
    while np.count_nonzero(starts) <= len(starts) / _NEIGHBOURS:
        runs = np.cumsum(np.append(0, starts))
        if (key := next((x for x in columns if _is_sorted_within(x, runs)), None)) is None:
            return
        starts |= np.abs(np.diff(key)) > 0
        yield key


def _is_sorted_within(column: Any, runs: Codes) -> bool:
    """Whether a number only rises or only falls, or each level of a category stands together."""
    steps = np.diff(column)[np.diff(runs) == 0]
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if column.dtype.kind == "f":
        return bool(rises) != bool(falls)
    cells = len(np.unique(_joined(runs, _codes(column))))
    return bool(0 < rises + falls == cells - runs[-1] - 1)


def _codes(values: Floats | Codes | Hashes) -> Codes:
    """Each value's rank among the distinct ones. Each missing number is a value of its own."""
    return np.unique(values, return_inverse=True, equal_nan=False)[1]


def _joined(one: Codes, other: Codes) -> Codes:
    joined: Codes = one * (other.max(initial=0) + 1) + other
    return joined


def _ranks(order: Codes) -> Codes:
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks


def _agreement(clusters: Codes, codes: Codes) -> float:
    """The chance that two rows of one cluster have the same code."""
    sizes, cells = np.bincount(clusters), np.unique(_joined(clusters, codes), return_counts=True)[1]
    return float(cells @ (cells - 1)) / max(float(sizes @ (sizes - 1)), 1)


def _kappa(agreement: float, chance: float) -> float:
    """Cohen's measure: 0 for agreement by chance, and 1 for agreement always."""
    return (agreement - chance) / (1 - chance) if chance < 1 else 0
