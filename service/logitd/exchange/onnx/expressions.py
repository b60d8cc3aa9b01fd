"""The ONNX back end: an expression as nodes, over the tensors that hold the inputs' values."""

import math
from collections.abc import Mapping
from functools import partial, reduce

import numpy as np

from logitd.exchange.onnx.graph import Graph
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


def to_nodes(graph: Graph, expression: Expression, values: Mapping[str, str]) -> str:
    add = graph.add
    match expression:
        case Number(name, fill):
            return add("Where", add("IsNaN", values[name]), fill, values[name])
        case Logarithm(of):
            inner = to_nodes(graph, of, values)
            return add("Where", add("Greater", inner, 0), add("Log", inner), math.nan)
        case Multiply(left, right):
            return add("Mul", to_nodes(graph, left, values), to_nodes(graph, right, values))
        case Linear(of, centre, coefficient):
            return add("Mul", add("Sub", to_nodes(graph, of, values), centre), coefficient)
        case Grid(axes, table):
            corners = _along(graph, axes[0], values[axes[0].input])
            for axis in axes[1:]:
                along = _along(graph, axis, values[axis.input])
                corners = [
                    (add("Add", add("Mul", cell, axis.size), point), [*shares, *more])
                    for cell, shares in corners
                    for point, more in along
                ]
            parts = [
                reduce(partial(add, "Mul"), shares, graph.look_up(table.ravel(), cell))
                for cell, shares in corners
            ]
            return reduce(partial(add, "Add"), parts)
    raise TypeError(f"ONNX has no form of {type(expression).__name__}")


def _along(graph: Graph, axis: Axis, value: str) -> list[tuple[str, list[str]]]:
    """The points that a row lies between, each with the share that it takes of it, if not all."""
    add = graph.add
    match axis:
        case CodeAxis():
            return [(graph.look_up(axis.points.astype(np.float64), value), [])]
        case GapAxis():
            return [(graph.as_double(add("Not", add("IsNaN", value))), [])]
        case KnotAxis(_, knots):
            # The position is the sum, over the segments, of how much of each lies below the value.
            missing, across = add("IsNaN", value), np.array([1])
            column = add("Unsqueeze", add("Where", missing, 0, value), across)
            passed = add("Div", add("Sub", column, knots[:-1]), np.diff(knots))
            position = add("ReduceSum", add("Min", add("Max", passed, 0), 1), across, keepdims=0)
            position = add("Where", missing, len(knots), position)
            below = add("Min", add("Floor", position), len(knots) - 1)
            fraction = add("Sub", position, below)
            return [(below, [add("Sub", 1, fraction)]), (add("Add", below, 1), [fraction])]
