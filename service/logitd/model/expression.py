"""The small language in which an effect states what it adds to the log-odds.

Four back ends turn an expression into something that runs: `model/arrays.py` for numpy,
`scoring/one_row.py` for plain Python, `exchange/sql.py` and `exchange/onnx.py`. An expression that
comes to NaN refuses the row.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from logitd.arrays import Floats


@dataclass(frozen=True)
class Number:
    """A number input's value, or `fill` where it is missing."""

    input: str
    fill: float


@dataclass(frozen=True)
class Logarithm:
    of: "Expression"


@dataclass(frozen=True)
class Multiply:
    left: "Expression"
    right: "Expression"


@dataclass(frozen=True)
class Linear:
    """coefficient * (of - centre)"""

    of: "Expression"
    centre: float
    coefficient: float = 1.0


@dataclass(frozen=True)
class KnotAxis:
    """A point at each knot of a number, then one for a missing value."""

    input: str
    knots: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.knots) + 1


@dataclass(frozen=True, eq=False)
class CodeAxis:
    """Points among which the code of a category or a date chooses. The last is "not known"."""

    input: str
    size: int
    points: NDArray[np.intp]
    """The point of each code."""


@dataclass(frozen=True)
class GapAxis:
    """Two points: a number is missing, or it is not."""

    input: str
    size = 2


Axis = KnotAxis | CodeAxis | GapAxis


@dataclass(frozen=True, eq=False)
class Grid:
    """A table with one or two axes. It is linear between knots, and flat beyond the outer ones."""

    axes: tuple[Axis, ...]
    values: Floats


@dataclass(frozen=True, eq=False)
class WordSum:
    """The sum, over the known words of a text, of the word's amount times its value."""

    input: str
    values: Floats


Expression = Number | Logarithm | Multiply | Linear | Grid | WordSum
