"""The Open Inference Protocol's `infer`: tensors in and out, as JSON or little-endian bytes."""

import base64
import math
import struct
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
import orjson
from msgspec import Raw
from pydantic import Field, NonNegativeInt
from typing_extensions import TypedDict

from logitd.documents import parse_json
from logitd.errors import Invalid, Unreadable
from logitd.model.spelling import fold, spell
from logitd.model.version import Model
from logitd.phrases import listing, quote
from logitd.scoring.answers import encode
from logitd.scoring.columns import Vector, as_json_values, widen
from logitd.scoring.rows import Rows
from logitd.scoring.scorer import Scorer
from logitd.serving import frames
from logitd.serving.frames import JsonList, Parameters, Reader, Scores
from logitd.serving.predictor import Answer, Predictor

JSON_LENGTH = "Inference-Header-Content-Length"
_ADVICE = 'Send {"inputs": [{"name", "shape", "datatype", "data"}]}, with a tensor to a feature.'
Datatype = Literal[
    "BOOL", "BYTES", "FP16", "FP32", "FP64",
    "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64",
]  # fmt: skip
_DTYPES = {"BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"}
_DTYPES |= {f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)}
_DTYPES |= {f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)}
_LENGTH = struct.Struct("<I")


class TensorParameters(TypedDict, total=False):
    binary_data_size: NonNegativeInt
    """The length of the tensor's bytes, if they follow the JSON."""
    content_type: str | None
    """With `base64` or `pd_json`, each text is decoded first."""


class TensorMetadata(TypedDict):
    name: str
    """The name of an input or an output."""
    datatype: Datatype
    """`BYTES` is UTF-8 text."""
    shape: Annotated[list[Annotated[int, Field(ge=-1, lt=2**63)]], Field(max_length=8)]
    """The rows come first. -1 leaves their number open."""


class Tensor(TensorMetadata):
    """Its values are in `data`, row by row, or after the JSON in `binary_data_size` bytes."""

    parameters: NotRequired[TensorParameters | None]
    """How the values are encoded."""
    data: NotRequired[JsonList | None]
    """The values, flat or nested."""


class InferParameters(Parameters):
    binary_data_output: bool = False
    """Send the outputs as bytes after the JSON."""


class OutputParameters(TypedDict, total=False):
    binary_data: bool
    """Send this output as bytes after the JSON."""


class RequestedOutput(TypedDict):
    name: str
    """`probability`, `label`, `outcome`, any `score`, or where rows have ids `id`."""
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
    """The outputs to give. The default is all but `id`."""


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


def output_types(model: Model) -> dict[str, Datatype]:
    """`outcome` keeps the type of the target's values."""
    outcomes: tuple[Any, Any] = model.outcomes
    kinds = set(map(type, outcomes))
    outcome: Datatype = "BOOL" if kinds == {bool} else "BYTES"
    if kinds <= {int, float} and max(map(abs, outcomes)) < 2**53:
        outcome = "INT64" if kinds == {int} else "FP64"
    types: dict[str, Datatype] = {"probability": "FP64", "label": "INT64", "outcome": outcome}
    return types if model.points is None else types | {"score": "INT64"}


def infer_body(
    predictor: Predictor, body: bytes, query: InferParameters, request_id: str, header: str | None
) -> Answer:
    """`header` is that of `JSON_LENGTH`."""
    length = _checked_length(header, len(body))
    predictor.admit_json(text := body[:length].removeprefix(BOM_UTF8))
    request = frames.read_message(InferRequest, frames.parse_with_arrays(text), _ADVICE)
    parameters, tensors = frames.with_query(query, request.get("parameters")), request["inputs"]
    if length < len(body):
        predictor.admit(sum(map(_most_binary_values, tensors)))
    vectors = _read_tensors(tensors, memoryview(body)[length:])
    read = _reader(predictor.scorer, tensors, vectors, parameters)
    request_id = request.get("id") or request_id
    answer = partial(_answer, request, parameters, request_id)
    return frames.answer_frame(predictor, read, answer, request_id)


