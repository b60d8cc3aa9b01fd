"""A short cut for the usual row: exact keys, and values that are known and in range.

It decides nothing. Whatever it turns down is read cell by cell, which finds any fault.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec.structs import astuple

from logitd.model.inputs import CategoryInput, Input, NumberInput, Rules
from logitd.scoring.columns import plain_range


class UsualRow:
    def __init__(self, inputs: Sequence[Input], rules: Rules) -> None:
        fields: list[Any] = []
        self._readers: list[tuple[int, Callable[[Any], Any]]] = []
        """For the cells that are not their own values."""
        for place, feature in enumerate(inputs):
            kind: Any = Any
            if isinstance(feature, NumberInput) and not rules.missing.numbers:
                low, high = plain_range(feature)
                kind = Annotated[float, msgspec.Meta(ge=low, le=high)]
            elif isinstance(feature, CategoryInput):
                self._readers.append((place, feature.codes.__getitem__))
            else:
                self._readers.append((place, partial(_value_of, feature, rules)))
            fields.append((f"f{place}", kind, msgspec.field(name=feature.name)))
        self._type: Any = None
        try:
            by_name = _by_name([feature.name for feature in inputs])
            self._type = msgspec.defstruct("Row", fields, namespace=by_name, gc=False)
        except ValueError:  # msgspec takes no name with a quote or a backslash
            pass
        body = msgspec.defstruct("Body", [("features", self._type)], forbid_unknown_fields=True)
        self._decode = msgspec.json.Decoder(body).decode

    def parse(self, body: bytes) -> Mapping[str, Any] | None:
        """The row of `{"features": {...}}`, without its other keys."""
        try:
            row: Mapping[str, Any] | None = self._decode(body).features  # type: ignore[attr-defined]
        except (ValueError, RecursionError):
            return None
        return row

    def values(self, row: Any) -> Sequence[Any] | None:
        try:
            cells = astuple(row if type(row) is self._type else msgspec.convert(row, self._type))
            if not self._readers:
                return cells
            values = list(cells)
            for place, read in self._readers:
                values[place] = read(cells[place])
        except (ValueError, KeyError, TypeError):
            return None
        return values


def _by_name(names: Sequence[str]) -> dict[str, Any]:
    """The methods with which a parsed row stands in for a dict."""
    fields = {name: f"f{place}" for place, name in enumerate(names)}
    return {
        "__getitem__": lambda row, name: getattr(row, fields[name]),
        "__contains__": lambda row, name: name in fields,
    }


def _value_of(feature: Input, rules: Rules, cell: object) -> Any:
    reading = feature.read(cell, rules)
    if reading.warning or reading.error:
        raise ValueError("the cell is unusual")
    return reading.value
