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
from logitd.gam.blocks import Hashes, Shards, U, halves
from logitd.model.spelling import fold
from logitd.model.version import ROW_ORDER
from logitd.training.prepare.inputs import TableProfile
from logitd.training.prepare.selection import Selection
from logitd.training.rows import (
    GOLDEN,
    LocalShards,
    Rows,
    RowSample,
    TableTotals,
    sample_sizes,
    uniform,
)

_WHOLE_ROWS = 50_000
_SAMPLE_ROWS = 40_000
_SAMPLE_CELLS = 6_000_000
_FEWEST_ROWS = 8_000
_ROWS_FOR_A_THREAD = 12_000  # the fewest that repay one
_COPIES_DRAWN_TOGETHER = 8  # so that a sample shows them to be copies
Integers = NDArray[np.intp]
Scales = dict[str, tuple[float, float]]
"""Each number's mean and standard deviation."""
_ROUNDER = 1.5 * 2**26
"""Adding it rounds to 2**-26, which drops the digits that a change of units disturbs."""
_BY_CHANCE = 0.02  # a row that is expected to recur this often is no copy when it does
_DISAGREEING = 0.2  # of as often as unrelated rows would
_NOTICEABLE = 1.02  # rows for each observation
_DISTINCT_FOR_A_MULTIPLE = 30  # the counts of fewer rows may share a factor by chance


def _input_hashes(rows: Rows, scales: Scales) -> Hashes:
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
class RowKeys:
    """Gives rows their keys, alike in the sample and in every part."""

    scales: Scales
    first_sign: int
    """The sign of the outcome that sorts first, so that the choice of `positive` moves no row."""
    by_chance: Hashes | None = None
    """Where copies of a row share its key: the hashes of rows that are equal, and yet no copies."""

    def hashes(self, rows: Rows) -> Hashes:
        """The same for rows whose inputs and outcome are the same."""
        is_first = rows.response.signs == self.first_sign
        hashes: Hashes = _input_hashes(rows, self.scales) * np.uint64(2) + is_first
        return hashes

    def of(self, hashes: Hashes, earlier: Integers, rows: Rows) -> Floats:
        """Rows that happen to be equal get different keys, by how many `earlier` ones there are."""
        if self.by_chance is not None:
            earlier = earlier * np.isin(hashes, self.by_chance)
        if not earlier.any():
            return uniform(hashes)
        part_starts = np.asarray(rows.response.positions) >> 32 << 32
        steps: Any = np.where(earlier, earlier + part_starts, 0)
        return uniform(hashes + steps.view(np.uint64) * GOLDEN)

    def keyed(self, rows: Rows) -> Rows:
        if (groups := rows.response.groups) is not None:
            keys = uniform(groups)
        else:
            hashes = self.hashes(rows)
            keys = self.of(hashes, _occurrences(hashes), rows)
        return rows.with_response(keys=keys, positions=None)


def _occurrences(hashes: Hashes) -> Integers:
    """How many earlier rows have the same hash as each."""
    earlier, ranked = np.zeros(len(hashes), np.intp), np.sort(hashes)
    if (same := ranked[1:] == ranked[:-1]).any():
        indexes = np.arange(len(hashes))
        firsts = np.maximum.accumulate(np.where(np.append(False, same), 0, indexes))
        earlier[np.argsort(hashes)] = indexes - firsts
    return earlier


