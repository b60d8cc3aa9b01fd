"""A date, perhaps with a time. Its value is one code for its month, weekday and hour.

The clock time is taken as it is written: an offset such as +02:00 never shifts it.
"""

from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, NamedTuple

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


def date_code(month: Any, weekday: Any, hour: Any) -> Any:
    """Of numbers or of arrays. January and Monday are 1."""
    return (month - 1) * PARTS["month"].stride + (weekday - 1) * PARTS["weekday"].stride + hour


class DateInput(Input):
    type: Literal["date"] = "date"
    """The kind of input."""
    spelling: str | None = None
    """How training's table wrote dates, as a `strptime` format, if that was not ISO 8601."""
    shares: dict[PartName, list[float]] = {}
    """How common each hour, weekday and month was, for the parts that varied."""

    @property
    def missing_value(self) -> int:
        return NO_DATE

    def read_present(self, cell: object, on_unknown: OnUnknown) -> Reading:
        if isinstance(cell, str | int) and (moment := self._parse(str(cell).strip())):
            return Reading(date_code(moment.month, moment.isoweekday(), moment.hour))
        return self.refuse(
            f"must be a date in ISO 8601, such as 2024-01-31 or 2024-01-31T17:30, "
            f"not {quote(cell)}."
        )

    def in_iso(self, text: str) -> str:
        """A date in training's own spelling as ISO 8601 has it. Any other text stays as it is."""
        if self.spelling:
            with suppress(ValueError):
                return datetime.strptime(text.strip(), self.spelling).isoformat()
        return text

    def _parse(self, text: str) -> datetime | None:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        with suppress(ValueError):
            return datetime.fromisoformat(self.in_iso(text))
        return None

    def show(self, value: int) -> str | None:
        if value == NO_DATE:
            return None
        parts = (PARTS[name] for name in self.shares or PARTS)
        return ", ".join(part.labels[part.place(value)] for part in parts)

    def json_schema(self, lenient: bool) -> dict[str, Any]:
        return self._json_type("string", lenient) | {"description": "A date in ISO 8601."}

    def examples(self) -> list[float | str]:
        return ["2024-01-31T12:00" if "hour" in self.shares else "2024-01-31"]
