"""The form of every stored document: JSON with a format number and a checksum."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from logitd.documents import dump_json

FORMAT = 3
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class BrokenSeal(ValueError):
    """The message completes "The file ..."."""


class NewerFormat(BrokenSeal):
    pass


def seal(document: BaseModel) -> bytes:
    content = document.model_dump(mode="json")
    sealed = {"format": FORMAT, "checksum": _checksum(content), "document": content}
    return dump_json(sealed, indent=1) + b"\n"


def unseal(sealed: Any, upgrade: Callable[[Any, int], Any] | None = None) -> Any:
    """The document inside a parsed file. `upgrade` is for a kind that has changed with a format."""
    number = sealed.get("format") if isinstance(sealed, dict) else None
    if type(number) is int and number > FORMAT:
        raise NewerFormat(f"has format {number}, and this release reads up to {FORMAT}")
    if number not in range(1, FORMAT + 1) or "document" not in sealed:
        raise BrokenSeal("has no format number and document")
    if sealed.get("checksum") != _checksum(sealed["document"]):
        raise BrokenSeal("does not match its checksum")
    return upgrade(sealed["document"], sealed["format"]) if upgrade else sealed["document"]


def _checksum(content: Any) -> str:
    """Of the values, not their spelling: tools such as jq reorder keys and write 1.0 as 1."""
    values = json.loads(dump_json(content), parse_int=float, parse_float=lambda x: float(x) + 0.0)
    digest = hashlib.sha256(_canonical(values).encode())
    return f"sha256:{digest.hexdigest()}"


def _canonical(value: Any) -> str:
    """Compact JSON with sorted keys, as `_encode` gives it.

    A list's items are encoded one by one, or a large version would hold the interpreter's lock.
    """
    if isinstance(value, dict):
        return "{" + ",".join(f"{_encode(k)}:{_canonical(value[k])}" for k in sorted(value)) + "}"
    return f"[{','.join(map(_encode, value))}]" if isinstance(value, list) else _encode(value)
