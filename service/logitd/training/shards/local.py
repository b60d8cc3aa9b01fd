"""A table in pieces, on this machine. `cluster` offers the same over Dask."""

import operator
import threading
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, Protocol, TypeVar

from logitd.cores import in_parallel
from logitd.training.shards.spill import Spilled
from logitd.training.shards.sums import S


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U", bound=Sized)


class Shards(Protocol[T_co]):
    def map(self, function: Callable[[T_co], U], release: bool = False) -> "Shards[U]":
        """New shards, made from these. With `release`, these are given up as they are read."""

    def sum(self, function: Callable[[T_co], S]) -> S:
        """A summary of each shard, added in order so that a result never depends on timing."""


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
