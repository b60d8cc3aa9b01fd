"""What the requests of the other servers' protocols have in common."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError, WrapValidator

from logitd.errors import Invalid
from logitd.options import OnUnknown, Options, PredictOptions, Share, merge
from logitd.phrases import quote

Message = TypeVar("Message")
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def _unless_parsed(value: Any, validate: Callable[[Any], Any]) -> Any:
    return value if isinstance(value, list | np.ndarray) else validate(value)


JsonList = Annotated[list[Any], WrapValidator(_unless_parsed)]
"""A list, or the array that `parse_with_arrays` made of it."""


class Parameters(Options):
    """Unknown ones are ignored: clients add those of other servers."""

    model_config = ConfigDict(extra="ignore")

    threshold: Share | None = None
    """The probability from which the label is 1. The default is the version's."""
    on_unknown: OnUnknown | None = None
    """What to do with a null or a level that training never saw. The default is the version's."""
    id_column: str | None = None
    """The column that holds your own id for each row's prediction."""

    def for_predicting(self) -> PredictOptions:
        return _options(self.threshold, self.on_unknown, self.id_column)


@lru_cache(64)
def _options(
    threshold: float | None, on_unknown: OnUnknown | None, id_column: str | None
) -> PredictOptions:
    return PredictOptions(threshold=threshold, on_unknown=on_unknown, id_column=id_column)


ParametersT = TypeVar("ParametersT", bound=Parameters)


def with_query(query: ParametersT, body: ParametersT | None) -> ParametersT:
    """The body's parameters together with the query's."""
    if body is None:
        return query
    return merge(query, body.given()) if query.model_fields_set else body


def read_message(kind: type[Message], document: Any, advice: str) -> Message:
    """`advice` says what to send instead of a body that does not fit."""
    try:
        message: Message = _adapter(kind).validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "The body"
        fault = "missing" if first["type"] == "missing" else quote(first["input"])
        reason = "" if first["type"] == "missing" else f": {first['msg']}"
        raise Invalid("invalid_request", f"{place} is {fault}{reason}. {advice}") from None
    return message
