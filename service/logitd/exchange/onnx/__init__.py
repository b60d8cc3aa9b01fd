"""A version as an ONNX graph in float64. A row that is refused gets NaN."""

import math
from functools import partial, reduce

from onnx import TensorProto, helper

from logitd import __version__
from logitd.exchange.onnx.expressions import to_nodes
from logitd.exchange.onnx.graph import Graph
from logitd.exchange.onnx.inputs import ML, read_input
from logitd.model.spelling import spell
from logitd.model.version import Version

_OUTPUTS = ("probability", "label")
_OPSETS = {"": 20, ML: 2}  # 20 brought the operators on strings
_IR_VERSION = 9  # the oldest for that opset, so that older runtimes load the file


def to_onnx(version: Version) -> bytes:
    graph = Graph([*_OUTPUTS, *(feature.name for feature in version.features)])
    inputs, values, accepted = [], {}, []
    for feature in version.features:
        name = feature.name
        if name in ("", *_OUTPUTS):
            name = graph.free_name(f"input_{name}")
        kind = TensorProto.DOUBLE if feature.type == "number" else TensorProto.STRING
        inputs.append(helper.make_tensor_value_info(name, kind, ["rows"]))
        values[feature.name], is_accepted = read_input(graph, name, feature, version)
        accepted.append(is_accepted)
    scope, all_accepted = version.scope, reduce(partial(graph.add, "And"), accepted)
    log_odds = graph.add("Where", all_accepted, version.baseline, math.nan)
    for effect in version.effects:
        log_odds = graph.add("Add", log_odds, to_nodes(graph, effect.expression(scope), values))
    _add_outputs(graph, log_odds, version.threshold)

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


def _add_outputs(graph: Graph, log_odds: str, threshold: float) -> None:
    """The sigmoid is written out: a runtime's own is an approximation, or float32 only."""
    add, (probability, label) = graph.add, _OUTPUTS
    add("Div", 1, add("Add", 1, add("Exp", add("Neg", log_odds))), outputs=[probability])
    reached = add("Where", add("GreaterOrEqual", probability, threshold), 1, 0)
    add("Where", add("IsNaN", probability), math.nan, reached, outputs=[label])
