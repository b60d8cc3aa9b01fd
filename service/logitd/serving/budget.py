"""How much work a serving worker may do for one request. Whatever needs more goes to a runner.

Work is reckoned before it is done, in microseconds, from what each kind took when it was measured.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitd.model.inputs import TextInput
from logitd.options import PredictOptions
from logitd.scoring.columns import Column
from logitd.scoring.scorer import Scorer


class OverBudget(Exception):
    """Raised before anything is scored, counted or recorded."""


class Budget(NamedTuple):
    microseconds: float
    values: float
    """Of a JSON body. Each may become an object of up to 200 bytes."""

    def spend(self, microseconds: float) -> None:
        if microseconds > self.microseconds:
            raise OverBudget

    def parse(self, body: bytes) -> None:
        """Each value but the first follows a comma or a bracket."""
        if self.values < len(body) and count_bytes(body, b",[{") > self.values:
            raise OverBudget

    def score(self, scorer: Scorer, columns: Sequence[Column], options: PredictOptions) -> None:
        first, effects = columns[0], len(scorer.expressions)
        rows = len(first.codes if first.numbers is None else first.numbers)
        each_row = 0.5 + 0.02 * effects
        if options.explain:
            each_row += 10 + 4 * effects
        if options.interval:
            each_row += 0.01 * effects * scorer.covariance_root.shape[1]
        work = rows * each_row + 15 * (len(columns) + effects)
        for feature, column in zip(scorer.inputs, columns, strict=True):
            if column.values:
                work += 5 * len(column.values) + 0.02 * len(column.codes)
                is_text = isinstance(feature, TextInput)
                work += 0.2 * sum(len(x) for x in column.values if is_text and isinstance(x, str))
        self.spend(work)


AT_ONCE = Budget(microseconds=2000, values=130_000)
IN_TURN = Budget(microseconds=12_000, values=130_000)
RUNNER = Budget(math.inf, math.inf)


def count_bytes(body: bytes, marks: bytes) -> int:
    """Much faster than `bytes.count` on a large body."""
    text = np.frombuffer(body, np.uint8)
    return sum(int(np.count_nonzero(text == mark)) for mark in marks)
