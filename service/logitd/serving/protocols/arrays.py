"""JSON in which long lists of numbers become numpy arrays, with no Python object for each."""

import sys
import threading
from contextlib import suppress
from typing import Any

import numpy as np

from logitd.documents import parse_json
from logitd.serving.predictor import count_byte

_HAS_SIMDJSON = sys.version_info < (3, 14)  # it has no wheel for later ones
if _HAS_SIMDJSON:
    import simdjson

    _parser, _parsing = simdjson.Parser(), threading.Lock()

_FEWEST_BYTES = 512
_FEWEST_CELLS = 16
_MOST_KEYS = 500
_LARGEST_REUSED_BYTES = 4 * 2**20
_WHOLE_NUMBERS_ARE_EXACT = 2**53


def parse_with_arrays(text: bytes) -> Any:
    """As `parse_json`, but a list of numbers, or of equally long lists of them, may be an array."""
    if _HAS_SIMDJSON and len(text) >= _FEWEST_BYTES:
        # What simdjson refuses, such as NaN, is for `parse_json` to accept or to explain.
        with suppress(ValueError, RuntimeError, KeyError):
            if len(text) > _LARGEST_REUSED_BYTES:
                return _parse(simdjson.Parser(), text)
            with _parsing:  # a new parser would spend half its time on fresh memory
                return _parse(_parser, text)
    return parse_json(text)


def _parse(parser: "simdjson.Parser", text: bytes) -> Any:
    converter = _Converter()
    document = converter.convert(parser.parse(text), depth=0)
    # simdjson flattens any nesting into an array, so each list must be one that was accounted for.
    if converter.has_arrays and converter.lists != count_byte(text, ord("[")):
        raise ValueError("there may be a list among the numbers")
    return document


class _Converter:
    def __init__(self) -> None:
        self.lists, self.has_arrays = 0, False

    def convert(self, node: Any, depth: int) -> Any:
        """The protocols keep their cells within three levels of the top."""
        if isinstance(node, simdjson.Object):
            if depth > 2 or len(node) > _MOST_KEYS:
                return node.as_dict()
            return {key: self.convert(node[key], depth + 1) for key in node}
        if not isinstance(node, simdjson.Array):
            return node
        self.lists += 1
        if len(node) < _FEWEST_CELLS or (array := _as_array(node)) is None:
            are_tensors = depth == 1 and 0 < len(node) <= _MOST_KEYS and _is_tensor(node[0])
            return [self.convert(each, 2) for each in node] if are_tensors else node.as_list()
        self.lists += len(array) if array.ndim > 1 else 0
        self.has_arrays = True
        return array


def _is_tensor(node: Any) -> bool:
    return isinstance(node, simdjson.Object) and "datatype" in node and "shape" in node


def _as_array(node: Any) -> Any:
    shape = [len(node)]
    try:
        numbers = np.frombuffer(node.as_buffer(of_type="d"))
        if isinstance(node[0], simdjson.Array):
            (width,) = {len(row) for row in node}
            shape.append(width)
        numbers = numbers.reshape(shape)
        largest = max(numbers.flat[numbers.argmax()], -numbers.flat[numbers.argmin()])
    except (TypeError, ValueError):  # not all are numbers, or the lists differ in length
        return None
    return numbers if largest < _WHOLE_NUMBERS_ARE_EXACT else None
