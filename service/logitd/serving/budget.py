"""How much work a serving worker may do for one request. Whatever needs more goes to a runner.

Work is reckoned before it is done, in microseconds, from what each kind took when it was measured.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from logitd.options import PredictOptions
from logitd.scoring.batch import Batch
from logitd.scoring.columns import Column
from logitd.scoring.scorer import Scorer

_PER_CHARACTER = 0.15


class OverBudget(Exception):
    """Raised before anything is counted or recorded."""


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

    def read_row(self, row: Mapping[str, Any]) -> None:
        self.spend(2 * len(row))
        self.spend(2 * len(row) + _PER_CHARACTER * _characters(row.values()))

    def transpose(self, rows: int, columns: int) -> None:
        """Of cells that are Python objects."""
        self.spend(rows * (0.3 + 0.15 * columns) + 15 * columns)

    def score(self, scorer: Scorer, columns: Sequence[Column], options: PredictOptions) -> None:
        first, effects = columns[0], len(scorer.expressions)
        rows = len(first.codes if first.numbers is None else first.numbers)
        each_row = 0.5 + 0.02 * effects
        if options.explain:
            each_row += 10 + 4 * effects
        if options.interval:
            each_row += 0.01 * effects * scorer.covariance_root.shape[1]
        work = rows * each_row + 15 * (len(columns) + effects)
        for column in columns:
            if column.values:
                work += 5 * len(column.values) + _PER_CHARACTER * _characters(column.values)
        self.spend(work)

    def word_remarks(self, batch: Batch) -> None:
        """A JSON answer has a warning or an error for each unusual cell."""
        marked = (
            column.having(remark) for column in batch.columns for remark in ("warning", "error")
        )
        self.spend(0.5 * sum(np.count_nonzero(rows) for rows in marked if rows is not None))


AT_ONCE = Budget(microseconds=2000, values=130_000)
IN_TURN = Budget(microseconds=12_000, values=130_000)
RUNNER = Budget(math.inf, math.inf)


def _characters(cells: Iterable[object]) -> int:
    return sum(len(cell) for cell in cells if type(cell) is str)


def count_bytes(body: bytes, marks: bytes) -> int:
    """Much faster than `bytes.count` on a large body."""
    text = np.frombuffer(body, np.uint8)
    return sum(int(np.count_nonzero(text == mark)) for mark in marks)
