"""Rows in pieces, wherever those are kept. A fit sees them only through sums over the pieces."""

from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar


class Addable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


S = TypeVar("S", bound=Addable)


class Sums(list[Any]):
    """Arrays that add up place by place."""

    def __add__(self, other: "Sums") -> "Sums":  # type: ignore[override]
        return Sums(a + b for a, b in zip(self, other, strict=True))


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T_co = TypeVar("T_co", covariant=True)


U = TypeVar("U", bound=Sized)


class Shards(Protocol[T_co]):
    def map(self, function: Callable[[T_co], U], release: bool = False) -> "Shards[U]":
        """New shards, made from these. With `release`, these are given up as they are read."""

    def sum(self, function: Callable[[T_co], S]) -> S:
        """A summary of each shard, added in order so that a result never depends on timing."""
