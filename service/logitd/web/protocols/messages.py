"""What the protocols' requests and errors have in common."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from logitd.documents import parse_json
from logitd.errors import Invalid, quote
from logitd.options import OnUnknown, Options, Share, merge
from logitd.web.calls import Call, Reply, json_reply, problem_headers

BOM = b"\xef\xbb\xbf"
Message = TypeVar("Message")
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


class Parameters(Options):
    """Unknown ones are ignored: clients add those of other servers."""

    model_config = ConfigDict(extra="ignore")

    threshold: Share | None = None
    """The probability from which the label is 1. The default is the version's."""
    on_unknown: OnUnknown | None = None
    """What to do with a null or a level that training never saw. The default is the version's."""


ParametersT = TypeVar("ParametersT", bound=Parameters)


def with_query(call: Call, kind: type[ParametersT], given: ParametersT | None) -> ParametersT:
    """The body's parameters together with the query's."""
    if given is None:
        return call.options(kind)
    return merge(call.options(kind), given.model_dump(exclude_unset=True)) if call.query else given


def read_message(kind: type[Message], text: bytes, advice: str) -> Message:
    """`advice` says what to send instead of a body that does not fit."""
    document = parse_json(text.removeprefix(BOM))
    try:
        message: Message = _adapter(kind).validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "The body"
        fault = "missing" if first["type"] == "missing" else quote(first["input"])
        reason = "" if first["type"] == "missing" else f": {first['msg']}"
        raise Invalid("invalid_request", f"{place} is {fault}{reason}. {advice}") from None
    return message


def error_reply(document: object, status: int) -> Reply:
    """Both protocols answer invalid content with 400, where our own routes give 422."""
    return json_reply(document, 400 if status == 422 else status, problem_headers(status))
