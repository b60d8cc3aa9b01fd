"""A table in pieces, on this machine. `cluster` offers the same over Dask."""

import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from logitd.settings import usable_cores
from logitd.training.shards.spill import Spilled


class Summary(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U", bound=Sized)
S = TypeVar("S", bound=Summary)


class Shards(Protocol[T_co]):
    def map(self, function: Callable[[T_co], U], release: bool = False) -> "Shards[U]":
        """New shards, made from these. With `release`, these are given up as they are read."""

    def sum(self, function: Callable[[T_co], S]) -> S:
        """A summary of each shard, added in order so that a result never depends on timing."""


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(usable_cores(), "shard")


def in_parallel(function: Callable[[T], Any], items: Sequence[T]) -> Iterator[Any]:
    """The results in order, with only a few waiting in memory at a time."""
    if len(items) == 1:
        yield function(items[0])
        return
    ahead = 4 * usable_cores()
    pending = [_threads().submit(function, item) for item in items[:ahead]]
    try:
        for index in range(len(items)):
            result = pending.pop(0).result()
            pending += [_threads().submit(function, x) for x in items[index + ahead :][:1]]
            yield result
    finally:
        for future in pending:
            if not future.cancel():
                future.exception()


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

        converted = list(in_parallel(convert, range(len(self._shards))))
        return LocalShards(converted, self._scratch, self._budget)

    def sum(self, function: Callable[[T], S]) -> S:
        total: S = reduce(operator.add, in_parallel(lambda s: function(_load(s)), self._shards))
        return total


def _load(stored: Any) -> Any:
    return stored.load() if isinstance(stored, Spilled) else stored
