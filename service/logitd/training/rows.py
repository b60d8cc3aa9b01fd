"""Training rows as arrays: a sample that one process holds, and all of them in shards.

The shards here are in memory or on disk. `cluster.py` keeps them on Dask.
"""

import math
import mmap
import operator
import pickle
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from logitd.arrays import Codes, Floats, Mask, weighted
from logitd.cores import in_parallel
from logitd.gam.blocks import Hashes, Response, S, Shards, U
from logitd.gam.matrix import Totals
from logitd.model.arrays import Columns
from logitd.tables.files import write_scratch

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2**64 over the golden ratio, which is SplitMix64's step."""
T = TypeVar("T")
_ALIGNMENT = 64  # bytes: a cache line


@dataclass(frozen=True)
class Rows:
    values: dict[str, Any]
    """Each input's column of values. That of a text is a sparse matrix of rows by words."""
    response: Response
    _distinct: dict[str, tuple[Floats, Codes]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.response)

    def distinct(self, name: str) -> tuple[Floats, Codes]:
        """A number's values, rising and then any NaN, and each row's index among them."""
        if name not in self._distinct:
            self._distinct[name] = np.unique(self.values[name], return_inverse=True)
        return self._distinct[name]

    def __getitem__(self, rows: Codes | Mask | slice) -> "Rows":
        return Rows({name: c[rows] for name, c in self.values.items()}, self.response[rows])

    def with_response(self, **columns: Any) -> "Rows":
        return replace(self, response=replace(self.response, **columns))

    @staticmethod
    def join(pieces: Sequence["Rows"]) -> "Rows":
        def joined(columns: list[Any]) -> Any:
            is_text = sparse.issparse(columns[0])
            return sparse.vstack(columns, "csr") if is_text else np.concatenate(columns)

        values = {name: joined([rows.values[name] for rows in pieces]) for name in pieces[0].values}
        return Rows(values, Response.join([rows.response for rows in pieces]))


@dataclass(frozen=True)
class RowSample:
    """All the rows of a small table, or some of a large one, in an order that is as if random."""

    rows: Rows
    rates: tuple[float, float] = (1.0, 1.0)
    """The chance that a negative row of the table is here, and that a positive one is."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_whole(self) -> bool:
        return self.rates == (1, 1)

    @property
    def offset(self) -> float:
        """What sampling at these rates adds to every row's log-odds."""
        return math.log(self.rates[1] / self.rates[0])

    @property
    def response(self) -> Response:
        return self.rows.response

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.rows.values)

    @cached_property
    def weights(self) -> Floats:
        """Under these the sample stands for the table."""
        inverse = self.response.by_outcome(1 / self.rates[0], 1 / self.rates[1])
        return weighted(inverse, self.response.weights)

    def with_response(self, **columns: Any) -> "RowSample":
        return RowSample(self.rows.with_response(**columns), self.rates)

    def weighted_by(self, weights: Floats) -> "RowSample":
        """The rows whose new weight is not zero."""
        return RowSample(self.rows.with_response(weights=weights)[weights > 0], self.rates)

    def thinned(self, most: int) -> "RowSample":
        """About so many of the rows. The rarer outcome is thinned last."""
        if len(self) <= most:
            return self
        indexes = [np.flatnonzero(self.response.signs == sign) for sign in (-1, 1)]
        counts = sample_sizes(len(indexes[0]), len(indexes[1]), most)
        kept = np.sort(np.concatenate([side[:n] for side, n in zip(indexes, counts, strict=True)]))
        negative, positive = (
            rate * count / max(len(side), 1)
            for rate, count, side in zip(self.rates, counts, indexes, strict=True)
        )
        return RowSample(self.rows[kept], (negative, positive))


def sample_sizes(negatives: int, positives: int, most: int) -> tuple[int, int]:
    """How many rows of each outcome to keep: half of each, as far as the rarer has them."""
    rarer = min(negatives, positives, most // 2)
    if negatives < positives:
        return rarer, min(positives, most - rarer)
    return min(negatives, most - rarer), rarer


@dataclass(frozen=True)
class TableTotals(Totals):
    """With what is known of each input."""

    missing: dict[str, Floats] = field(default_factory=dict)
    """For each input, how many observations of each outcome have no value."""
    outliers: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each number that has outliers, the range of its other values."""


def uniform(hashes: Hashes) -> Floats:
    """A number from 0 to 1 for each, by SplitMix64's finaliser."""
    mixed = hashes + GOLDEN
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.multiply((mixed >> np.uint64(11)).view(np.int64), 2.0**-53, dtype=np.float64)


class LocalShards(Shards[T]):
    """Shards in memory up to a budget, and past it in files, visited by one thread per core."""

    def __init__(self, shards: Sequence[T], scratch: Path | None = None, budget: int = 0) -> None:
        self._shards: list[Any] = list(shards)
        self._scratch = scratch
        self._budget = budget

    def map(self, function: Callable[[T], U], release: bool = False) -> Shards[U]:
        room, lock = self._budget, threading.Lock()

        def convert(index: int) -> U | Spilled:
            nonlocal room
            shard = function(_load(stored := self._shards[index]))
            if release:
                self._shards[index] = None
                if isinstance(stored, Spilled):
                    stored.path.unlink()
            with lock:
                room -= shard.nbytes
                if room >= 0 or self._scratch is None:
                    return shard
            return Spilled.of(shard, self._scratch)

        converted: list[Any] = list(in_parallel(convert, range(len(self._shards))))
        return LocalShards(converted, self._scratch, self._budget)

    def sum(self, function: Callable[[T], S]) -> S:
        total: S = reduce(operator.add, in_parallel(lambda s: function(_load(s)), self._shards))
        return total


def _load(stored: Any) -> Any:
    return stored.load() if isinstance(stored, Spilled) else stored


@dataclass(frozen=True)
class Spilled:
    """A shard on disk. Its arrays are written as they are, and mapped back with no copy."""

    path: Path
    spans: list[slice]
    """Where in the file the pickle lies, and then each of its arrays."""

    @staticmethod
    def of(shard: object, scratch: Path) -> "Spilled":
        buffers: list[pickle.PickleBuffer] = []
        pieces = [memoryview(pickle.dumps(shard, 5, buffer_callback=buffers.append))]
        pieces += [buffer.raw() for buffer in buffers]
        padded: list[Any] = [(piece, bytes(-len(piece) % _ALIGNMENT)) for piece in pieces]
        starts = accumulate((len(piece) + len(padding) for piece, padding in padded), initial=0)
        spans = [slice(at, at + len(piece)) for piece, at in zip(pieces, starts, strict=False)]
        return Spilled(Path(write_scratch(chain.from_iterable(padded), scratch)), spans)

    def load(self) -> Any:
        """Only files that this process wrote are ever unpickled."""
        with self.path.open("rb") as file:
            memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        pickled, *arrays = (memory[span] for span in self.spans)
        return pickle.loads(pickled, buffers=arrays)  # noqa: S301


class ByColumn(dict[str, S]):
    """Summaries that add up column by column."""

    def __add__(self, other: "ByColumn[S]") -> "ByColumn[S]":
        return ByColumn({name: summary + other[name] for name, summary in self.items()})
