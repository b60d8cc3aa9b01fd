"""Rows that are copies of others, as against rows that happen to be equal.

A copy in another fold would be scored by a fit that has seen it. In a table of a few yes-or-no
columns, equal rows are separate observations, and holding them out together would mark it down.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from logitd.model.arrays import Mask
from logitd.model.version import Note
from logitd.training.prepare.keys import input_prints
from logitd.training.prepare.sampling import Drawn
from logitd.training.rows import Hashes, Rows

_BY_CHANCE = 0.02
_DISAGREEING = 0.2  # of as often as unrelated rows would
_NOTICEABLE = 1.02  # rows for each observation
_DISTINCT_FOR_A_MULTIPLE = 30


class Copies(NamedTuple):
    per_observation: float = 1.0
    """How many rows the table has for each observation."""
    multiple: int = 1
    """How many times over it holds every row."""
    natural: Hashes | None = None
    """If some rows are copies: the fingerprints of the equal rows that are not."""

    def notes(self) -> Iterator[Note]:
        if self.per_observation > 1:
            message = (
                f"About {1 - 1 / self.per_observation:.0%} of the rows are copies of other rows. "
                "A row is held out together with its copies, so that they do not flatter the "
                "metrics. If they are separate observations, give each row once, with its number "
                "in counts=."
            )
            yield Note(code="repeated_rows", message=message)


def find_copies(drawn: Drawn) -> Copies:
    sample = drawn.sample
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
            return Copies(multiple, multiple)
        natural = (natural | has_both)[patterns]
        observations = np.where(natural, counts, 1).sum()
        if counts.sum() >= _NOTICEABLE * observations:
            return Copies(len(sample) / observations, multiple, drawn.prints[firsts[natural]])
    return Copies(multiple, multiple)


def _could_recur(patterns: Rows, rows: float) -> Mask:
    """Whether independent columns would give each pattern again, in a table of so many rows.

    Columns of few values that are related recur far more often than that, so a table of only such
    columns is given the benefit of the doubt.
    """
    log_expected, most_values = np.full(len(patterns), np.log(rows)), 0
    for column in patterns.values.values():
        cells = column if column.ndim == 1 else column @ np.arange(column.shape[1]) ** 0.5
        _, places, sizes = np.unique(cells, return_inverse=True, return_counts=True)
        log_expected += np.log(np.maximum(sizes - 1, 1 / len(patterns)) / len(patterns))[places]
        most_values = max(most_values, len(sizes))
    recurs: Mask = (log_expected >= np.log(_BY_CHANCE)) | (most_values <= 12)
    return recurs
