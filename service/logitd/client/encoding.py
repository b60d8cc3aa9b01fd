"""Python values as JSON, as a query string and as a path."""

import csv
import enum
import io
import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any
from urllib.parse import quote, urlencode

from logitd.client.errors import LogitdError
from logitd.client.shapes import Ref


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


def as_segment(text: object) -> str:
    """Any text as one part of a path. Only a route that ends in an id takes a slash in it."""
    return "/" + quote(str(text), safe="", errors="replace").replace(".", "%2E")


def as_path(*segments: Ref) -> str:
    for segment in map(str, segments):
        # Servers decode %2F and resolve dots before they route, so quoting cannot make these safe.
        if "/" in segment or not segment.strip("."):
            detail = f"{segment!r} cannot name a model, a version, an alias or a job."
            raise LogitdError("invalid_name", detail)
    return "".join(map(as_segment, segments))
