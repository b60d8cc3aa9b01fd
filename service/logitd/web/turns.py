"""Doing once what every request in one turn of the event loop would do again."""

import asyncio
from collections.abc import Callable, Hashable
from typing import TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


def once_per_turn(read: Callable[[*Arguments], Result]) -> Callable[[*Arguments], Result]:
    """`read`, with its result shared by the requests that were waiting when it was called.

    None of them gets a stale result: the loop runs callbacks in order, so whatever arrives after
    the call runs after the result is forgotten. Off the event loop, nothing is shared.
    """
    results: dict[Hashable, Result] = {}

    def shared(*arguments: *Arguments) -> Result:
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return read(*arguments)
        if arguments not in results:
            loop.call_soon(results.clear)
            results[arguments] = read(*arguments)
        return results[arguments]

    return shared
