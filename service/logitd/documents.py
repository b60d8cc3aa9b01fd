"""JSON documents: reading those that callers send, and writing our own."""

from codecs import BOM_UTF8
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic_core import from_json, to_json

from logitd.errors import Invalid, Unreadable
from logitd.phrases import quote


class Data(BaseModel):
    """An immutable value that is stored or sent as JSON."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, defer_build=True, use_attribute_docstrings=True
    )


def is_json_object(start: bytes) -> bool:
    """Whether a text opens with a brace, after any byte order mark and white space."""
    return start.removeprefix(BOM_UTF8).lstrip().startswith(b"{")


def parse_json(text: bytes, place: str = "The body") -> Any:
    """NaN and infinity are let through, so that whoever meets one can name its column."""
    try:
        return from_json(text)
    except ValueError as error:
        if "recursion limit" in str(error):
            detail = f"{place} nests more than 200 levels deep. Send flat rows."
            raise Invalid("json_too_deep", detail) from None
        raise Unreadable("invalid_json", f"{place} is not valid JSON: {error}.") from None


def parse_json_object(text: bytes) -> dict[str, Any]:
    """An empty body is an empty object."""
    document = parse_json(text.removeprefix(BOM_UTF8).strip() or b"{}")
    if not isinstance(document, dict):
        raise Invalid("invalid_request", f"The body must be a JSON object, not {quote(document)}.")
    return document


def dump_json(document: object, indent: int | None = None) -> bytes:
    return to_json(document, indent=indent, inf_nan_mode="null")


def read_iso_time(text: str) -> datetime:
    """Python lets any character stand for the `T`, and so finds dates in some Unix times."""
    if len(text) > len("20240131") and text[:9].isdigit():
        raise ValueError("a Unix time is not ISO 8601")
    return datetime.fromisoformat(text)


def timestamp(moment: datetime, timespec: str = "auto") -> str:
    """As documents give a time: in ISO 8601, and in UTC."""
    return moment.astimezone(UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def now() -> str:
    return timestamp(datetime.now(UTC), "milliseconds")
