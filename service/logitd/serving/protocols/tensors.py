"""The Open Inference Protocol's tensors, as JSON and as little-endian bytes."""

import base64
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple, NotRequired

import numpy as np
from pydantic import Field, NonNegativeInt
from typing_extensions import TypedDict

from logitd.documents import parse_json
from logitd.errors import Invalid, Unreadable
from logitd.phrases import quote
from logitd.serving.budget import Budget
from logitd.serving.protocols.frames import Vector
from logitd.serving.protocols.messages import JsonList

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


class Values(NamedTuple):
    """A tensor's cells, flat, and how many of them make a row."""

    cells: Vector
    width: int


def _from_base64(text: bytes, place: str) -> str:
    try:
        return base64.b64decode(b"".join(text.split()), validate=True).decode()
    except ValueError:
        detail = f"{place} is not the base64 of a UTF-8 text, as its content_type says it is."
        raise Unreadable("invalid_tensor", detail) from None


# MLServer writes bytes as base64, and each cell of a column of mixed types as JSON.
_DECODERS: dict[str | None, Callable[[bytes, str], Any]] = {
    "base64": _from_base64,
    "pd_json": parse_json,
}


def read_tensors(tensors: Sequence[Tensor], binary: memoryview, budget: Budget) -> list[Values]:
    """`binary` is what follows the JSON: the bytes of the tensors with no `data`, in order."""
    read, start, one_by_one = [], 0, 0
    for tensor in tensors:
        parameters = tensor.get("parameters") or {}
        if (size := parameters.get("binary_data_size")) is None:
            cells: Vector = _flattened(tensor)
        else:
            if tensor["datatype"] == "BYTES":
                budget.spend(one_by_one := one_by_one + min(size, len(binary)) // 16)
            cells = _unpacked(tensor, binary[start : (start := start + size)], size)
        if (decode := _DECODERS.get(parameters.get("content_type"))) and isinstance(cells, list):
            budget.spend(one_by_one := one_by_one + len(cells))
            place = f"A cell of {quote(tensor['name'])}"
            cells = [decode(c.encode(), place) if isinstance(c, str) else c for c in cells]
        read.append(Values(cells, _width(tensor, len(cells))))
    if start < len(binary):
        detail = f"The last {len(binary) - start:,} bytes belong to no tensor."
        raise Unreadable("invalid_tensor", f"{detail} Check each binary_data_size.")
    return read


def pack(cells: Vector, datatype: Datatype) -> bytes:
    if datatype != "BYTES":
        return np.asarray(cells, _DTYPES[datatype]).tobytes()
    packed = {text: _LENGTH.pack(len(text.encode())) + text.encode() for text in set(cells)}
    return b"".join(map(packed.__getitem__, cells))


def _width(tensor: Tensor, count: int) -> int:
    """The number of rows may be left open, as -1."""
    rows, *rest = tensor["shape"] or [1]
    width = math.prod(rest)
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
        "binary_data_size, and the header Inference-Header-Content-Length.",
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
