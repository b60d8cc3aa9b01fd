"""A date, perhaps with a time. Its value is one code for its month, weekday and hour.

The clock time is taken as it is written, unless its offset from UTC is one that training never saw.
"""

import re
from contextlib import suppress
from datetime import datetime, tzinfo
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from logitd.documents import read_iso_time
from logitd.model.inputs.base import Input, Reading
from logitd.options import OnUnknown
from logitd.phrases import quote


class DatePart(NamedTuple):
    """A date's code is the sum, over its parts, of stride * (the place of its label)."""

    stride: int
    labels: list[str]

    def place(self, code: Any) -> Any:
        """The place of the label in a date's code, or in each of an array of them."""
        return code // self.stride % len(self.labels)


PartName = Literal["hour", "weekday", "month"]
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTHS = "January February March April May June July August September October November December"
PARTS: dict[PartName, DatePart] = {
    "hour": DatePart(1, [f"{hour:02}:00" for hour in range(24)]),
    "weekday": DatePart(24, _WEEKDAYS.split()),
    "month": DatePart(7 * 24, _MONTHS.split()),
}
NO_DATE = 12 * 7 * 24
"""The code of a missing date, after all the others."""

_LONGEST_DATE = 100
QUARTERS = {"Q1": "Q01", "Q2": "Q04", "Q3": "Q07", "Q4": "Q10"}
"""`strptime` knows no quarters, so each is read as its first month."""
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "EST": -5, "EDT": -4}
_ZONE_HOURS |= {"CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
ZONED = (
    r"([T:][0-9.,]+(?: ?[AaPp][Mm])?) ?"
    rf"({'|'.join(_ZONE_HOURS)}|(?:UTC|GMT)?[-+](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?)"
    r"(?: \([A-Za-z ]+\)| UTC)?$"
)
"""The end of a time, and then its zone. Both `re` and polars know this pattern."""


def read_offset(zone: str) -> str:
    """A zone that `ZONED` found, in the form +05:30."""
    if zone in _ZONE_HOURS:
        return f"{_ZONE_HOURS[zone]:+03}:00"
    digits = re.sub("[A-Z:]", "", zone).ljust(len("+0530"), "0").replace("-0000", "+0000")
    return f"{digits[:3]}:{digits[3:]}"


def date_code(month: Any, weekday: Any, hour: Any) -> Any:
    """Of numbers or of arrays. January and Monday are 1."""
    return (month - 1) * PARTS["month"].stride + (weekday - 1) * PARTS["weekday"].stride + hour


class DateInput(Input):
    type: Literal["date"] = "date"
    """The kind of input."""
    spelling: str | None = None
    """How training's table wrote dates, as a `strptime` format, if that was not ISO 8601."""
    offsets: list[Annotated[str, Field(pattern=r"^[-+]([01][0-9]|2[0-3]):[0-5][0-9]$")]] = []
    """Training's offsets from UTC, the commonest first. A time at another is moved to the first."""
    time_zone: ZoneInfo | None = None
    """A zone whose clock changes explain training's offsets. If there is one, times move to it."""
    shares: dict[PartName, list[float]] = {}
    """How common each hour, weekday and month was, for the parts that varied."""

    @field_validator("spelling")
    @classmethod
    def _without_zone(cls, spelling: str | None) -> str | None:
        """Versions from 0.2.0 may have it there."""
        return spelling and spelling.removesuffix(" UTC")

    @property
    def missing_value(self) -> int:
        return NO_DATE

    @cached_property
    def _zones(self) -> list[tzinfo | None]:
        return [datetime.strptime(offset, "%z").tzinfo for offset in self.offsets]

    def read_present(self, cell: object, on_unknown: OnUnknown) -> Reading:
        if isinstance(cell, str | int):
            with suppress(ValueError, OverflowError):
                moment = self._parse(str(cell).strip())
                if moment.tzinfo and self.offsets and moment.tzinfo not in self._zones:
                    moment = moment.astimezone(self.time_zone or self._zones[0])
                return Reading(date_code(moment.month, moment.isoweekday(), moment.hour))
        return self.refuse(
            f"must be a date in ISO 8601, such as 2024-01-31 or 2024-01-31T17:30, "
            f"not {quote(cell)}."
        )

    def in_iso(self, text: str) -> str:
        """A date in training's spelling, or with a zone's name, as ISO 8601 has it.

        Any other text stays as it is.
        """
        if len(clock := text.strip()) > _LONGEST_DATE:
            return text
        offset = ""
        if zoned := re.search(ZONED, clock):
            clock, offset = clock[: zoned.end(1)], read_offset(zoned[2])
        if self.spelling:
            with suppress(ValueError):
                clock = re.sub("Q[1-4]", lambda quarter: QUARTERS[quarter[0]], clock)
                return datetime.strptime(clock, self.spelling).isoformat() + offset
        return clock + offset if offset else text

    def _parse(self, text: str) -> datetime:
        with suppress(ValueError):
            return read_iso_time(text)
        return read_iso_time(self.in_iso(text))

    def show(self, value: int) -> str | None:
        if value == NO_DATE:
            return None
        parts = (PARTS[name] for name in self.shares or PARTS)
        return ", ".join(part.labels[part.place(value)] for part in parts)

    def json_schema(self, lenient: bool) -> dict[str, Any]:
        return self._json_type("string", lenient) | {"description": "A date in ISO 8601."}

    def examples(self) -> list[float | str]:
        return ["2024-01-31T12:00" if "hour" in self.shares else "2024-01-31"]