def draw_sample(
    selection: Selection, used: TableProfile, first_sign: int
) -> tuple[RowSample, RowKeys, float]:
    """The sample, what gave its rows their keys, and how many rows there are to an observation."""
    row_keys = RowKeys({name: (x.mean, x.sd) for name, x in used.numbers.items()}, first_sign)
    most = max(_SAMPLE_CELLS // len(selection.select.types), _FEWEST_ROWS)
    negatives, positives = used.rows.tolist()
    if negatives + positives <= min(most, _WHOLE_ROWS):
        rows, rates = Rows.join(selection.gather(lambda rows: rows)), (1.0, 1.0)
        earlier = _occurrences(hashes := row_keys.hashes(rows))
    else:
        sizes = sample_sizes(negatives, positives, min(most, _SAMPLE_ROWS))
        rates = (sizes[0] / negatives, sizes[1] / positives)
        pieces, *others = zip(*selection.gather(partial(_draw, row_keys, rates)), strict=True)
        rows, (hashes, earlier) = Rows.join(pieces), map(np.concatenate, others)
        del pieces

    has_counts = selection.select.roles.options.has_counts
    copies = _Copies() if has_counts else _find_copies(RowSample(rows, rates), hashes)
    row_keys = replace(row_keys, by_chance=copies.by_chance)
    # The rows get the keys that they have in the table, and an order that is drawn from those.
    keys = row_keys.of(hashes, earlier // copies.multiple, rows)
    order = np.argsort(uniform(keys.view(np.uint64)))
    return RowSample(rows.with_response(keys=keys)[order], rates), row_keys, copies.per_observation


def _draw(
    row_keys: RowKeys, rates: tuple[float, float], rows: Rows
) -> tuple[Rows, Hashes, Integers]:
    earlier = _occurrences(hashes := row_keys.hashes(rows))
    draws = row_keys.of(~hashes, earlier // _COPIES_DRAWN_TOGETHER, rows)
    kept = np.flatnonzero(draws < rows.response.by_outcome(*rates))
    return rows[kept], hashes[kept], earlier[kept]


@dataclass(frozen=True)
class TrainingRows:
    """All the table's rows that are used, and their sample."""

    selection: Selection
    row_keys: RowKeys
    sample: RowSample
    totals: TableTotals

    def map(self, function: Callable[[Rows], U], release: bool = False) -> Shards[U]:
        """A function of each block of all the rows. After `release`, they cannot be read again."""
        rows, keyed = self.sample.rows, self.row_keys.keyed
        if not self.sample.is_whole:
            return self.selection.map(lambda part: function(keyed(part)), release)
        return LocalShards([rows[x] for x in halves(len(rows), _ROWS_FOR_A_THREAD)]).map(function)

    def groups(self, columns: Sequence[str], sample: RowSample) -> Hashes:
        """For some of the sample's rows, a hash of these columns, which need not be inputs."""
        assert sample.response.positions is not None
        return self.selection.changed(group=columns).groups_at(sample.response.positions)

    def dependent_by(self, group: Sequence[str], time: str | None) -> "TrainingRows":
        """`time` is the column that the sample was drawn with, or the order of the rows."""
        sample = self.sample
        if time == ROW_ORDER:
            sample = sample.with_response(times=np.asarray(sample.response.positions, np.float64))
        if group:
            groups = self.groups(group, sample)
            sample = sample.with_response(groups=groups, keys=uniform(groups))
        return replace(
            self, selection=self.selection.changed(group=group, time=time), sample=sample
        )


class _Copies(NamedTuple):
    per_observation: float = 1.0
    """How many rows the table has for each observation."""
    multiple: int = 1
    """How many times over it holds every row."""
    by_chance: Hashes | None = None
    """If some rows are copies: the hashes of the equal rows that are not."""


def _find_copies(sample: RowSample, row_hashes: Hashes) -> _Copies:
    hashes = _input_hashes(sample.rows, {})  # unrounded, since a copy is exact
    marked = hashes * np.uint64(2) + (sample.response.signs > 0)
    _, firsts, counts = np.unique(marked, return_index=True, return_counts=True)
    multiple = 1
    if sample.is_whole and len(counts) >= _DISTINCT_FOR_A_MULTIPLE:
        multiple = int(np.gcd.reduce(counts))
    counts //= multiple
    if counts.sum() >= _NOTICEABLE * len(counts):
        # Each pattern of inputs counts once, so that its copies do not make its values common.
        _, distinct, patterns = np.unique(hashes, return_index=True, return_inverse=True)
        patterns, rows = patterns[firsts], counts.sum() / min(sample.rates)
        by_chance = _could_recur(sample.rows[distinct], rows)
        has_both = np.bincount(patterns) == 2
        sizes, positives = np.bincount(patterns, counts), np.mean(sample.response.signs > 0)
        both_by_chance = 1 - positives**sizes - (1 - positives) ** sizes
        # Copies agree on the outcome. Where equal rows often do not, they are observations.
        if has_both[~by_chance].sum() > _DISAGREEING * both_by_chance[~by_chance].sum():
            return _Copies(multiple, multiple)
        by_chance = (by_chance | has_both)[patterns]
        observations = np.where(by_chance, counts, 1).sum()
        if counts.sum() >= _NOTICEABLE * observations:
            return _Copies(len(sample) / observations, multiple, row_hashes[firsts[by_chance]])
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