def _answer(
    request: InferRequest, parameters: InferParameters, id: str, predictor: Predictor, rows: Rows
) -> Answer:
    datatypes = output_types(predictor.version)
    wanted = _wanted(request, datatypes, predictor, parameters)
    scores = frames.score_frame(predictor, rows, parameters.for_predicting, id)
    outputs, binary = [], []
    for output, as_bytes in wanted.items():
        datatype = datatypes.get(output, "BYTES")
        cells = _output(output, scores, predictor.version, datatype)
        tensor: Tensor = {"name": output, "datatype": datatype, "shape": [len(cells)]}
        if as_bytes:
            binary.append(_pack(cells, datatype))
            tensor["parameters"] = {"binary_data_size": len(binary[-1])}
        else:
            data: Any = cells
            if isinstance(cells, np.ndarray):  # written with no Python object for each number
                data = Raw(orjson.dumps(cells, option=orjson.OPT_SERIALIZE_NUMPY))
            tensor["data"] = data
        outputs.append(tensor)
    number = str(predictor.version.version)
    response: InferResponse = {
        "model_name": predictor.version.model,
        "model_version": number,
        "id": id,
        "parameters": {"model_version": number},  # KServe's client drops the field above
        "outputs": outputs,
    }
    if scores.warnings:
        response["parameters"]["warnings"] = "; ".join(scores.warnings)
    head = encode(response)
    if binary:
        headers = {"Content-Type": "application/octet-stream", JSON_LENGTH: str(len(head))}
        return Answer(predictor.version, b"".join([head, *binary]), headers)
    return Answer(predictor.version, head + b"\n")


