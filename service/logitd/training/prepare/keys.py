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
from logitd.training.rows import Hashes, Response, Rows

Counts = NDArray[np.intp]
_ODD = np.uint64(0x9E3779B97F4A7C15)


def uniform(hashes: Hashes) -> Floats:
    """A number from 0 to 1 for each, by SplitMix64's finaliser."""
    mixed = hashes + _ODD
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.multiply((mixed >> np.uint64(11)).view(np.int64), 2.0**-53, dtype=np.float64)


@dataclass(frozen=True)
class Shuffler:
    scales: dict[str, tuple[float, float]]
    """Each number's mean and standard deviation."""
    natural: Hashes | None = None
    """Where copies of a row share its key: the fingerprints of equal rows that are no copies."""

    def fingerprints(self, rows: Rows) -> Hashes:
        """The same for rows whose inputs are the same."""
        total, scaled = np.zeros(len(rows)), np.empty(len(rows))
        for name in sorted(rows.values):
            column, salt = rows.values[name], 1 + zlib.crc32(name.encode()) / 2**32
            if name in self.scales:
                mean, sd = self.scales[name]
                np.subtract(column, mean, out=scaled)
                scaled *= salt / (sd or 1)
                np.copyto(scaled, salt**2, where=np.isnan(scaled))
                total += scaled
            elif column.ndim == 2:  # a text, by its words
                total += column @ _scattered(column.shape[1], salt)
            else:
                total += _scattered(int(column.max(initial=0)) + 1, salt).take(column)
        return np.rint(total * 2**30).astype(np.int64).view(np.uint64)

    def keys(self, prints: Hashes, earlier: Counts, part: int | Counts) -> Floats:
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
            keys = self.keys(prints, occurrences(prints, rows.response), part)
        return replace(rows, response=replace(rows.response, keys=keys))


def _scattered(count: int, salt: float) -> Floats:
    return uniform(np.arange(count, dtype=np.uint64) + np.uint64(salt * 2**52))


def with_outcomes(prints: Hashes, response: Response) -> Hashes:
    return prints * np.uint64(2) + (response.signs > 0)


def occurrences(prints: Hashes, response: Response) -> Counts:
    """How many earlier rows have the same inputs and outcome as each."""
    marked = with_outcomes(prints, response)
    earlier, ranked = np.zeros(len(prints), np.intp), np.sort(marked)
    if (same := ranked[1:] == ranked[:-1]).any():
        places = np.arange(len(prints))
        firsts = np.maximum.accumulate(np.where(np.append(False, same), 0, places))
        earlier[np.argsort(marked)] = places - firsts
    return earlier
