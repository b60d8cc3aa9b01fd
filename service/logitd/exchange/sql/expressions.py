"""The SQL back end: expressions as text, over the columns that hold the inputs' values."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from logitd.exchange.cells import LARGEST_NUMBER
from logitd.exchange.sql.syntax import (
    LONGEST_CASE,
    Steps,
    case,
    column,
    double,
    named,
    number,
    total,
)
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
)
from logitd.model.inputs.date import NO_DATE, PARTS

_UNDERFLOW = 1e-300  # a product that rounds to zero is an error in PostgreSQL
_IS_PRESENT = f"< {number(2 * LARGEST_NUMBER)}"
# Each point of a table, with the rises to its neighbours, for bilinear interpolation.
_SLOPES = """\
SELECT *,
    lead(value, 1, value) OVER along_j - value AS per_j,
    lead(per_i, 1, per_i) OVER along_j - per_i AS per_both
  FROM (
    SELECT *, lead(value, 1, value) OVER (PARTITION BY effect, j ORDER BY i) - value AS per_i
    FROM (SELECT effect, i, j, CAST(value AS DOUBLE PRECISION) AS value FROM {points}) AS p
  ) AS p
  WINDOW along_j AS (PARTITION BY effect, i ORDER BY j)"""


class Contributions:
    """Writes the effects' contributions, and adds to the query the steps that they need."""

    def __init__(self, query: Steps) -> None:
        self._query = query
        self._positions: dict[KnotAxis, str] = {}
        self._points: list[str] = []
        self._effect = 0

    def of(self, expressions: Sequence[Expression]) -> list[str]:
        """The terms of their sum."""
        query, sums, terms = self._query, list[str](), list[str]()
        axes = dict.fromkeys(axis for x in expressions for axis in _knot_axes(x))
        self._positions = {axis: query.free_name(f"{axis.input[:12]} position") for axis in axes}
        if positions := [named(_position(axis), name) for axis, name in self._positions.items()]:
            query.add("positions", ["s.*", *positions])
        for expression in expressions:
            if not query.can_join:
                sums.append(query.free_name("subtotal"))
                query.add(f"subtotal_{len(sums)}", ["s.*", named(total(terms), sums[-1])])
                terms = []
            self._effect += 1
            terms.append(self._text(expression))
        if self._points:
            points = query.add_rows("points", "effect, i, j, value", self._points)
            query.tables.insert(1, f"logitd_slopes AS (\n  {_SLOPES.format(points=points)}\n)")
        return [*map(column, sums), *terms]

    def _text(self, expression: Expression) -> str:
        match expression:
            case Number(name, fill):
                x = column(name)
                return f"CASE WHEN {x} {_IS_PRESENT} THEN {x} ELSE {double(fill)} END"
            case Logarithm(of):
                inner = self._text(of)
                return f"CASE WHEN {inner} > 0 THEN ln({inner}) END"
            case Multiply(left, right):
                return f"({self._text(left)} * {self._text(right)})"
            case Linear(of, centre, coefficient):
                distance = f"({self._text(of)} - {number(centre)})"
                if 0 < abs(coefficient) < _UNDERFLOW / math.ulp(centre):
                    near = double(_UNDERFLOW / abs(coefficient))
                    distance = f"CASE WHEN abs({distance}) < {near} THEN 0 ELSE {distance} END"
                return f"({number(coefficient)} * {distance})"
            case Grid():
                return self._look_up(expression)
        raise TypeError(f"SQL has no form of {type(expression).__name__}")

    def _look_up(self, grid: Grid) -> str:
        indexes, points = zip(*map(self._index, grid.axes), strict=True)
        table = grid.values[np.ix_(*points)]
        between = {
            letter: column(self._positions[axis])
            for letter, axis in zip("ij", grid.axes, strict=False)
            if isinstance(axis, KnotAxis)
        }
        if not between and table.ndim == 1 and table.size <= LONGEST_CASE:
            return case(((str(i), number(x)) for i, x in enumerate(table)), indexes[0])

        effect, found = self._effect, f"effect_{self._effect}"
        for (i, j), value in np.ndenumerate(table.reshape(len(table), -1)):
            self._points.append(f"({effect}, {i}, {j}, {number(value)})")
        keys = [f"{found}.{letter} = {at}" for letter, at in zip("ij", indexes, strict=False)]
        self._query.join("logitd_slopes", found, [f"{found}.effect = {effect}", *keys])
        fractions = {letter: f"({at} - {found}.{letter})" for letter, at in between.items()}
        if len(fractions) == 2:
            fractions["both"] = " * ".join(fractions.values())
        rises = "".join(f"\n      + {found}.per_{key} * {x}" for key, x in fractions.items())
        return f"({found}.value{rises})"

    def _index(self, axis: Axis) -> tuple[str, NDArray[np.intp]]:
        """A row's index along an axis, and the point that each index stands for."""
        x = column(axis.input)
        match axis:
            case KnotAxis():
                return f"floor({column(self._positions[axis])})", np.arange(axis.size)
            case GapAxis():
                return f"CAST({x} {_IS_PRESENT} AS INTEGER)", np.arange(axis.size)
            case CodeAxis():
                return _part_of_date(x, axis.points) or (x, axis.points)


def _knot_axes(expression: Expression) -> list[KnotAxis]:
    match expression:
        case Grid(axes):
            return [axis for axis in axes if isinstance(axis, KnotAxis)]
        case Logarithm(of) | Linear(of):
            return _knot_axes(of)
        case Multiply(left, right):
            return _knot_axes(left) + _knot_axes(right)
    return []


def _position(axis: KnotAxis) -> str:
    """2.5 is halfway from knot 2 to knot 3. A missing value comes after the last knot."""
    x, knots = column(axis.input), axis.knots
    segments = [
        (f"{x} < {number(high)}", f"{at} + ({x} - {number(low)}) / {number(high - low)}")
        for at, (low, high) in enumerate(pairwise(knots))
    ]
    below, above = (f"{x} <= {number(knots[0])}", "0"), (f"{x} {_IS_PRESENT}", str(len(knots) - 1))
    return case([below, *segments, above], otherwise=str(len(knots)))


def _part_of_date(x: str, points: NDArray[np.intp]) -> tuple[str, NDArray[np.intp]] | None:
    """Where the points follow a date's hour, weekday or month, that spares 2,017 rows."""
    for part in PARTS.values() if len(points) == NO_DATE + 1 else ():
        stride, size = part.stride, len(part.labels)
        by_label = np.append(points[: stride * size : stride], points[-1])
        if np.array_equal(by_label[part.place(np.arange(NO_DATE))], points[:-1]):
            label = f"floor({x} / {stride}e0) - {size} * floor({x} / {stride * size}e0)"
            return f"CASE WHEN {x} < {NO_DATE} THEN {label} ELSE {size} END", by_label
    return None
