"""A version as an ONNX graph in float64. A row that is refused gets NaN."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from logitd import __version__
from logitd.exchange import cells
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
)
from logitd.model.inputs import AnyInput, CategoryInput, DateInput, NumberInput, Rules
from logitd.model.points import LARGEST_SCORE, Scale
from logitd.model.spelling import spell
from logitd.model.version import Model, Version

ML = "ai.onnx.ml"
_KEYS_PER_PATTERN = 100  # RE2 refuses a pattern past a memory limit
_ISO = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[123]\d)([T ]([01]\d|2[0-3]):[0-5]\d[:.\d]*(%s))?"
_OPSETS = {"": 20, ML: 2}  # 20 brought the operators on strings
_IR_VERSION = 9  # the oldest for that opset, so that older runtimes load the file


class Graph:
    """Collects nodes, and names their values so that none hides an input."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._taken = set(taken)

    def free_name(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def add(self, operator: str, *operands: Any, outputs: Iterable[str] = (), **more: Any) -> str:
        """Add a node, and give its first result's name.

        An operand is a value's name, or a constant: an array as it is, or numbers as doubles.
        """
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        results = list(outputs) or [self.free_name(f"{operator}_{len(self.nodes)}")]
        self.nodes.append(helper.make_node(operator, names, results, **more))
        return results[0]

    def as_double(self, value: str) -> str:
        return self.add("Cast", value, to=TensorProto.DOUBLE)

    def look_up(self, table: Any, index: str) -> str:
        return self.add("Gather", table, self.add("Cast", index, to=TensorProto.INT64))

    def _constant(self, value: Any) -> str:
        name = self.free_name(f"constant_{len(self.constants)}")
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float64)
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def to_onnx(version: Version) -> bytes:
    names = ["probability", "label", *["score"] * (version.points is not None)]
    graph = Graph([*names, *(feature.name for feature in version.features)])
    inputs, values, accepted = [], {}, []
    for feature in version.features:
        name = feature.name
        if name in ("", *names):
            name = graph.free_name(f"input_{name}")
        kind = TensorProto.DOUBLE if feature.type == "number" else TensorProto.STRING
        inputs.append(helper.make_tensor_value_info(name, kind, ["rows"]))
        values[feature.name], is_accepted = _read_input(graph, name, feature, version)
        accepted.append(is_accepted)
    scope, all_accepted = version.scope, reduce(partial(graph.add, "And"), accepted)
    log_odds = graph.add("Where", all_accepted, version.baseline, math.nan)
    parts = [_to_nodes(graph, effect.expression(scope), values) for effect in version.effects]
    log_odds = reduce(partial(graph.add, "Add"), parts, log_odds)
    _add_outputs(graph, log_odds, version.threshold)
    if version.points is not None:
        _add_score(graph, Scale.of(version), log_odds, parts)

    outputs = [helper.make_tensor_value_info(x, TensorProto.DOUBLE, ["rows"]) for x in names]
    model = helper.make_model(
        helper.make_graph(graph.nodes, version.model, inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="logitd",
        producer_version=__version__,
        model_version=version.version,
    )
    facts = ("target", "positive", "negative", "threshold")
    helper.set_model_props(model, {fact: spell(getattr(version, fact)) for fact in facts})
    content: bytes = model.SerializeToString()
    return content


def _add_outputs(graph: Graph, log_odds: str, threshold: float) -> None:
    """The sigmoid is written out: a runtime's own is an approximation, or float32 only."""
    add, probability, label = graph.add, "probability", "label"
    add("Div", 1, add("Add", 1, add("Exp", add("Neg", log_odds))), outputs=[probability])
    reached = add("Where", add("GreaterOrEqual", probability, threshold), 1, 0)
    add("Where", add("IsNaN", probability), math.nan, reached, outputs=[label])


def _add_score(graph: Graph, scale: Scale, log_odds: str, contributions: list[str]) -> None:
    add = graph.add

    def rounded(amount: str, start: float = 0) -> str:
        return add("Floor", add("Add", add("Mul", amount, scale.per_log_odds), start + 0.5))

    if scale.is_scorecard:
        score = add("Sum", scale.baseline_points, *map(rounded, contributions))
    else:
        score = add(
            "Min", add("Max", rounded(log_odds, scale.at_even_odds), -LARGEST_SCORE), LARGEST_SCORE
        )
    add("Where", add("IsNaN", log_odds), math.nan, score, outputs=["score"])


# Reading a cell


def _read_input(graph: Graph, cell: str, feature: AnyInput, model: Model) -> tuple[str, str]:
    """The value, as a double that is safe to compute with, and whether the cell is accepted."""
    match feature:
        case NumberInput():
            return _number(graph, cell, feature, model.rules())
        case CategoryInput():
            return _category(graph, cell, feature, model)
        case DateInput():
            return _date(graph, cell, feature, model)
    raise cells.no_export(feature, "ONNX")


def _number(graph: Graph, cell: str, feature: NumberInput, rules: Rules) -> tuple[str, str]:
    add, value = graph.add, cell
    for marker in sorted(rules.missing.numbers):
        value = add("Where", add("Equal", cell, marker), math.nan, value)
    accepted = add("LessOrEqual", add("Abs", value), cells.LARGEST_NUMBER)
    if feature.accepts_null(rules):
        accepted = add("Or", accepted, add("IsNaN", value))
    return value, accepted


def _category(graph: Graph, cell: str, feature: CategoryInput, model: Model) -> tuple[str, str]:
    add = graph.add
    code = _encode(graph, cell, cells.exact_codes(feature, model.na_values, model.rules()))
    if rule := cells.unseen(feature, model.rules()):
        is_unseen = add("And", add("Less", code, 0), _is_unseen(graph, cell, rule))
        code = add("Where", is_unseen, rule.code, code)
    return add("Max", code, 0), add("GreaterOrEqual", code, 0)


def _encode(graph: Graph, cell: str, codes: dict[str, int]) -> str:
    """-1 for a text that is not listed."""
    listed: dict[str, Any] = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
    return graph.as_double(graph.add("LabelEncoder", cell, domain=ML, default_int64=-1, **listed))


def _is_unseen(graph: Graph, cell: str, rule: cells.Unseen) -> str:
    def matches(patterns: list[str]) -> str:
        found = (graph.add("RegexFullMatch", cell, pattern=pattern) for pattern in patterns)
        return reduce(partial(graph.add, "Or"), found)

    keys = [" +".join(map(_escaped, key.split())) for key in rule.lookalikes]
    groups = [keys[at : at + _KEYS_PER_PATTERN] for at in range(0, len(keys), _KEYS_PER_PATTERN)]
    alike = matches([f"(?i)[ 0]*(?:{'|'.join(group)}) *" for group in groups])
    plain = matches([f"[{_escaped(alphabet)}]*" for alphabet in rule.alphabets])
    return graph.add("And", plain, graph.add("Not", alike))


def _escaped(text: str) -> str:
    """For RE2."""
    return re.sub(r"[^a-z0-9]", lambda match: rf"\x{{{ord(match[0]):x}}}", text)


def _date(graph: Graph, cell: str, feature: DateInput, model: Model) -> tuple[str, str]:
    add = graph.add
    zones = cells.unmoved_zones(feature)
    zone = "|".join(map(_escaped, zones)) if zones else r"[-+:\dZ]*"
    is_iso, any_date = add("RegexFullMatch", cell, pattern=_ISO % zone), _string("2000-01-01")
    # A row is added for the splits and dropped after them, since no rows split into no pieces.
    iso = add("Concat", add("Where", is_iso, cell, any_date), any_date, axis=0)
    # With a time appended in each spelling, every split below finds its separator.
    year, month, rest = _split(graph, add("StringConcat", iso, _string(" 00")), "-", 3)
    before, after = _split(graph, rest, " ", 2)
    rest = add("StringConcat", add("StringConcat", before, _string("T")), after)
    day, clock, _ = _split(graph, add("StringConcat", rest, _string("T")), "T", 3)
    hour, _ = _split(graph, add("StringConcat", clock, _string(":")), ":", 2)
    all_but_last = np.array([0]), np.array([-1])
    fields = (add("Slice", graph.as_double(x), *all_but_last) for x in (year, month, day, hour))
    code, days_left = cells.date_arithmetic(partial(_floor, graph), *fields)
    accepted = add("And", is_iso, add("GreaterOrEqual", days_left, 0))
    value = add("Where", accepted, code, feature.missing_value)
    if feature.accepts_null(model.rules()):
        blank = _encode(graph, cell, dict.fromkeys(["", *model.na_values], 0))
        accepted = add("Or", accepted, add("Equal", blank, 0))
    return value, accepted


def _string(text: str) -> np.ndarray:
    return np.array([text], object)


def _split(graph: Graph, text: str, separator: str, count: int) -> list[str]:
    outputs = [graph.free_name("pieces"), graph.free_name("piece_counts")]
    pieces = graph.add(
        "StringSplit", text, outputs=outputs, delimiter=separator, maxsplit=count - 1
    )
    return [graph.add("Gather", pieces, np.array(index), axis=1) for index in range(count)]


def _floor(graph: Graph, *terms: tuple[int, str], plus: int = 0, over: int = 1) -> str:
    products = (graph.add("Mul", x, k) for k, x in terms)
    summed = graph.add("Add", reduce(partial(graph.add, "Add"), products), plus)
    return graph.add("Floor", graph.add("Div", summed, over))


# Expressions, over the tensors that hold the inputs' values


def _to_nodes(graph: Graph, expression: Expression, values: Mapping[str, str]) -> str:
    add = graph.add
    match expression:
        case Number(name, fill):
            return add("Where", add("IsNaN", values[name]), fill, values[name])
        case Logarithm(of):
            inner = _to_nodes(graph, of, values)
            return add("Where", add("Greater", inner, 0), add("Log", inner), math.nan)
        case Multiply(left, right):
            return add("Mul", _to_nodes(graph, left, values), _to_nodes(graph, right, values))
        case Linear(of, centre, coefficient):
            return add("Mul", add("Sub", _to_nodes(graph, of, values), centre), coefficient)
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
        case StepAxis(_, cuts):
            point = add("Where", add("IsNaN", value), axis.size - 1, 0)
            for at, cut in enumerate(cuts, 1):
                point = add("Where", add("GreaterOrEqual", value, cut), at, point)
            for exception, at in axis.exceptions.items():
                point = add("Where", add("Equal", value, exception), at, point)
            return [(point, [])]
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
