"""Each row's random key, which decides its fold and whether it is in the sample.

A key comes from the row's standardised values. So the folds and the sample are the same whatever
the units, and whatever the order of the rows and the columns.
"""

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitd.model.expression import Floats
from logitd.model.spelling import fold
from logitd.training.rows import Hashes, Rows

Integers = NDArray[np.intp]
Scales = dict[str, tuple[float, float]]
"""Each number's mean and standard deviation."""
_ODD = np.uint64(0x9E3779B97F4A7C15)
_ROUNDER = 1.5 * 2**26
"""Adding it rounds to 2**-26, which drops the digits that a change of units disturbs."""


def uniform(hashes: Hashes) -> Floats:
    """A number from 0 to 1 for each, by SplitMix64's finaliser."""
    mixed = hashes + _ODD
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.multiply((mixed >> np.uint64(11)).view(np.int64), 2.0**-53, dtype=np.float64)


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

    def keys(self, prints: Hashes, earlier: Integers, part: int | Integers) -> Floats:
        """Rows that happen to be equal get different keys, by how many `earlier` ones there are."""
        if self.natural is not None:
            earlier = earlier * np.isin(prints, self.natural)
        if not earlier.any():
            return uniform(prints)
        steps: Any = np.where(earlier, earlier + (part << 32), 0)
        return uniform(prints + steps.view(np.uint64) * _ODD)

    def keyed(self, rows: Rows, part: int) -> Rows:
        if (groups := rows.response.groups) is not None:
            keys = uniform(groups)
        else:
            prints = self.fingerprints(rows)
            keys = self.keys(prints, occurrences(prints), part)
        return replace(rows, response=replace(rows.response, keys=keys, positions=None))


def occurrences(prints: Hashes) -> Integers:
    """How many earlier rows have the same fingerprint as each."""
    earlier, ranked = np.zeros(len(prints), np.intp), np.sort(prints)
    if (same := ranked[1:] == ranked[:-1]).any():
        places = np.arange(len(prints))
        firsts = np.maximum.accumulate(np.where(np.append(False, same), 0, places))
        earlier[np.argsort(prints)] = places - firsts
    return earlier
