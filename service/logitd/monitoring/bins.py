"""Counting a version's inputs and scores in the bins of its training data.

Numbers are compared with all their edges at once, and a category of any size has few bins, so
counts are small and quick to make. They add up over batches.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitd.arrays import Codes, Floats
from logitd.model.inputs import CategoryInput, DateInput, Input, NumberInput, TextInput
from logitd.model.inputs.date import NO_DATE
from logitd.model.version import Version
from logitd.scoring.batch import Batch

Totals = NDArray[np.int64]
Counts = list[list[int]]
"""[rows], the score's bins, then for each input its bins and [missing, unknown, out of range].

A date's bins are its 24 hours, then 12 months of 7 weekdays. A text's are its distinct words that
the vocabulary has, and those that it lacks.
"""

_MOST_LEVELS = 20
_COMPARISONS_AT_ONCE = 2**21


def level_bins(feature: CategoryInput) -> NDArray[np.int8]:
    """Each level's bin. Many levels share few bins, the commonest first, to keep chance small."""
    if len(feature.levels) <= _MOST_LEVELS:
        return np.arange(len(feature.levels), dtype=np.int8)
    shares = np.array(feature.shares)
    order = np.argsort(-shares, kind="stable")
    before = (np.cumsum(shares[order]) - shares[order]) * _MOST_LEVELS
    bins = np.empty(len(shares), np.int8)
    bins[order] = np.unique(before.astype(np.intp).clip(max=_MOST_LEVELS), return_inverse=True)[1]
    return bins


def counted_cells(batch: Batch, rows: Codes | slice) -> tuple[list[Any], list[int], Floats]:
    """What `Bins.count` takes, for some rows of a batch."""
    log_odds = batch.log_odds
    if batch.succeeded < len(batch):
        log_odds = np.where(batch.failed, np.nan, log_odds)
    states = (column.in_state("unknown") for column in batch.columns)
    unknown = [0 if found is None else int(np.count_nonzero(found[rows])) for found in states]
    return [values[rows] for values in batch.values.values()], unknown, log_odds[rows]


class Bins:
    """It holds nothing large of the version, and so may outlast it."""

    def __init__(self, version: Version) -> None:
        features = version.features
        numbers = {at: f for at, f in enumerate(features) if isinstance(f, NumberInput)}
        histograms = [*(f.histogram for f in numbers.values()), version.score_histogram]
        edges = [histogram.edges if histogram else [] for histogram in histograms]
        self._number_places = list(numbers)
        self._number_bins = [len(own) + 1 for own in edges]
        self._edges = np.full((len(edges), max(self._number_bins) + 2), np.inf)
        """For each number and then the score: its edges, infinity, and its usual range."""
        for place, own in enumerate(edges):
            self._edges[place, : len(own)] = own
        for place, number in enumerate(numbers.values()):
            low, high = number.usual_range
            self._edges[place, -2:] = np.nextafter(low, -np.inf), high
        self._others = {at: _counter(f) for at, f in enumerate(features) if at not in numbers}
        self._inputs = len(features)

    def count(self, values: Sequence[Any], unknown: Sequence[int], log_odds: Floats) -> Totals:
        """Of each input's values, how many of its cells were not understood, and the scores.

        The log-odds of a row that failed are NaN.
        """
        numbers = [*(values[place] for place in self._number_places), log_odds]
        parts: list[Any] = [[len(log_odds)], unknown, _at_or_below(numbers, self._edges).ravel()]
        parts += [counter.count(values[place]) for place, counter in self._others.items()]
        return np.concatenate(parts)

    def counts(self, totals: Totals | None) -> Counts:
        """A sum of what `count` gave, by input. None stands for no rows."""
        sizes = [1, self._inputs, self._edges.size, *(c.size + 1 for c in self._others.values())]
        flat = [0] * sum(sizes) if totals is None else totals.tolist()
        (rows,), unknown, below, *others = (flat[a:b] for a, b in pairwise(accumulate([0, *sizes])))
        width, by_place = self._edges.shape[1], {}
        for at, place in enumerate([*self._number_places, -1]):
            *steps, under, up_to_high = below[at * width : (at + 1) * width]
            bins = [b - a for a, b in pairwise([0, *steps[: self._number_bins[at]]])]
            by_place[place] = bins, rows - steps[-1], under + steps[-1] - up_to_high
        for place, (*bins, absent) in zip(self._others, others, strict=True):
            by_place[place] = bins, absent, 0
        counts = [[rows], by_place[-1][0]]
        for place, not_understood in enumerate(unknown):
            bins, absent, out_of_range = by_place[place]
            not_understood = min(not_understood, absent)
            counts.append([*bins, absent - not_understood, not_understood, out_of_range])
        return counts


def _at_or_below(numbers: Sequence[Floats], edges: Floats) -> Totals:
    """(numbers, edges): how many of each number's values are at or below each of its edges."""
    totals, rows = np.zeros(edges.shape, np.int64), len(numbers[0])
    step = max(_COMPARISONS_AT_ONCE // edges.size, 64)
    for start in range(0, rows, step):
        block = np.array([column[start : start + step] for column in numbers])
        bits = np.packbits(block[:, None, :] <= edges[:, :, None], axis=-1)
        totals += np.bitwise_count(bits).sum(axis=-1, dtype=np.uint32)
    return totals


class _LevelCounter:
    """Like the next two, it counts `size` bins and then the rows with no value."""

    def __init__(self, feature: CategoryInput) -> None:
        bins = level_bins(feature)
        self.size = int(bins.max()) + 1
        self._bins = np.append(bins, np.full(2, self.size, np.int8))

    def count(self, codes: Any) -> Totals:
        return np.bincount(self._bins.take(codes), minlength=self.size + 1)


class _DateCounter:
    size = 24 + 12 * 7

    def count(self, codes: Any) -> Totals:
        counts = np.bincount(codes, minlength=NO_DATE + 1)
        by_day = counts[:-1].reshape(-1, 24)
        return np.concatenate([by_day.sum(axis=0), by_day.sum(axis=1), counts[-1:]])


class _WordCounter:
    size = 2

    def count(self, bags: Any) -> Totals:
        return np.array([sum(len(bag.codes) for bag in bags), sum(bag.unseen for bag in bags), 0])


def _counter(feature: Input) -> _LevelCounter | _DateCounter | _WordCounter:
    if isinstance(feature, CategoryInput):
        return _LevelCounter(feature)
    assert isinstance(feature, DateInput | TextInput)
    return _DateCounter() if isinstance(feature, DateInput) else _WordCounter()
