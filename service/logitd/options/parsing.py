"""From a query string or a JSON body to options, with errors that name the one at fault."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, get_origin

from pydantic import ValidationError

from logitd.errors import Fault, Invalid
from logitd.options.base import Options
from logitd.phrases import listing, quote

OptionsT = TypeVar("OptionsT", bound=Options)


def parse(kind: type[OptionsT], given: Mapping[str, Any]) -> OptionsT:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        faults = [_fault(kind, entry) for entry in error.errors()[:20]]
        unknown = any(entry["type"] == "extra_forbidden" for entry in error.errors())
        detail = " ".join(dict.fromkeys(fault["message"] for fault in faults))
        if unknown:
            detail += f" The options here are: {listing(kind.model_fields, 60) or 'none'}."
        raise Invalid("unknown_option" if unknown else "invalid_option", detail, faults) from None


def from_query(kind: type[OptionsT], pairs: Iterable[tuple[str, str]]) -> OptionsT:
    """Options from a query string, in which a list may also be given by repeating its name."""
    given: dict[str, str] = {}
    for name, value in pairs:
        field = kind.model_fields.get(name)
        if name in given and field and get_origin(field.annotation) in (list, dict):
            given[name] += f",{value}"
        elif given.setdefault(name, value) != value:
            raise Invalid("invalid_option", f"Option {quote(name)} is given twice. Give it once.")
    return parse(kind, given)


def merge(query: OptionsT, body: Mapping[str, Any]) -> OptionsT:
    """Add the options that stood in a JSON body to those of the query."""
    if not body:
        return query
    given = query.given()
    merged = parse(type(query), given | dict(body))
    for name in given.keys() & body.keys():
        if str(getattr(merged, name)) != str(given[name]):
            detail = f"Option {quote(name)} differs between the query and the body. Give it once."
            raise Invalid("invalid_option", detail)
    return merged


def _fault(kind: type[Options], entry: Mapping[str, Any]) -> Fault:
    message = entry["msg"].removeprefix("Value error, ")
    if not entry["loc"]:
        return {"column": None, "message": f"The options do not go together: {message}."}
    name = str(entry["loc"][0])
    if entry["type"] == "extra_forbidden":
        message = f"{quote(name)} is not an option. {kind.hint(name)}"
        return {"column": name, "message": message.rstrip()}
    return {"column": name, "message": f"Option {name} is {quote(entry['input'])}: {message}."}
