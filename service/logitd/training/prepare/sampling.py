"""The sample on which choices are made: a small table whole, or some rows of a large one."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitd.training.prepare.keys import Integers, Shuffler, occurrences, uniform
from logitd.training.prepare.profile import TableProfile
from logitd.training.prepare.selection import Selector
from logitd.training.prepare.survey import Parsed
from logitd.training.rows import Hashes, Rows, RowSample, sample_sizes
from logitd.training.shards.local import Shards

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
    parts: Integers

    def keyed(self, shuffler: Shuffler, multiple: int) -> RowSample:
        """With the keys that the same rows have in the table, and in an order drawn from them."""
        rows, groups = self.sample.rows, self.sample.response.groups
        keys = shuffler.keys(self.prints, self.earlier // multiple, self.parts)
        response = replace(rows.response, keys=keys if groups is None else uniform(groups))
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
        return Drawn(RowSample(rows), prints, earlier, np.zeros_like(earlier))
    sizes = sample_sizes(negatives, positives, min(most, _SAMPLE_ROWS))
    rates = (sizes[0] / negatives, sizes[1] / positives)
    pieces, *others = zip(*parsed.sum(partial(_some_rows, select, shuffler, rates)), strict=True)
    return Drawn(RowSample(Rows.join(pieces), rates), *map(np.concatenate, others))


def _all_rows(select: Selector, parsed: Parsed) -> list[Rows]:
    return [select(parsed).rows]


def _some_rows(
    select: Selector, shuffler: Shuffler, rates: tuple[float, float], parsed: Parsed
) -> list[tuple[Rows, Hashes, Integers, Integers]]:
    rows = select(parsed).rows
    prints = shuffler.fingerprints(rows)
    earlier = occurrences(prints)
    draws = shuffler.keys(~prints, earlier // _COPIES_DRAWN_TOGETHER, parsed.index)
    kept = np.flatnonzero(draws < rows.response.by_outcome(*rates))
    return [(rows[kept], prints[kept], earlier[kept], np.full(len(kept), parsed.index))]
