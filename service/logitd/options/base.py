"""The types of values that options take, and the options for reading a table."""

import csv
import json
import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from logitd.documents import timestamp
from logitd.phrases import nearest, quote


def _split(value: object) -> object:
    """A comma-separated list, in which an item with a comma stands in double quotes."""
    if not isinstance(value, str):
        return value
    try:
        return next(csv.reader([value]))
    except csv.Error:
        raise ValueError("a list is comma-separated, on one line") from None


def _pairs(value: object) -> object:
    """`column:level,column:level`, or the same as a JSON object."""
    if isinstance(value, str) and value.startswith("{"):
        return json.loads(value)
    items = _split(value)
    if not isinstance(items, list):
        return value
    pairs = [re.split("[:=]", str(item), maxsplit=1) for item in items]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("write it as column:level")
    return dict(pairs)


def _in_utc(text: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
        return timestamp(moment.replace(tzinfo=moment.tzinfo or UTC))
    except (ValueError, OverflowError):
        raise ValueError("write it as 2024-01-31 or 2024-01-31T17:30:00Z") from None


Value = str | bool | int | float
Names = Annotated[list[str], BeforeValidator(_split)]
Pairs = Annotated[dict[str, Value], BeforeValidator(_pairs)]
Share = Annotated[float, Field(ge=0, le=1)]
Moment = Annotated[str, AfterValidator(_in_utc)]
OnUnknown = Literal["reject", "average"]


class Options(BaseModel):
    """A set of options. An unknown one is refused."""

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
        use_attribute_docstrings=True,
    )

    def given(self) -> dict[str, Any]:
        """Those that the caller set, as a runner is sent them."""
        return self.model_dump(exclude_unset=True)

    @classmethod
    def hint(cls, unknown: str) -> str:
        """What to tell a caller who gave this option, which does not exist."""
        meant = nearest(unknown, cls.model_fields)
        return f"Did you mean {quote(meant)}?" if meant else ""


class Page(Options):
    limit: int = Field(default=1000, ge=1, le=10_000)
    """The most entries to give."""
    offset: int = Field(default=0, ge=0)
    """How many entries to skip."""

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + self.limit)


class ReadOptions(Options):
    """How to read a table."""

    columns: Names = []
    """Column names, for a file that has no header."""
    decimal: Literal[".", ",", "point", "comma"] | None = None
    """The decimal mark, for a file in which `1,234` could be read either way."""
    sheet: str | None = None
    """The sheet of a workbook. The default is the first that has the columns needed."""
    encoding: str | None = None
    """A file's encoding, such as `cp1251`. By default UTF-8, else the version's or cp1252."""


class Span(Options):
    """Which of a model's recorded predictions to use."""

    since: Moment | None = None
    """Only the predictions made from this time on, in ISO 8601. The default zone is UTC."""
    until: Moment | None = None
    """Only the predictions made before this time."""


class TableOptions(Span, ReadOptions):
    """Where a table with outcomes comes from."""

    recorded: bool = False
    """Use the model's recorded predictions and their outcomes, in place of a body."""

    @model_validator(mode="after")
    def _only_records_have_times(self) -> Self:
        if (self.since or self.until) and not self.recorded:
            raise ValueError("since and until need recorded=true")
        return self
