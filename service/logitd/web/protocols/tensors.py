"""The Open Inference Protocol's tensors, as JSON and as little-endian bytes."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple, NotRequired

import msgspec
import numpy as np
from pydantic import Field, NonNegativeInt
from typing_extensions import TypedDict

from logitd.documents import parse_json
from logitd.errors import Invalid, Unreadable, quote
from logitd.web.protocols.frames import Cells

Datatype = Literal[
    "BOOL", "BYTES", "FP16", "FP32", "FP64",
    "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64",
]  # fmt: skip
_DTYPES = {"BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"}
_DTYPES |= {f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)}
_DTYPES |= {f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)}
_LENGTH = struct.Struct("<I")
_FEW_CELLS = 1000


class TensorParameters(TypedDict, total=False):
    binary_data_size: NonNegativeInt
    content_type: str | None


class TensorMetadata(TypedDict):
    name: str
    datatype: Datatype
    shape: Annotated[list[Annotated[int, Field(ge=-1, lt=2**63)]], Field(max_length=8)]


class Tensor(TensorMetadata):
    """Its values are in `data`, row by row, or after the JSON in `binary_data_size` bytes."""

    parameters: NotRequired[TensorParameters | None]
    data: NotRequired[list[Any] | None]


class Values(NamedTuple):
    """A tensor's cells, flat, and how many of them make a row."""

    cells: Cells
    width: int


def read_tensors(tensors: Sequence[Tensor], binary: memoryview) -> list[Values]:
    """`binary` is what follows the JSON: the bytes of the tensors with no `data`, in order."""
    read, start = [], 0
    for tensor in tensors:
        parameters = tensor.get("parameters") or {}
        if (size := parameters.get("binary_data_size")) is None:
            cells: Cells = _flattened(tensor)
        else:
            cells = _unpacked(tensor, binary[start : (start := start + size)], size)
        # MLServer writes each cell of a column of mixed types as JSON.
        if parameters.get("content_type") == "pd_json" and isinstance(cells, list):
            place = f"A cell of {quote(tensor['name'])}"
            cells = [parse_json(c.encode(), place) if isinstance(c, str) else c for c in cells]
        read.append(Values(cells, _width(tensor, len(cells))))
    if start < len(binary):
        detail = f"The last {len(binary) - start:,} bytes belong to no tensor."
        raise Unreadable("invalid_tensor", f"{detail} Check each binary_data_size.")
    return read


def pack(cells: list[Any], datatype: Datatype) -> bytes:
    if datatype != "BYTES":
        return np.fromiter(cells, _DTYPES[datatype], len(cells)).tobytes()
    packed = {text: _LENGTH.pack(len(text.encode())) + text.encode() for text in set(cells)}
    return b"".join(map(packed.__getitem__, cells))


def _width(tensor: Tensor, count: int) -> int:
    """The number of rows may be left open, as -1."""
    rows, *rest = tensor["shape"] or [1]
    width = math.prod(rest)
    if width < 1 or (count % width if rows == -1 else count != rows * width):
        raise _misshapen(tensor, f"has {count:,} values")
    return width


def _flattened(tensor: Tensor) -> Cells:
    if (cells := tensor.get("data")) is None:
        raise _misshapen(tensor, "has no data")
    for size in tensor["shape"][1:]:
        if not cells or not isinstance(cells[0], list):
            break
        if set(map(type, cells)) != {list} or set(map(len, cells)) != {size}:
            raise _misshapen(tensor, "is nested otherwise")
        cells = list(chain.from_iterable(cells))
    if len(cells) > _FEW_CELLS and tensor["datatype"].startswith("FP"):
        with suppress(msgspec.ValidationError):  # unless all are numbers
            return np.frombuffer(
                struct.pack(f"{len(cells)}d", *msgspec.convert(cells, list[float]))
            )
    return cells


def _unpacked(tensor: Tensor, content: memoryview, size: int) -> Cells:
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
