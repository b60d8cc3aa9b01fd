"""The sample on which choices are made, each row's key, and rows that are copies of others.

The sample is a small table whole, or some rows of a large one. A row's key decides its fold and
whether it is in the sample. It comes from the row's standardised values, so the folds and the
sample are the same whatever the units, and whatever the order of the rows and the columns.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitd.arrays import Floats, Mask
from logitd.gam.blocks import Hashes
from logitd.gam.shards import Shards, U
from logitd.model.spelling import fold
from logitd.model.version import ROW_ORDER
from logitd.training.prepare.inputs import TableProfile
from logitd.training.prepare.selection import Selection
from logitd.training.rows import (
    GOLDEN,
    Rows,
    RowSample,
    TableTotals,
    TrainingRows,
    sample_sizes,
    uniform,
)

_WHOLE_ROWS = 50_000
_SAMPLE_ROWS = 40_000
_SAMPLE_CELLS = 6_000_000
_FEWEST_ROWS = 8_000
_COPIES_DRAWN_TOGETHER = 8
Integers = NDArray[np.intp]
Scales = dict[str, tuple[float, float]]
"""Each number's mean and standard deviation."""
_ROUNDER = 1.5 * 2**26
"""Adding it rounds to 2**-26, which drops the digits that a change of units disturbs."""
_BY_CHANCE = 0.02
_DISAGREEING = 0.2  # of as often as unrelated rows would
_NOTICEABLE = 1.02  # rows for each observation
_DISTINCT_FOR_A_MULTIPLE = 30


def input_prints(rows: Rows, scales: Scales) -> Hashes:
    """The same for rows whose inputs are the same, once those with a scale are rounded."""
    total, cells = np.zeros(len(rows), np.uint64), np.empty(len(rows))
    bits = cells.view(np.uint64)
    for name, column in rows.values.items():
        if name in scales:
            mean, sd = scales[name]
            np.subtract(column, mean, out=cells)
            cells /= sd or 1
            cells += _ROUNDER
        elif column.ndim == 2:  # a text, by its words
            cells[:] = column @ uniform(np.arange(column.shape[1], dtype=np.uint64)) + _ROUNDER
        else:
            np.add(column, 0.0, out=cells)
            bits ^= bits >> np.uint64(32)  # a whole number's low bits are all zero
        bits *= np.uint64(2 * zlib.crc32(fold(name).encode()) + 1)
        total += bits
    return total


@dataclass(frozen=True)
class Shuffler:
    scales: Scales
    first_sign: int
    """The sign of the outcome that sorts first, so that the choice of `positive` moves no row."""
    natural: Hashes | None = None
    """Where copies of a row share its key: the fingerprints of equal rows that are no copies."""

    def fingerprints(self, rows: Rows) -> Hashes:
        """The same for rows whose inputs and outcome are the same."""
        is_first = rows.response.signs == self.first_sign
        prints: Hashes = input_prints(rows, self.scales) * np.uint64(2) + is_first
        return prints

    def keys(self, prints: Hashes, earlier: Integers, rows: Rows) -> Floats:
        """Rows that happen to be equal get different keys, by how many `earlier` ones there are."""
        if self.natural is not None:
            earlier = earlier * np.isin(prints, self.natural)
        if not earlier.any():
            return uniform(prints)
        part_starts = np.asarray(rows.response.positions) >> 32 << 32
        steps: Any = np.where(earlier, earlier + part_starts, 0)
        return uniform(prints + steps.view(np.uint64) * GOLDEN)

    def keyed(self, rows: Rows) -> Rows:
        if (groups := rows.response.groups) is not None:
            keys = uniform(groups)
        else:
            prints = self.fingerprints(rows)
            keys = self.keys(prints, _occurrences(prints), rows)
        return replace(rows, response=replace(rows.response, keys=keys, positions=None))


def _occurrences(prints: Hashes) -> Integers:
    """How many earlier rows have the same fingerprint as each."""
    earlier, ranked = np.zeros(len(prints), np.intp), np.sort(prints)
    if (same := ranked[1:] == ranked[:-1]).any():
        indexes = np.arange(len(prints))
        firsts = np.maximum.accumulate(np.where(np.append(False, same), 0, indexes))
        earlier[np.argsort(prints)] = indexes - firsts
    return earlier


