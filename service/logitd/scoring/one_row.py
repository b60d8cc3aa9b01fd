"""The plain Python back end: expressions as the source of one function, with no numpy in the call.

For a line in the first input and a curve in the second, the function is

    def contributions(row):
        x0, x1, = row
        ...                       # i0 is the knot at or below x1, and u0 the way on to the next
        return [0.3 * ((x0 if x0 == x0 else 41.2) - 41.2), (t1[i0] + u0 * t2[i0])]

Its source holds numbers and the names made here, and never a text of the model.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from logitd.model.expression import (
    Axis,
    CodeAxis,
    Expression,
    Floats,
    GapAxis,
    Grid,
    KnotAxis,
    Linear,
    Logarithm,
    Multiply,
    Number,
    WordSum,
)

RowFunction = Callable[[Sequence[Any]], list[float]]
"""From each input's value to each expression's."""


def compile_row(inputs: Sequence[str], expressions: Sequence[Expression]) -> RowFunction:
    writer = _Writer(inputs)
    results = ", ".join(map(writer.write, expressions))
    body = "\n    ".join([*writer.statements, f"return [{results}]"])
    exec(f"def contributions(row):\n    {body}", writer.names)  # noqa: S102
    function: RowFunction = writer.names["contributions"]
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
        name = f"t{len(self.names)}"
        self.names[name] = values.tolist()
        return name
