"""The Open Inference Protocol's `infer`: tensors in, tensors out."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from logitd.documents import dump_json
from logitd.errors import Invalid, Unreadable, listing, quote
from logitd.model.model import Model
from logitd.model.spelling import fold, spell
from logitd.scoring.scorer import Scorer
from logitd.web.calls import Call, Headers, Reply, json_reply
from logitd.web.protocols.frames import Cells, Scores, Scoring, by_name, by_place
from logitd.web.protocols.messages import Parameters, read_message, with_query
from logitd.web.protocols.tensors import Datatype, Tensor, pack, read_tensors
from logitd.web.routes.predictions import version_headers
from logitd.web.service import Service

_JSON_LENGTH = b"inference-header-content-length"
_ADVICE = 'Send {"inputs": [{"name", "shape", "datatype", "data"}]}, with a tensor to a feature.'


class InferParameters(Parameters):
    binary_data_output: bool = False
    """Send the outputs as bytes after the JSON."""


class OutputParameters(TypedDict, total=False):
    binary_data: bool


class RequestedOutput(TypedDict):
    name: str
    parameters: NotRequired[OutputParameters | None]


class InferRequest(TypedDict):
    id: NotRequired[str | None]
    parameters: NotRequired[InferParameters | None]
    inputs: list[Tensor]
    outputs: NotRequired[list[RequestedOutput] | None]


class InferResponse(TypedDict):
    model_name: str
    model_version: str
    id: str
    parameters: dict[str, str]
    outputs: list[Tensor]


def output_types(model: Model) -> dict[str, Datatype]:
    """`outcome` keeps the type of the target's values."""
    outcomes: tuple[Any, Any] = (model.negative, model.positive)
    kinds = set(map(type, outcomes))
    outcome: Datatype = "BOOL" if kinds == {bool} else "BYTES"
    if all(type(value) in (int, float) and abs(value) < 2**53 for value in outcomes):
        outcome = "INT64" if kinds == {int} else "FP64"
    return {"probability": "FP64", "label": "INT64", "outcome": outcome}


def answer_inference(
    service: Service, call: Call, body: bytes, name: str, ref: str | None = None
) -> Reply:
    scorer, length = service.store.scorer(name, ref), _json_length(call, body)
    request = read_message(InferRequest, body[:length], _ADVICE)
    parameters = with_query(call, InferParameters, request.get("parameters"))
    datatypes = output_types(scorer.version)
    wanted = _wanted(request, datatypes, parameters.binary_data_output)
    columns = _columns(scorer, request["inputs"], memoryview(body)[length:])
    scores = Scoring(service, scorer, parameters).of_columns(columns)

    outputs, binary = [], []
    for output, as_bytes in wanted.items():
        cells = _output(output, scores, scorer.version, datatypes[output])
        tensor: Tensor = {"name": output, "datatype": datatypes[output], "shape": [len(cells)]}
        if as_bytes:
            binary.append(pack(cells, tensor["datatype"]))
            tensor["parameters"] = {"binary_data_size": len(binary[-1])}
        else:
            tensor["data"] = cells
        outputs.append(tensor)
    number = str(scorer.version.version)
    response: InferResponse = {
        "model_name": name,
        "model_version": number,
        "id": request.get("id") or service.request_id(call).decode(),
        "parameters": {"model_version": number},  # KServe's client drops the field above
        "outputs": outputs,
    }
    if scores.warnings:
        response["parameters"]["warnings"] = "; ".join(scores.warnings)
    return _reply(response, binary, version_headers(scorer.version))


def _json_length(call: Call, body: bytes) -> int:
    if (given := call.headers.get(_JSON_LENGTH)) is None:
        return len(body)
    if not (given.isdigit() and len(given) < 20 and int(given) <= len(body)):
        raise Unreadable(
            "invalid_header",
            f"Inference-Header-Content-Length is {quote(given.decode('latin-1'))}. It must be the "
            f"length of the JSON with which the body's {len(body):,} bytes begin.",
        )
    return int(given)


def _wanted(request: InferRequest, offered: dict[str, Datatype], binary: bool) -> dict[str, bool]:
    """The outputs to give, and whether each goes as bytes."""
    if not (asked := request.get("outputs")):
        return dict.fromkeys(offered, binary)
    wanted = {o["name"]: (o.get("parameters") or {}).get("binary_data", binary) for o in asked}
    if unknown := [name for name in wanted if name not in offered]:
        detail = f"There is no output {quote(unknown[0])}. Ask for {listing(offered)}."
        raise Invalid("unknown_output", detail)
    return wanted


def _columns(scorer: Scorer, tensors: list[Tensor], binary: memoryview) -> list[Cells]:
    """The cells of each of the model's inputs, from a tensor of its name or from one matrix."""
    names, values = [tensor["name"] for tensor in tensors], read_tensors(tensors, binary)
    if len(values) == 1:
        cells, width = values[0]
        if width > 1 or fold(names[0]) not in map(fold, scorer.names):
            if len(tensors[0]["shape"]) == 1 and len(scorer.names) > 1:
                width = len(cells)  # a vector is one row
            return [cells[place::width] for place in by_place(scorer, width)]
    places = by_name(scorer, names)
    if wide := [tensors[place] for place in places if values[place].width > 1]:
        detail = f"The tensor {quote(wide[0]['name'])} has the shape {wide[0]['shape']}."
        raise Invalid("invalid_shape", f"{detail} A feature's is [rows] or [rows, 1].")
    return [values[place].cells for place in places]


def _output(name: str, scores: Scores, model: Model, datatype: Datatype) -> list[Any]:
    if name != "outcome":
        return scores.probabilities if name == "probability" else scores.labels
    outcomes = [spell(x) if datatype == "BYTES" else x for x in (model.negative, model.positive)]
    return [outcomes[label] for label in scores.labels]


def _reply(response: InferResponse, binary: list[bytes], headers: Headers) -> Reply:
    if not binary:
        return json_reply(response, 200, headers)
    head = dump_json(response)
    headers += [(b"content-type", b"application/octet-stream"), (_JSON_LENGTH, b"%d" % len(head))]
    return Reply(200, b"".join([head, *binary]), headers)
