"""The types of what the client takes and gives."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import IO, Any, Protocol, TypedDict


class Frame(Protocol):
    """A pandas or polars DataFrame."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, key: Any, /) -> Any: ...


Document = dict[str, Any]
"""A JSON answer, as the HTTP API gives it."""
Ref = int | str
"""A version number, an alias or `latest`."""
Row = Mapping[str, Any]
FilePath = str | os.PathLike[str]
File = FilePath | bytes | IO[bytes] | IO[str]
Table = File | Iterable[Row] | Frame
Progress = Callable[[str, float], object]
"""Is told the stage, and how much of it is done, from 0 to 1."""
Names = str | Iterable[str]
"""A list, or one text that is comma-separated as in a query."""


class Scored(TypedDict):
    """What became of a file's rows."""

    model: str
    version: int
    rows: int
    failed: int
    notes: list[Document]
    """What the server assumed in reading the file."""
