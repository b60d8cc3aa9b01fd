"""The Open Inference Protocol's `infer`: tensors in, tensors out."""

from codecs import BOM_UTF8
from typing import Annotated, Any, NamedTuple, NotRequired

import numpy as np
from msgspec import Raw
from pydantic import Field
from typing_extensions import TypedDict

from logitd.errors import Invalid, Unreadable
from logitd.model.model import Model
from logitd.model.spelling import fold, spell
from logitd.phrases import listing, quote
from logitd.scoring.json_answers import encode, encode_array
from logitd.serving.predictor import Predictor
from logitd.serving.protocols.arrays import parse_with_arrays
from logitd.serving.protocols.frames import (
    FrameRequest,
    Scores,
    Vector,
    by_name,
    by_place,
    id_place,
)
from logitd.serving.protocols.messages import Parameters, read_message, with_query
from logitd.serving.protocols.tensors import Datatype, Tensor, pack, read_tensors

_ADVICE = 'Send {"inputs": [{"name", "shape", "datatype", "data"}]}, with a tensor to a feature.'


class InferParameters(Parameters):
    binary_data_output: bool = False
    """Send the outputs as bytes after the JSON."""


class OutputParameters(TypedDict, total=False):
    binary_data: bool
    """Send this output as bytes after the JSON."""


class RequestedOutput(TypedDict):
    name: str
    """`probability`, `label`, `outcome`, or where rows have ids `id`."""
    parameters: NotRequired[OutputParameters | None]
    """How to send it."""


class InferRequest(TypedDict):
    id: NotRequired[str | None]
    """It comes back in the answer. The default is the request's `X-Request-Id`."""
    parameters: NotRequired[InferParameters | None]
    """Options, which may also be in the query."""
    inputs: Annotated[list[Tensor], Field(fail_fast=True)]
    """A tensor for each input, or one matrix of them all."""
    outputs: NotRequired[Annotated[list[RequestedOutput], Field(fail_fast=True)] | None]
    """The outputs to give. The default is `probability`, `label` and `outcome`."""


class InferResponse(TypedDict):
    model_name: str
    """The model's name."""
    model_version: str
    """The version that answered."""
    id: str
    """The request's. A lone row is recorded under it, and row 7 of many under `<id>-7`."""
    parameters: dict[str, str]
    """`model_version`, and any `warnings`."""
    outputs: list[Tensor]
    """Each has a value for each row."""


class InferAnswer(NamedTuple):
    body: bytes
    json_length: int | None
    """Of the JSON that the body begins with, if binary outputs follow it."""


def output_types(model: Model) -> dict[str, Datatype]:
    """`outcome` keeps the type of the target's values."""
    outcomes: tuple[Any, Any] = model.outcomes
    kinds = set(map(type, outcomes))
    outcome: Datatype = "BOOL" if kinds == {bool} else "BYTES"
    if kinds <= {int, float} and max(map(abs, outcomes)) < 2**53:
        outcome = "INT64" if kinds == {int} else "FP64"
    return {"probability": "FP64", "label": "INT64", "outcome": outcome}


def infer(
    predictor: Predictor,
    body: bytes,
    query: InferParameters,
    request_id: str,
    json_length: str | None,
) -> InferAnswer:
    """`json_length` is the header Inference-Header-Content-Length."""
    length = _checked_length(json_length, len(body))
    predictor.budget.parse(text := body[:length].removeprefix(BOM_UTF8))
    predictor.budget.spend(0.006 * (len(body) - length))
    request = read_message(InferRequest, parse_with_arrays(text), _ADVICE)
    parameters = with_query(query, request.get("parameters"))
    datatypes = output_types(predictor.version)
    wanted = _wanted(request, datatypes, predictor, parameters)
    frame = FrameRequest(predictor, parameters.for_predicting(), request.get("id") or request_id)
    scores = _score(frame, request["inputs"], memoryview(body)[length:])

    outputs, binary = [], []
    for output, as_bytes in wanted.items():
        datatype = datatypes.get(output, "BYTES")
        cells = _output(output, scores, predictor.version, datatype)
        tensor: Tensor = {"name": output, "datatype": datatype, "shape": [len(cells)]}
        if as_bytes:
            binary.append(pack(cells, datatype))
            tensor["parameters"] = {"binary_data_size": len(binary[-1])}
        else:
            data: Any = cells if isinstance(cells, list) else Raw(encode_array(cells))
            tensor["data"] = data
        outputs.append(tensor)
    number = str(predictor.version.version)
    response: InferResponse = {
        "model_name": predictor.version.model,
        "model_version": number,
        "id": frame.request_id or request_id,
        "parameters": {"model_version": number},  # KServe's client drops the field above
        "outputs": outputs,
    }
    if scores.warnings:
        response["parameters"]["warnings"] = "; ".join(scores.warnings)
    head = encode(response)
    if binary:
        return InferAnswer(b"".join([head, *binary]), len(head))
    return InferAnswer(head + b"\n", None)


