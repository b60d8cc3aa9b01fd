"""Summaries of shards, which add up to the summary of a whole table."""

from typing import Any, Protocol, Self, TypeVar


class Addable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


S = TypeVar("S", bound=Addable)


class Sums(list[Any]):
    """Arrays that add up place by place."""

    def __add__(self, other: "Sums") -> "Sums":  # type: ignore[override]
        return Sums(a + b for a, b in zip(self, other, strict=True))


class ByColumn(dict[str, S]):
    """Summaries that add up column by column."""

    def __add__(self, other: "ByColumn[S]") -> "ByColumn[S]":
        return ByColumn({name: own + other[name] for name, own in self.items()})
