"""Reading a cell in ONNX: the value that its input gives, and whether it can be scored."""

import math
import re
from functools import partial, reduce
from typing import Any

import numpy as np

from logitd.exchange import cells
from logitd.exchange.onnx.graph import Graph
from logitd.model.inputs import AnyInput, CategoryInput, DateInput, NumberInput, Rules
from logitd.model.model import Model

ML = "ai.onnx.ml"
_KEYS_PER_PATTERN = 100  # RE2 refuses a pattern past a memory limit
_ISO = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[123]\d)([T ]([01]\d|2[0-3]):[0-5]\d[:.\d]*(%s))?"


def read_input(graph: Graph, cell: str, feature: AnyInput, model: Model) -> tuple[str, str]:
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
    return [graph.add("Gather", pieces, np.array(place), axis=1) for place in range(count)]


def _floor(graph: Graph, *terms: tuple[int, str], plus: int = 0, over: int = 1) -> str:
    products = (graph.add("Mul", x, k) for k, x in terms)
    summed = graph.add("Add", reduce(partial(graph.add, "Add"), products), plus)
    return graph.add("Floor", graph.add("Div", summed, over))
