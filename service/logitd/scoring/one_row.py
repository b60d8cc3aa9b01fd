"""The short cut for one row, with no numpy in the call: reading the usual row, and scoring any.

Expressions become the source of one Python function. For a line in the first input and a curve in
the second, it is

    def contributions(row):
        x0, x1, = row
        ...                       # i0 is the knot at or below x1, and u0 the way on to the next
        return [0.3 * ((x0 if x0 == x0 else 41.2) - 41.2), (t1[i0] + u0 * t2[i0])]

Its source holds numbers and the names made here, and never a text of the model.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from logitd.arrays import Floats
from logitd.model.expression import (
    Axis,
    CodeAxis,
    Expression,
    GapAxis,
    Grid,
    KnotAxis,
    Linear,
    Logarithm,
    Multiply,
    Number,
    StepAxis,
    WordSum,
)
from logitd.model.inputs import CategoryInput, Input, NumberInput, Rules
from logitd.scoring.columns import plain_range

RowFunction = Callable[[Sequence[Any]], list[float]]
"""From each input's value to each expression's."""


class UsualRow:
    """Reads a row that has exact keys, and values that are known and in range.

    It decides nothing. Whatever it turns down is read cell by cell, which finds any fault.
    """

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
    if not isinstance(cell, str | int | None) and not (type(cell) is float and cell == cell):
        raise TypeError("the cell is not plain JSON")  # as NaN or a datetime, from the library
    reading = feature.read(cell, rules)
    if reading.warning or reading.error:
        raise ValueError("the cell is unusual")
    return reading.value


def compile_row(inputs: Sequence[str], expressions: Sequence[Expression]) -> RowFunction:
    writer = _Writer(inputs)
    results = ", ".join(map(writer.write, expressions))
    body = "\n    ".join([*writer.statements, f"return [{results}]"])
    exec(f"def contributions(row):\n    {body}", writer.names)  # noqa: S102
    function: RowFunction = writer.names.pop("contributions")  # a cycle would keep the tables
    return function


def _logarithm(number: float) -> float:
    return math.log(number) if number > 0 else math.nan


def _word_sum(values: list[float], bag: Any) -> float:
    return sum(map(float.__mul__, map(values.__getitem__, bag.codes), bag.amounts), 0.0)


class _Writer:
    def __init__(self, inputs: Sequence[str]) -> None:
        self._inputs = {name: f"x{place}" for place, name in enumerate(inputs)}
        self._positions: dict[Axis, tuple[str, str | None]] = {}
        self.statements = [f"{', '.join(self._inputs.values())}, = row"]
        self.names: dict[str, Any] = {"nan": math.nan, "inf": math.inf, "bisect": bisect_right}
        self.names |= {"logarithm": _logarithm, "word_sum": _word_sum}

    def write(self, expression: Expression) -> str:
        match expression:
            case Number(name, fill):
                x = self._inputs[name]
                return f"({x} if {x} == {x} else {float(fill)})"
            case Linear(of, centre, coefficient):
                return f"({float(coefficient)} * ({self.write(of)} - {float(centre)}))"
            case Logarithm(of):
                return f"logarithm({self.write(of)})"
            case Multiply(left, right):
                return f"({self.write(left)} * {self.write(right)})"
            case Grid(axes, values):
                return self._interpolate(values, list(map(self._position, axes)), 0)
            case WordSum(name, values):
                return f"word_sum({self._table(values)}, {self._inputs[name]})"

    def _interpolate(self, values: Floats, at: list[tuple[str, str | None]], axis: int) -> str:
        """Along each axis of knots: the value at the point below, and a fraction of the step."""
        if axis == len(at):
            return self._table(values) + "".join(f"[{point}]" for point, _ in at)
        below, fraction = self._interpolate(values, at, axis + 1), at[axis][1]
        if fraction is None:
            return below
        steps = np.roll(values, -1, axis) - values
        return f"({below} + {fraction} * {self._interpolate(steps, at, axis + 1)})"

    def _position(self, axis: Axis) -> tuple[str, str | None]:
        """The names of the point at or below the row, and of how far it is towards the next."""
        if axis not in self._positions:
            x, i, u = self._inputs[axis.input], *(f"{v}{len(self._positions)}" for v in "iu")
            self._positions[axis] = i, u if isinstance(axis, KnotAxis) else None
            match axis:
                case CodeAxis():
                    self.statements.append(f"{i} = {self._table(axis.points)}[{x}]")
                case GapAxis():
                    self.statements.append(f"{i} = {x} == {x}")
                case StepAxis():
                    exceptions, cuts = self._constant(axis.exceptions), self._constant(axis.cuts)
                    point = f"{exceptions}.get({x}, bisect({cuts}, {x}))"
                    self.statements.append(f"{i} = {point} if {x} == {x} else -1")
                case KnotAxis():
                    self.statements += self._among_knots(np.array(axis.knots, float), x, i, u)
        return self._positions[axis]

    def _among_knots(self, knots: Floats, x: str, i: str, u: str) -> list[str]:
        low, high, count = float(knots[0]), float(knots[-1]), len(knots)
        at, widths = self._table(knots), self._table(np.diff(knots))
        return [
            f"if {low} < {x} < {high}:",
            f"    {i} = bisect({at}, {x}) - 1",
            f"    {u} = ({x} - {at}[{i}]) / {widths}[{i}]",
            "else:",
            f"    {i} = 0 if {x} <= {low} else {count - 1} if {x} >= {high} else {count}",
            f"    {u} = 0.0",
        ]

    def _table(self, values: Any) -> str:
        return self._constant(values.tolist())

    def _constant(self, value: object) -> str:
        name = f"t{len(self.names)}"
        self.names[name] = value
        return name
