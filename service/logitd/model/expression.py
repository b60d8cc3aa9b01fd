"""The small language in which an effect states what it adds to the log-odds.

Four back ends turn an expression into something that runs: `model/arrays.py` for numpy,
`scoring/scorer.py` for plain Python, `exchange/sql.py` and `exchange/onnx.py`. An expression that
comes to NaN refuses the row.
"""

from dataclasses import dataclass
from functools import cached_property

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


@dataclass(frozen=True)
class StepAxis:
    """A point for each interval of a number, then for each code, then for a missing value."""

    input: str
    cuts: tuple[float, ...]
    """Each is the lowest value of its interval."""
    codes: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.cuts) + len(self.codes) + 2

    @cached_property
    def exceptions(self) -> dict[float, int]:
        """The values whose point is not their interval's.

        Beside the codes, they are cuts in single precision: SQL's REAL holds 0.7 as 0.69999999.
        """
        points = {code: at for at, code in enumerate(self.codes, len(self.cuts) + 1)}
        for at, cut in enumerate(self.cuts, 1):
            if abs(cut) < 1e6 and float(single := np.float32(cut)) < cut == float(str(single)):
                points[float(single)] = at
        return points


Axis = KnotAxis | CodeAxis | GapAxis | StepAxis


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
