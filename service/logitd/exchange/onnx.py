"""A version as an ONNX graph in float64. Each input gives its share of the log-odds, or NaN."""

import math
import re
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from logitd import __version__
from logitd.exchange.cells import DIGITS, Unseen, exact_texts, log_odds_of, scorable_range, unseen
from logitd.model.spelling import spell
from logitd.model.version import Version
from logitd.scoring.readers import CategoryReader, NumberReader, make_readers

_OUTPUTS = ("probability", "label")
_ML = "ai.onnx.ml"
_OPSETS = {"": 20, _ML: 2}  # 20 brought RegexFullMatch
_IR_VERSION = 9  # the oldest for that opset, so that older runtimes load the file
_TYPES = {"number": TensorProto.DOUBLE, "category": TensorProto.STRING}


class _Graph:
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

    def add(self, operator: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        """An operand is a value's name, or the numbers of a constant. Gives the result's name."""
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        output = output or self.free_name(f"{operator}_{len(self.nodes)}")
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, numbers: float | list[float]) -> str:
        name = self.free_name(f"constant_{len(self.constants)}")
        self.constants.append(numpy_helper.from_array(np.array(numbers, np.float64), name))
        return name


def to_onnx(version: Version) -> bytes:
    graph = _Graph([*_OUTPUTS, *(feature.name for feature in version.features)])
    inputs, shares = [], []
    for reader in make_readers(version):
        name = reader.name
        if name in ("", *_OUTPUTS):
            name = graph.free_name(f"input_{name}")
        inputs.append(helper.make_tensor_value_info(name, _TYPES[reader.feature.type], ["rows"]))
        if isinstance(reader, NumberReader):
            shares.append(_number(graph, name, reader, version))
        else:
            shares.append(_category(graph, name, reader, version))
    _add_outputs(graph, shares, version)
    outputs = [helper.make_tensor_value_info(x, TensorProto.DOUBLE, ["rows"]) for x in _OUTPUTS]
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


def _number(graph: _Graph, value: str, reader: NumberReader, version: Version) -> str:
    add, (low, high) = graph.add, scorable_range(reader)
    scorable = add("And", add("GreaterOrEqual", value, low), add("LessOrEqual", value, high))
    share = add(
        "Where", scorable, add("Mul", add("Sub", value, reader.mean), reader.weight), math.nan
    )
    is_missing = add("IsNaN", value)
    for marker in sorted(reader.missing.numbers):
        is_missing = add("Or", is_missing, add("Equal", value, marker))
    missing = log_odds_of(reader, None, version.on_unknown)
    return add("Where", is_missing, math.nan if missing is None else missing, share)


def _category(graph: _Graph, text: str, reader: CategoryReader, version: Version) -> str:
    shares = exact_texts(reader, version.na_values, version.on_unknown)
    place = graph.add(
        "LabelEncoder",
        text,
        domain=_ML,
        keys_strings=list(shares),
        values_int64s=list(range(len(shares))),
        default_int64=len(shares),
    )
    share = graph.add("Gather", [*shares.values(), math.nan], place)
    if rule := unseen(reader, version.on_unknown):
        is_unseen = graph.add("And", graph.add("IsNaN", share), _is_unseen(graph, text, rule))
        return graph.add("Where", is_unseen, rule.log_odds, share)
    return share


def _is_unseen(graph: _Graph, text: str, rule: Unseen) -> str:
    def matches(pattern: str) -> str:
        return graph.add("RegexFullMatch", text, pattern=f"(?i){pattern}")

    def only(characters: str) -> str:
        return matches(f"[ {_escaped(characters)}]*")

    spaced = ("".join(f"{_escaped(letter)} *" for letter in key) for key in rule.lookalikes)
    doubtful = matches(f"[ 0]*(?:{'|'.join(spaced)})")
    if marks := rule.number_marks:
        unmixed = graph.add("Or", only(DIGITS), only(marks))
        mixed = graph.add("And", only(DIGITS + marks), graph.add("Not", unmixed))
        doubtful = graph.add("Or", doubtful, mixed)
    return graph.add("And", only(rule.alphabet), graph.add("Not", doubtful))


def _escaped(text: str) -> str:
    """For RE2."""
    return re.sub(r"[^a-z0-9]", lambda match: rf"\x{{{ord(match[0]):x}}}", text)


def _add_outputs(graph: _Graph, shares: list[str], version: Version) -> None:
    """The sigmoid is written out: a runtime's own is an approximation, or float32 only."""
    add, (probability, label) = graph.add, _OUTPUTS
    first, *others = shares
    log_odds = reduce(lambda a, b: add("Add", a, b), others, add("Add", version.baseline, first))
    add("Div", 1, add("Add", 1, add("Exp", add("Neg", log_odds))), output=probability)
    reached = add("Where", add("GreaterOrEqual", probability, version.threshold), 1, 0)
    add("Where", add("IsNaN", probability), math.nan, reached, output=label)
