"""A table in pieces on this machine, in memory or on disk. `cluster.py` does the same on Dask."""

import mmap
import operator
import pickle
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, TypeVar

from logitd.cores import in_parallel
from logitd.gam.shards import S, Shards, U
from logitd.tables.files import write_scratch

T = TypeVar("T")
_ALIGNMENT = 64  # bytes: a cache line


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
