"""The form of every stored document: JSON with a format number and a checksum."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel

from logitd.documents import dump_json

FORMAT = 1


class BrokenSeal(ValueError):
    """The message completes "The file ..."."""


class NewerFormat(BrokenSeal):
    pass


def seal(document: BaseModel) -> bytes:
    content = document.model_dump(mode="json")
    sealed = {"format": FORMAT, "checksum": _checksum(content), "document": content}
    return dump_json(sealed, indent=1) + b"\n"


def unseal(sealed: Any) -> Any:
    """The document inside a parsed file."""
    number = sealed.get("format") if isinstance(sealed, dict) else None
    if type(number) is int and number > FORMAT:
        raise NewerFormat(f"has format {number}, and this release reads up to {FORMAT}")
    if number != FORMAT or "document" not in sealed:
        raise BrokenSeal("has no format number and document")
    if sealed.get("checksum") != _checksum(sealed["document"]):
        raise BrokenSeal("does not match its checksum")
    return sealed["document"]


def _checksum(content: Any) -> str:
    """Of the values, not their spelling: tools such as jq reorder keys and write 1.0 as 1."""
    values = json.loads(dump_json(content), parse_int=float, parse_float=lambda x: float(x) + 0.0)
    canonical = json.dumps(values, sort_keys=True, separators=(",", ":"))
    return f"sha256:{hashlib.sha256(canonical.encode()).hexdigest()}"
