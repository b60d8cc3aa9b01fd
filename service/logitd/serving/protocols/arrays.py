"""JSON in which long lists of numbers become numpy arrays, with no Python object for each."""

import threading
from contextlib import suppress
from typing import Any

import numpy as np
import simdjson

from logitd.documents import parse_json

_FEWEST_BYTES = 512
_FEWEST_CELLS = 16
_LARGEST_REUSED_BYTES = 4 * 2**20
_WHOLE_NUMBERS_ARE_EXACT = 2**53
_parser, _parsing = simdjson.Parser(), threading.Lock()


def parse_with_arrays(text: bytes) -> Any:
    """As `parse_json`, but a list of numbers, or of equally long lists of them, may be an array."""
    if len(text) >= _FEWEST_BYTES:
        # What simdjson refuses, such as NaN, is for `parse_json` to accept or to explain.
        with suppress(ValueError, RuntimeError):
            if len(text) > _LARGEST_REUSED_BYTES:
                return _convert(simdjson.Parser().parse(text))
            with _parsing:  # a new parser would spend half its time on fresh memory
                return _convert(_parser.parse(text))
    return parse_json(text)


def _convert(node: Any, depth: int = 0) -> Any:
    """The protocols keep their cells within three levels of the top."""
    if isinstance(node, simdjson.Object):
        if depth > 2 or len(node) > 10_000:
            return node.as_dict()
        return {key: _convert(node[key], depth + 1) for key in node}
    if not isinstance(node, simdjson.Array):
        return node
    if len(node) and isinstance(node[0], simdjson.Object) and "datatype" in node[0]:
        return [_convert(tensor, depth + 1) for tensor in node]
    array = _as_array(node) if len(node) >= _FEWEST_CELLS else None
    return node.as_list() if array is None else array


def _as_array(node: Any) -> Any:
    shape = [len(node)]
    try:
        numbers = np.frombuffer(node.as_buffer(of_type="d"))
        if isinstance(node[0], simdjson.Array):
            (width,) = {len(row) for row in node}
            shape.append(width)
        numbers = numbers.reshape(shape)
        largest = max(numbers.max(), -numbers.min())
    except (TypeError, ValueError):  # not all are numbers, or the lists differ in length
        return None
    return numbers if largest < _WHOLE_NUMBERS_ARE_EXACT else None
