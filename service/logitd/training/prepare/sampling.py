"""The sample on which choices are made, and the way from it back to all the rows.

The sample is a small table whole, or some rows of a large one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitd.model.version import ROW_ORDER
from logitd.training.prepare.keys import Integers, Shuffler, occurrences, uniform
from logitd.training.prepare.profile import TableProfile
from logitd.training.prepare.selection import Selector
from logitd.training.prepare.survey import Parsed
from logitd.training.rows import Census, Hashes, Rows, RowSample, TrainingRows, sample_sizes
from logitd.training.shards.local import Shards, U

_WHOLE_ROWS = 50_000
_SAMPLE_ROWS = 40_000
_SAMPLE_CELLS = 6_000_000
_FEWEST_ROWS = 8_000
_COPIES_DRAWN_TOGETHER = 8


@dataclass(frozen=True)
class Drawn:
    """A sample, with what its rows' keys are made of."""

    sample: RowSample
    prints: Hashes
    earlier: Integers

    def keyed(self, shuffler: Shuffler, multiple: int) -> RowSample:
        """With the keys that the same rows have in the table, and in an order drawn from them."""
        rows = self.sample.rows
        assert rows.response.positions is not None
        keys = shuffler.keys(self.prints, self.earlier // multiple, rows.response.positions >> 32)
        response = replace(rows.response, keys=keys)
        order = np.argsort(uniform(keys.view(np.uint64)))
        return RowSample(Rows(rows.values, response)[order], self.sample.rates)


def draw_sample(
    parsed: Shards[Parsed], select: Selector, used: TableProfile, shuffler: Shuffler
) -> Drawn:
    most = max(_SAMPLE_CELLS // len(select.types), _FEWEST_ROWS)
    negatives, positives = used.rows.tolist()
    if negatives + positives <= min(most, _WHOLE_ROWS):
        rows = Rows.join(parsed.sum(partial(_all_rows, select)))
        prints = shuffler.fingerprints(rows)
        earlier = occurrences(prints)
        return Drawn(RowSample(rows), prints, earlier)
    sizes = sample_sizes(negatives, positives, min(most, _SAMPLE_ROWS))
    rates = (sizes[0] / negatives, sizes[1] / positives)
    pieces, *others = zip(*parsed.sum(partial(_some_rows, select, shuffler, rates)), strict=True)
    return Drawn(RowSample(Rows.join(pieces), rates), *map(np.concatenate, others))


def _all_rows(select: Selector, parsed: Parsed) -> list[Rows]:
    return [select(parsed).rows]


def _some_rows(
    select: Selector, shuffler: Shuffler, rates: tuple[float, float], parsed: Parsed
) -> list[tuple[Rows, Hashes, Integers]]:
    rows = select(parsed).rows
    prints = shuffler.fingerprints(rows)
    earlier = occurrences(prints)
    draws = shuffler.keys(~prints, earlier // _COPIES_DRAWN_TOGETHER, parsed.index)
    kept = np.flatnonzero(draws < rows.response.by_outcome(*rates))
    return [(rows[kept], prints[kept], earlier[kept])]


@dataclass(frozen=True)
class RowSource:
    """The table and its sample, whose rows can be given any group and time."""

    parsed: Shards[Parsed]
    select: Selector
    shuffler: Shuffler
    sample: RowSample
    census: Census

    def groups(self, columns: Sequence[str], sample: RowSample) -> Hashes:
        """For some of the sample's rows, a hash of these columns, which need not be inputs."""
        assert sample.response.positions is not None
        positions, inverse = np.unique(sample.response.positions, return_inverse=True)
        select = replace(self.select, group=columns)
        return np.concatenate(self.parsed.sum(partial(_groups_at, select, positions)))[inverse]

    def rows(self, group: Sequence[str] = (), time: str | None = None) -> TrainingRows:
        """`time` is the column that the sample was drawn with, or the order of the rows."""
        response = self.sample.response
        if time == ROW_ORDER:
            response = replace(response, times=np.asarray(response.positions, np.float64))
        if group:
            groups = self.groups(group, self.sample)
            response = replace(response, groups=groups, keys=uniform(groups))
        sample = replace(self.sample, rows=replace(self.sample.rows, response=response))
        select = replace(self.select, group=group, time=time)
        return TrainingRows(sample, self.census, partial(self._map, select))

    def _map(self, select: Selector, function: Callable[[Rows], U], release: bool) -> Shards[U]:
        """Rows are selected anew in each pass, which costs less than a copy of the table."""
        return self.parsed.map(partial(_of_part, select, self.shuffler, function), release)


def _groups_at(select: Selector, positions: Integers, parsed: Parsed) -> list[Hashes]:
    here = positions[positions >> 32 == parsed.index]
    return [select.groups(parsed)[here - (parsed.index << 32)]]


def _of_part(
    select: Selector, shuffler: Shuffler, function: Callable[[Rows], U], part: Parsed
) -> U:
    return function(shuffler.keyed(select(part).rows, part.index))