def _checked_length(given: str | None, size: int) -> int:
    if given is None:
        return size
    if not (given.isascii() and given.isdigit() and len(given) < 20 and int(given) <= size):
        raise Unreadable(
            "invalid_header",
            f"{JSON_LENGTH} is {quote(given)}. It must be the length of the JSON with which the "
            f"body's {size:,} bytes begin.",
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


def _reader(
    served: Scorer, tensors: list[Tensor], vectors: list[Vector], parameters: Parameters
) -> Reader:
    """The inputs are in tensors of their names, or in one matrix in the served version's order."""
    names, widths = [tensor["name"] for tensor in tensors], list(map(_width, tensors, vectors))
    others, ids = list(range(len(tensors))), None
    if (index := frames.id_index(parameters, names)) is not None:
        ids = as_json_values(vectors[others.pop(index)])
    lone = others[0] if len(others) == 1 else None
    if lone is not None and (widths[lone] > 1 or fold(names[lone]) not in map(fold, served.names)):
        is_one_row = len(tensors[lone]["shape"]) == 1 and len(served.names) > 1
        width = len(vectors[lone]) if is_one_row else widths[lone]
        names = frames.by_position(served, width)
        vectors = [vectors[lone][index::width] for index in range(width)]
        tensors, widths = [tensors[lone]] * width, [1] * width

    def read(scorer: Scorer) -> Rows:
        inputs = []
        for feature, at in zip(scorer.inputs, frames.by_name(scorer, names), strict=True):
            cells, datatype = vectors[at], tensors[at]["datatype"]
            if widths[at] > 1:
                detail = f"The tensor {quote(names[at])} has the shape {tensors[at]['shape']}."
                raise Invalid("invalid_shape", f"{detail} A feature's is [rows] or [rows, 1].")
            if datatype in ("FP16", "FP32"):
                cells = widen(cells, _DTYPES[datatype], feature, scorer.missing)
            inputs.append(cells)
        return Rows(inputs, ids)

    return read


def _output(name: str, scores: Scores, model: Model, datatype: Datatype) -> Vector:
    if name == "id":
        return list(map(spell, scores.ids.listed(len(scores.labels)))) if scores.ids else []
    if name == "score" and scores.scores is not None:
        return scores.scores
    if name != "outcome":
        return scores.probabilities if name == "probability" else scores.labels
    outcomes = [spell(x) if datatype == "BYTES" else x for x in model.outcomes]
    return list(map(outcomes.__getitem__, scores.labels.tolist()))


def _from_base64(text: bytes, subject: str) -> str:
    try:
        return base64.b64decode(b"".join(text.split()), validate=True).decode()
    except ValueError:
        detail = f"{subject} is not the base64 of a UTF-8 text, as its content_type says it is."
        raise Unreadable("invalid_tensor", detail) from None


# MLServer writes bytes as base64, and each cell of a column of mixed types as JSON.
_DECODERS: dict[str | None, Callable[[bytes, str], Any]] = {
    "base64": _from_base64,
    "pd_json": parse_json,
}


def _binary_size(tensor: Tensor) -> int | None:
    return (tensor.get("parameters") or {}).get("binary_data_size")


def _most_binary_values(tensor: Tensor) -> int:
    """A text takes at least the bytes of its length."""
    shortest = np.dtype(_DTYPES.get(tensor["datatype"], _LENGTH.format)).itemsize
    return (_binary_size(tensor) or 0) // shortest


def _read_tensors(tensors: Sequence[Tensor], binary: memoryview) -> list[Vector]:
    """Each one's cells, flat. `binary` holds those of the tensors with no `data`, in order."""
    vectors, start = [], 0
    for tensor in tensors:
        if (size := _binary_size(tensor)) is None:
            cells = _flattened(tensor)
        else:
            cells = _unpacked(tensor, binary[start : (start := start + size)], size)
        decode = _DECODERS.get((tensor.get("parameters") or {}).get("content_type"))
        if decode and isinstance(cells, list):
            subject = f"A cell of {quote(tensor['name'])}"
            cells = [decode(c.encode(), subject) if isinstance(c, str) else c for c in cells]
        vectors.append(cells)
    if start < len(binary):
        detail = f"The last {len(binary) - start:,} bytes belong to no tensor."
        raise Unreadable("invalid_tensor", f"{detail} Check each binary_data_size.")
    return vectors


def _pack(cells: Vector, datatype: Datatype) -> bytes:
    if datatype != "BYTES":
        return np.asarray(cells, _DTYPES[datatype]).tobytes()
    packed = {text: _LENGTH.pack(len(text.encode())) + text.encode() for text in set(cells)}
    return b"".join(map(packed.__getitem__, cells))


def _width(tensor: Tensor, cells: Vector) -> int:
    """How many cells make a row. The number of rows may be left open, as -1."""
    rows, *rest = tensor["shape"] or [1]
    count, width = len(cells), math.prod(rest)
    if width < 1 or (count % width if rows == -1 else count != rows * width):
        raise _misshapen(tensor, f"has {count:,} values")
    return width


def _flattened(tensor: Tensor) -> Vector:
    if (cells := tensor.get("data")) is None:
        raise _misshapen(tensor, "has no data")
    if isinstance(cells, np.ndarray):
        if cells.ndim == 1 or list(cells.shape[1:]) == tensor["shape"][1:]:
            return cells.ravel()
        cells = cells.tolist()
    for size in tensor["shape"][1:]:
        if not cells or not isinstance(cells[0], list):
            break
        if set(map(type, cells)) != {list} or set(map(len, cells)) != {size}:
            raise _misshapen(tensor, "is nested otherwise")
        cells = list(chain.from_iterable(cells))
    return cells


def _unpacked(tensor: Tensor, content: memoryview, size: int) -> Vector:
    if len(content) < size:
        fault = "is cut off"
    else:
        try:
            if tensor["datatype"] == "BYTES":
                return list(_texts(bytes(content)))
            return np.frombuffer(content, _DTYPES[tensor["datatype"]])
        except UnicodeDecodeError:
            fault = "is not UTF-8"
        except (ValueError, struct.error):
            fault = f"does not divide into {tensor['datatype']} values"
    raise Unreadable(
        "invalid_tensor",
        f"The binary data of {quote(tensor['name'])} {fault}. Check its datatype, its "
        f"binary_data_size, and the header {JSON_LENGTH}.",
    )


def _texts(content: bytes) -> Iterator[str]:
    """Each has its length in front."""
    end = 0
    while end < len(content):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(content, end)[0]
        if end > len(content):
            raise ValueError("a text runs past the end")
        yield content[start:end].decode()


def _misshapen(tensor: Tensor, fault: str) -> Invalid:
    detail = f"The tensor {quote(tensor['name'])} has the shape {tensor['shape']}, but {fault}."
    return Invalid("invalid_shape", f"{detail} Send its values row by row, flat or nested.")
