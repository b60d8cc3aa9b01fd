"""An ONNX graph under construction."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper


class Graph:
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

    def add(self, operator: str, *operands: Any, outputs: Iterable[str] = (), **more: Any) -> str:
        """Add a node, and give its first result's name.

        An operand is a value's name, or a constant: an array as it is, or numbers as doubles.
        """
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        results = list(outputs) or [self.free_name(f"{operator}_{len(self.nodes)}")]
        self.nodes.append(helper.make_node(operator, names, results, **more))
        return results[0]

    def as_double(self, value: str) -> str:
        return self.add("Cast", value, to=TensorProto.DOUBLE)

    def look_up(self, table: Any, place: str) -> str:
        return self.add("Gather", table, self.add("Cast", place, to=TensorProto.INT64))

    def _constant(self, value: Any) -> str:
        name = self.free_name(f"constant_{len(self.constants)}")
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float64)
        self.constants.append(numpy_helper.from_array(array, name))
        return name