def draw_sample(
    selection: Selection, used: TableProfile, first_sign: int
) -> tuple[RowSample, Shuffler, float]:
    """The sample, what gave its rows their keys, and how many rows there are to an observation."""
    shuffler = Shuffler({name: (x.mean, x.sd) for name, x in used.numbers.items()}, first_sign)
    most = max(_SAMPLE_CELLS // len(selection.select.types), _FEWEST_ROWS)
    negatives, positives = used.rows.tolist()
    if negatives + positives <= min(most, _WHOLE_ROWS):
        rows, rates = Rows.join(selection.gather(lambda rows: rows)), (1.0, 1.0)
        earlier = _occurrences(prints := shuffler.fingerprints(rows))
    else:
        sizes = sample_sizes(negatives, positives, min(most, _SAMPLE_ROWS))
        rates = (sizes[0] / negatives, sizes[1] / positives)
        pieces, *others = zip(*selection.gather(partial(_draw, shuffler, rates)), strict=True)
        rows, (prints, earlier) = Rows.join(pieces), map(np.concatenate, others)

    has_counts = selection.select.roles.options.has_counts
    copies = _Copies() if has_counts else _find_copies(RowSample(rows, rates), prints)
    shuffler = replace(shuffler, natural=copies.natural)
    # The rows get the keys that they have in the table, and an order that is drawn from those.
    keys = shuffler.keys(prints, earlier // copies.multiple, rows)
    rows = replace(rows, response=replace(rows.response, keys=keys))
    order = np.argsort(uniform(keys.view(np.uint64)))
    return RowSample(rows[order], rates), shuffler, copies.per_observation


def _draw(
    shuffler: Shuffler, rates: tuple[float, float], rows: Rows
) -> tuple[Rows, Hashes, Integers]:
    earlier = _occurrences(prints := shuffler.fingerprints(rows))
    draws = shuffler.keys(~prints, earlier // _COPIES_DRAWN_TOGETHER, rows)
    kept = np.flatnonzero(draws < rows.response.by_outcome(*rates))
    return rows[kept], prints[kept], earlier[kept]


@dataclass(frozen=True)
class RowSource:
    """The table and its sample, whose rows can be given any group and time."""

    selection: Selection
    shuffler: Shuffler
    sample: RowSample
    totals: TableTotals

    def groups(self, columns: Sequence[str], sample: RowSample) -> Hashes:
        """For some of the sample's rows, a hash of these columns, which need not be inputs."""
        assert sample.response.positions is not None
        return self.selection.changed(group=columns).groups_at(sample.response.positions)

    def rows(self, group: Sequence[str] = (), time: str | None = None) -> TrainingRows:
        """`time` is the column that the sample was drawn with, or the order of the rows."""
        response = self.sample.response
        if time == ROW_ORDER:
            response = replace(response, times=np.asarray(response.positions, np.float64))
        if group:
            groups = self.groups(group, self.sample)
            response = replace(response, groups=groups, keys=uniform(groups))
        sample = replace(self.sample, rows=replace(self.sample.rows, response=response))
        selection = self.selection.changed(group=group, time=time)
        return TrainingRows(sample, self.totals, partial(_map_keyed, selection, self.shuffler))


def _map_keyed(
    selection: Selection, shuffler: Shuffler, function: Callable[[Rows], U], release: bool
) -> Shards[U]:
    return selection.map(lambda rows: function(shuffler.keyed(rows)), release)


class _Copies(NamedTuple):
    per_observation: float = 1.0
    """How many rows the table has for each observation."""
    multiple: int = 1
    """How many times over it holds every row."""
    natural: Hashes | None = None
    """If some rows are copies: the fingerprints of the equal rows that are not."""


def _find_copies(sample: RowSample, fingerprints: Hashes) -> _Copies:
    prints = input_prints(sample.rows, {})  # unrounded, since a copy is exact
    marked = prints * np.uint64(2) + (sample.response.signs > 0)
    _, firsts, counts = np.unique(marked, return_index=True, return_counts=True)
    multiple = 1
    if sample.is_whole and len(counts) >= _DISTINCT_FOR_A_MULTIPLE:
        multiple = int(np.gcd.reduce(counts))
    counts //= multiple
    if counts.sum() >= _NOTICEABLE * len(counts):
        # Each pattern of inputs counts once, so that its copies do not make its values common.
        _, distinct, patterns = np.unique(prints, return_index=True, return_inverse=True)
        patterns, rows = patterns[firsts], counts.sum() / min(sample.rates)
        natural = _could_recur(sample.rows[distinct], rows)
        has_both = np.bincount(patterns) == 2
        sizes, positives = np.bincount(patterns, counts), np.mean(sample.response.signs > 0)
        both_by_chance = 1 - positives**sizes - (1 - positives) ** sizes
        # Copies agree on the outcome. Where equal rows often do not, they are observations.
        if has_both[~natural].sum() > _DISAGREEING * both_by_chance[~natural].sum():
            return _Copies(multiple, multiple)
        natural = (natural | has_both)[patterns]
        observations = np.where(natural, counts, 1).sum()
        if counts.sum() >= _NOTICEABLE * observations:
            return _Copies(len(sample) / observations, multiple, fingerprints[firsts[natural]])
    return _Copies(multiple, multiple)


def _could_recur(patterns: Rows, rows: float) -> Mask:
    """Whether independent columns would give each pattern again, in a table of so many rows.

    Columns of few values that are related recur far more often than that, so a table of only such
    columns is given the benefit of the doubt.
    """
    log_expected, most_values = np.full(len(patterns), np.log(rows)), 0
    for column in patterns.values.values():
        cells = column if column.ndim == 1 else column @ np.arange(column.shape[1]) ** 0.5
        _, indexes, sizes = np.unique(cells, return_inverse=True, return_counts=True)
        log_expected += np.log(np.maximum(sizes - 1, 1 / len(patterns)) / len(patterns))[indexes]
        most_values = max(most_values, len(sizes))
    recurs: Mask = (log_expected >= np.log(_BY_CHANCE)) | (most_values <= 12)
    return recurs
