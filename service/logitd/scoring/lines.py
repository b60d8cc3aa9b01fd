"""Reading and scoring all of a small batch's numbers together, as the rows of one matrix.

On a short column, numpy's cost for each call is far more than that of the arithmetic.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from logitd.model.arrays import Columns
from logitd.model.expression import Expression, Floats, Linear, Number
from logitd.model.inputs import Input, NumberInput
from logitd.scoring.columns import Column, plain_range

_MOST_CELLS = 2**15


class Lines:
    """The effects that are straight lines in a number, as one expression over a matrix."""

    def __init__(self, inputs: Sequence[Input], expressions: Sequence[Expression]) -> None:
        numbers = {f.name: (at, f) for at, f in enumerate(inputs) if isinstance(f, NumberInput)}
        lines = {
            place: (*numbers[line.of.input], line)
            for place, line in enumerate(expressions)
            if isinstance(line, Linear) and isinstance(line.of, Number)
        }
        self.effects = list(lines)
        self.inputs = [place for place, _, _ in lines.values()]
        """The place of each of those effects' input."""
        figures = [(*plain_range(f), x.centre, x.coefficient) for _, f, x in lines.values()]
        columns: Any = np.array(figures).reshape(-1, 4).T[:, :, None]
        self._low, self._high, centres, coefficients = columns
        self._expression = Linear(Number("matrix", np.nan), centres, coefficients)

    def contributions(self, columns: Sequence[Column]) -> Floats | None:
        """A row for each effect. None unless the batch is small, and each number usual."""
        own = [columns[place] for place in self.inputs]
        numbers = [c.numbers for c in own if c.numbers is not None and not c.values]
        if not numbers or len(numbers) < len(own):
            return None
        if len(numbers) * len(numbers[0]) > _MOST_CELLS:
            return None
        matrix = np.array(numbers)
        if not ((self._low <= matrix) & (matrix <= self._high)).all():
            return None
        return Columns({"matrix": matrix}).evaluate(self._expression)
