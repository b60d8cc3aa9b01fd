"""The numpy back end: an expression over many rows, and the cells of a table that they touch."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from logitd.arrays import Codes, Floats, weighted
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

_FEW_BORDERS = 64


class Corner(NamedTuple):
    """For each row, one cell of a flattened table, and its interpolation weight there."""

    cells: Codes
    shares: Floats | None
    """None where every row takes the whole value."""


def cell_totals(corners: Sequence[Corner], values: Floats, size: int) -> Floats:
    """For each cell, the sum over rows of a value times the share that the row takes of it."""
    totals = np.zeros(size)
    for cells, shares in corners:
        totals += np.bincount(cells, weighted(values, shares), size)
    return totals


class Columns:
    """Some rows' values, by input. It remembers where they lie among each set of knots."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values
        self._between: dict[KnotAxis, tuple[Codes, Floats]] = {}

    def evaluate(self, expression: Expression) -> Floats:
        """The result may be one of the columns itself, so callers do not change it."""
        match expression:
            case Number(name, fill):
                numbers: Floats = self.values[name]
                gaps = np.isnan(numbers)
                return np.where(gaps, fill, numbers) if np.count_nonzero(gaps) else numbers
            case Logarithm(of):
                numbers = self.evaluate(of)
                return np.log(np.where(numbers > 0, numbers, np.nan))
            case Multiply(left, right):
                return self.evaluate(left) * self.evaluate(right)
            case Linear(of, centre, coefficient):
                numbers = self.evaluate(of) - centre
                numbers *= coefficient
                return numbers
            case Grid(axes, values):
                return self._interpolate(values, axes)
            case WordSum(name, values):
                bags = self.values[name]
                codes = [code for bag in bags for code in bag.codes]
                amounts = [amount for bag in bags for amount in bag.amounts]
                rows = np.repeat(np.arange(len(bags)), [len(bag.codes) for bag in bags])
                return np.bincount(rows, values[codes] * amounts, len(bags)).astype(np.float64)

    def _interpolate(self, values: Floats, axes: Sequence[Axis]) -> Floats:
        """Along each axis of knots: the value at the point below, and a fraction of the step."""
        points, fractions = zip(*map(self._locate, axes), strict=True)
        cells = points[0]
        for axis, below in zip(axes[1:], points[1:], strict=True):
            cells = cells * axis.size
            cells += below

        def from_axis(values: Floats, axis: int) -> Floats:
            if axis == len(axes):
                at_points: Floats = values.take(cells)
                return at_points
            result = from_axis(values, axis + 1)
            if fractions[axis] is not None:
                steps = from_axis(np.diff(values, axis=axis, append=0), axis + 1)
                steps *= fractions[axis]
                result += steps
            return result

        return from_axis(values, 0)

    def corners(self, axes: Sequence[Axis]) -> list[Corner]:
        """The cells that each row lies between: one along an axis of codes, two along knots."""
        corners = self._along(axes[0])
        for axis in axes[1:]:
            corners = [
                Corner(
                    cells * axis.size + more.cells,
                    more.shares if shares is None else weighted(shares, more.shares),
                )
                for cells, shares in corners
                for more in self._along(axis)
            ]
        return corners

    def _along(self, axis: Axis) -> list[Corner]:
        below, fractions = self._locate(axis)
        if fractions is None:
            return [Corner(below, None)]
        return [Corner(below, 1 - fractions), Corner(below + 1, fractions)]

    def _locate(self, axis: Axis) -> tuple[Codes, Floats | None]:
        """The point at or below each row, and among knots how far the row is towards the next."""
        values = self.values[axis.input]
        match axis:
            case CodeAxis():
                return axis.points.take(values), None
            case GapAxis():
                return (values == values).astype(np.intp), None
            case StepAxis():
                points = _borders_passed(values, np.array(axis.cuts))
                for value, point in axis.exceptions.items():
                    points[values == value] = point
                points[np.isnan(values)] = axis.size - 1
                return points, None
            case KnotAxis():
                if axis not in self._between:
                    self._between[axis] = _between_knots(values, np.array(axis.knots, np.float64))
                return self._between[axis]


def _between_knots(numbers: Floats, knots: Floats) -> tuple[Codes, Floats]:
    """A missing number lies wholly at the point after the last knot."""
    numbers = numbers.clip(knots[0], knots[-1])
    below = _borders_passed(numbers, knots[1:])
    fractions = numbers - knots.take(below)
    fractions /= np.append(np.diff(knots), 1).take(below)
    if (gaps := np.isnan(numbers)).any():
        below[gaps], fractions[gaps] = len(knots) - 1, 1
    return below, fractions


def _borders_passed(numbers: Floats, borders: Floats) -> Codes:
    """Comparing with every border is several times quicker than a search that branches."""
    if len(borders) > _FEW_BORDERS:
        return borders.searchsorted(numbers, "right")
    passed: Codes = (numbers >= borders[:, None]).sum(axis=0, dtype=np.uint8).astype(np.intp)
    return passed
