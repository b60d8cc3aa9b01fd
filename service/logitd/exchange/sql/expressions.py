"""The SQL back end: an expression as text, over the columns that hold the inputs' values."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise

import numpy as np

from logitd.exchange.cells import LARGEST_NUMBER
from logitd.exchange.sql.syntax import double, number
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
)

_UNDERFLOW = 1e-300  # a product that rounds to zero is an error in PostgreSQL


def to_text(expression: Expression, aliases: Mapping[str, str]) -> str:
    match expression:
        case Number(name, fill):
            return _choose(aliases[name], [2 * LARGEST_NUMBER], [aliases[name], double(fill)])
        case Logarithm(of):
            inner = to_text(of, aliases)
            return f"CASE WHEN {inner} > 0 THEN ln({inner}) END"
        case Multiply(left, right):
            return f"({to_text(left, aliases)} * {to_text(right, aliases)})"
        case Linear(of, centre, coefficient):
            distance = f"({to_text(of, aliases)} - {number(centre)})"
            if 0 < abs(coefficient) < _UNDERFLOW / math.ulp(centre):
                near = double(_UNDERFLOW / abs(coefficient))
                distance = f"CASE WHEN abs({distance}) < {near} THEN 0 ELSE {distance} END"
            return f"({number(coefficient)} * {distance})"
        case Grid(axes, values):
            return _grid(axes, values[None], [], aliases)
    raise TypeError(f"SQL has no form of {type(expression).__name__}")


def _grid(
    axes: Sequence[Axis], tables: Floats, factors: list[str], aliases: Mapping[str, str]
) -> str:
    """The sum of some tables, all but the first times a factor. Each axis is a choice of piece."""
    if not axes:
        first, *others = tables.tolist()
        products = [
            f"{number(x)} * {factor}" for x, factor in zip(others, factors, strict=True) if x
        ]
        return f"({' + '.join([number(first), *products])})"
    axis, x = axes[0], aliases[axes[0].input]

    def at(point: int) -> str:
        return _grid(axes[1:], tables[:, point], factors, aliases)

    def between(point: int, low: float, high: float) -> str:
        fraction = f"(({x} - {number(low)}) / {number(high - low)})"
        rises = np.concatenate([tables[:, point], tables[:, point + 1] - tables[:, point]])
        both = [f"{fraction} * {factor}" for factor in factors]
        return _grid(axes[1:], rises, [*factors, fraction, *both], aliases)

    match axis:
        case CodeAxis():
            runs = [
                next(run) for _, run in groupby(enumerate(axis.points.tolist()), lambda p: p[1])
            ]
            return _choose(x, [code for code, _ in runs[1:]], [at(point) for _, point in runs])
        case GapAxis():
            return _choose(x, [2 * LARGEST_NUMBER], [at(1), at(0)])
        case KnotAxis(_, knots):
            inner = [between(point, *ends) for point, ends in enumerate(pairwise(knots))]
            pieces = [at(0), *inner, at(len(knots) - 1), at(len(knots))]
            return _choose(x, [*knots, 2 * LARGEST_NUMBER], pieces)


def _choose(x: str, borders: Sequence[float], pieces: Sequence[str]) -> str:
    """The piece in which x lies, by a binary search. A border belongs to the piece above it."""
    if not borders:
        return pieces[0]
    half = len(borders) // 2
    below = _choose(x, borders[:half], pieces[: half + 1])
    above = _choose(x, borders[half + 1 :], pieces[half + 1 :])
    return f"CASE WHEN {x} < {number(borders[half])} THEN {below} ELSE {above} END"