def _checked_length(given: str | None, size: int) -> int:
    if given is None:
        return size
    if not (given.isascii() and given.isdigit() and len(given) < 20 and int(given) <= size):
        raise Unreadable(
            "invalid_header",
            f"Inference-Header-Content-Length is {quote(given)}. It must be the "
            f"length of the JSON with which the body's {size:,} bytes begin.",
        )
    return int(given)


def _wanted(
    request: InferRequest,
    datatypes: dict[str, Datatype],
    predictor: Predictor,
    parameters: InferParameters,
) -> dict[str, bool]:
    """The outputs to give, and whether each goes as bytes. `id` is given only if it is named."""
    binary = parameters.binary_data_output
    if not (asked := request.get("outputs")):
        return dict.fromkeys(datatypes, binary)
    wanted = {o["name"]: (o.get("parameters") or {}).get("binary_data", binary) for o in asked}
    offered = [*datatypes, "id"] if predictor.is_recorded or parameters.id_column else [*datatypes]
    if unknown := [name for name in wanted if name not in offered]:
        detail = f"There is no output {quote(unknown[0])}. Ask for {listing(offered)}."
        raise Invalid("unknown_output", detail)
    return wanted


def _score(frame: FrameRequest, tensors: list[Tensor], binary: memoryview) -> Scores:
    """The model's inputs are in tensors of their names, or in one matrix."""
    scorer, budget = frame.predictor.scorer, frame.predictor.budget
    budget.spend(10 * len(tensors))
    names = [tensor["name"] for tensor in tensors]
    values, ids = read_tensors(tensors, binary, budget), None
    others = list(range(len(tensors)))
    if (place := id_place(frame.options, names)) is not None:
        ids = values[others.pop(place)].cells
    if len(others) == 1:
        (cells, width), tensor = values[others[0]], tensors[others[0]]
        if width > 1 or fold(tensor["name"]) not in map(fold, scorer.names):
            if len(tensor["shape"]) == 1 and len(scorer.names) > 1:
                width = len(cells)  # a vector is one row
            places = by_place(scorer, width)
            if isinstance(cells, np.ndarray) and ids is None:
                return frame.score_matrix(cells.reshape(-1, width))
            return frame.score_cells([cells[place::width] for place in places], ids)
    named = by_name(scorer, names)
    if wide := [tensors[place] for place in named if values[place].width > 1]:
        detail = f"The tensor {quote(wide[0]['name'])} has the shape {wide[0]['shape']}."
        raise Invalid("invalid_shape", f"{detail} A feature's is [rows] or [rows, 1].")
    return frame.score_cells([values[place].cells for place in named], ids)


def _output(name: str, scores: Scores, model: Model, datatype: Datatype) -> Vector:
    if name == "id":
        return list(map(spell, scores.ids.listed(len(scores.labels)))) if scores.ids else []
    if name != "outcome":
        return scores.probabilities if name == "probability" else scores.labels
    outcomes = [spell(x) if datatype == "BYTES" else x for x in model.outcomes]
    return list(map(outcomes.__getitem__, scores.labels.tolist()))
