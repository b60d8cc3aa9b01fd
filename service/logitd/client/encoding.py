"""What the client takes and gives, and Python values as JSON and as a query string."""

import csv
import enum
import io
import json
import os
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import IO, Any, Protocol, TypedDict
from urllib.parse import urlencode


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


def as_json(document: object) -> bytes:
    """NaN, NA and NaT become null. Infinity is kept, so that the server names its column."""
    try:
        return json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    except (TypeError, ValueError):
        return json.dumps(_plain(document), separators=(",", ":")).encode()


def is_row(value: object) -> bool:
    """A mapping, or what acts as one: a pandas Series, a database row."""
    kind = type(value)  # a Series has an attribute for each of its labels
    return hasattr(kind, "keys") and not hasattr(kind, "columns")


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return None if value != value else value
    if value is None or isinstance(value, str | int):
        return value
    if is_row(value):
        return {str(key): _plain(cell) for key, cell in dict(value).items()}
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        return [_plain(item) for item in value]
    return _plain_scalar(value)


def _plain_scalar(value: Any) -> Any:
    """A value that JSON has no type for, as a CSV of it would be read."""
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind == "f" or isinstance(value, Decimal):
        return _plain(float(str(value)))  # a float32 of 0.1 means 0.1, not 0.10000000149
    if kind in ("b", "i", "u"):
        return value.item()
    if kind == "M":
        return _plain(value.astype("datetime64[us]").item())
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if (text := str(value)) in ("<NA>", "NaT"):
        return None
    return text.removesuffix(" 00:00:00") if isinstance(value, datetime) else text


def as_query(options: Mapping[str, object]) -> str:
    """An option that is None is left out."""
    given = {name: _spell(value) for name, value in options.items() if value is not None}
    return urlencode(given, errors="replace")


def _spell(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        line = io.StringIO()
        csv.writer(line).writerow(value)
        return line.getvalue().removesuffix("\r\n")
    plain = _plain(value)
    return plain if isinstance(plain, str) else json.dumps(plain)
