"""Doing once what every request in one turn of the event loop would do again."""

import asyncio
from collections.abc import Callable, Hashable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")


class OncePerTurn(dict[Key, Result]):
    """A key's result is shared by the requests that were waiting when it was read.

    None of them gets a stale result: the loop runs callbacks in order, so whatever arrives after
    the reading runs after the result is forgotten. It is for use on the event loop only.
    """

    def __init__(self, read: Callable[[Key], Result]) -> None:
        self._read = read

    def __missing__(self, key: Key) -> Result:
        asyncio.get_running_loop().call_soon(self.clear)
        result = self[key] = self._read(key)
        return result
