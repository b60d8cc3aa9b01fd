"""The plain Python back end: expressions as functions of one row, with no numpy in the call."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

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
    WordSum,
)

Function = Callable[[list[Any]], Any]
"""Takes a row: each input's value, and after those the row's position along each axis."""


class RowProgram:
    """Expressions, made ready to run on the values of these inputs."""

    def __init__(self, inputs: Sequence[str], expressions: Sequence[Expression]) -> None:
        self._places: dict[str | Axis, int] = {name: at for at, name in enumerate(inputs)}
        self._locators: list[Function] = []
        self._functions = [self._compile(expression) for expression in expressions]

    def __call__(self, row: list[Any]) -> list[float]:
        if self._locators:
            row = row + [locate(row) for locate in self._locators]
        return [function(row) for function in self._functions]

    def _compile(self, expression: Expression) -> Function:
        match expression:
            case Linear(Number(name, fill), centre, coefficient):  # the commonest, in one call
                at = self._places[name]
                return lambda row: coefficient * ((x if (x := row[at]) == x else fill) - centre)
            case Number(name, fill):
                at = self._places[name]
                return lambda row: x if (x := row[at]) == x else fill
            case Linear(of, centre, coefficient):
                inner = self._compile(of)
                return lambda row: coefficient * (inner(row) - centre)
            case Logarithm(of):
                inner = self._compile(of)
                return lambda row: math.log(x) if (x := inner(row)) > 0 else math.nan
            case Multiply(left, right):
                first, second = self._compile(left), self._compile(right)
                return lambda row: first(row) * second(row)
            case Grid((CodeAxis() as axis,), values):
                at, by_code = self._places[axis.input], values.take(axis.points).tolist()
                return lambda row: by_code[row[at]]
            case Grid((axis,), values):
                return _along_one(self._position(axis), values.tolist())
            case Grid(axes, values):
                return _along_two(itemgetter(*map(self._position, axes)), values.tolist())
            case WordSum(name, values):
                at, value_of = self._places[name], values.tolist().__getitem__
                return lambda row: sum(
                    map(float.__mul__, map(value_of, row[at].codes), row[at].amounts), 0.0
                )

    def _position(self, axis: Axis) -> int:
        """Where the row holds (the point at or below it, how far it is towards the next)."""
        if axis not in self._places:
            self._locators.append(_locator(self._places[axis.input], axis))
            self._places[axis] = len(self._places)
        return self._places[axis]


def _locator(at: int, axis: Axis) -> Function:
    match axis:
        case CodeAxis():
            positions = [(point, 0.0) for point in axis.points.tolist()]
            return lambda row: positions[row[at]]
        case GapAxis():
            return lambda row: (row[at] == row[at], 0.0)
        case KnotAxis(_, knots):
            low, high = knots[0], knots[-1]
            first, last, missing = (0, 0.0), (len(knots) - 1, 0.0), (len(knots), 0.0)

            def locate(row: list[Any]) -> tuple[int, float]:
                if low < (x := row[at]) < high:
                    below = bisect_right(knots, x) - 1
                    return below, (x - knots[below]) / (knots[below + 1] - knots[below])
                return first if x <= low else last if x >= high else missing

            return locate


def _along_one(at: int, values: list[float]) -> Function:
    def interpolate(row: list[Any]) -> float:
        i, u = row[at]
        result: float = values[i] + u * (values[i + 1] - values[i]) if u else values[i]
        return result

    return interpolate


def _along_two(positions: Function, values: list[list[float]]) -> Function:
    def interpolate(row: list[Any]) -> float:
        (i, u), (j, v) = positions(row)
        line = values[i]
        near: float = line[j] + v * (line[j + 1] - line[j]) if v else line[j]
        if u:
            line = values[i + 1]
            near += u * ((line[j] + v * (line[j + 1] - line[j]) if v else line[j]) - near)
        return near

    return interpolate
