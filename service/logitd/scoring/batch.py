"""Scoring many rows, a column at a time."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from logitd.errors import Fault, Invalid
from logitd.model.arrays import Codes, Columns, Mask, sigmoids
from logitd.model.expression import Expression, Floats, Number
from logitd.options import OnUnknown
from logitd.scoring.columns import Column, read_column
from logitd.scoring.explanation import Explanation, explain
from logitd.scoring.named_rows import read_rows
from logitd.scoring.scorer import LARGEST_CONTRIBUTION, Scorer, invalid_features

__all__ = ["Batch", "Column"]
_ROWS_NAMED = 20


class Batch:
    """Scored rows. A row that failed keeps its place, with a probability that means nothing."""

    def __init__(
        self,
        scorer: Scorer,
        columns: Sequence[Column],
        on_unknown: OnUnknown | None,
        malformed: Mapping[int, Invalid] | None = None,
    ) -> None:
        """`columns` are in the order of the inputs.

        `malformed` rows, by their places in the request, lack an input. They are in no column, so
        they take no room however many inputs there are.
        """
        self.scorer = scorer
        self.malformed = malformed or {}
        rules = scorer.rules(on_unknown)
        self.columns = [
            read_column(feature, column, rules)
            for feature, column in zip(scorer.inputs, columns, strict=True)
        ]
        self.values = {column.feature.name: column.values for column in self.columns}
        self.log_odds: Floats = np.full(len(self.columns[0].values), scorer.version.baseline)
        with np.errstate(over="ignore", invalid="ignore"):
            self.contributions = list(map(_Evaluator(self).evaluate, scorer.expressions))
            """Each effect's, for each row."""
            for contribution in self.contributions:
                self.log_odds += contribution
        if not np.abs(self.log_odds).max(initial=0) <= LARGEST_CONTRIBUTION:
            self._refuse_unscorable()
        self.probabilities = sigmoids(self.log_odds)

        self.failed: Mask = np.zeros(len(self), np.bool_)
        for column in self.columns:
            if (rows := column.having("error")) is not None:
                self.failed |= rows
        self.succeeded = len(self) - int(np.count_nonzero(self.failed))

    @staticmethod
    def of_rows(scorer: Scorer, rows: Sequence[Any], on_unknown: OnUnknown | None) -> "Batch":
        columns, malformed = read_rows(scorer, rows)
        return Batch(scorer, columns, on_unknown, malformed)

    def __len__(self) -> int:
        return len(self.log_odds)

    @property
    def sent(self) -> int:
        """How many rows the request had, malformed ones too."""
        return len(self) + len(self.malformed)

    @cached_property
    def places(self) -> Codes:
        """Each row's place in the request."""
        places = np.arange(self.sent)
        return np.delete(places, list(self.malformed)) if self.malformed else places

    def explain(self, row: int) -> Explanation:
        values = [column.values[row] for column in self.columns]
        contributions = [float(contribution[row]) for contribution in self.contributions]
        return explain(self.scorer, values, contributions, float(self.probabilities[row]))

    def problem(self, row: int) -> Invalid:
        """Why a failed row failed."""
        faults: list[Fault] = [
            {"column": column.name, "message": error}
            for column in self.columns
            if column.codes is not None and (error := column.readings[column.codes[row]].error)
        ]
        return invalid_features(faults)

    def require(self, wanted: Mask | bool = True, first_row: int = 0) -> None:
        """Raise `Invalid` if a wanted row failed, for callers that cannot report a row alone."""
        if self.succeeded == self.sent:
            return
        rows = np.flatnonzero(self.failed & wanted)[:_ROWS_NAMED].tolist()
        problems = {int(self.places[row]): self.problem(row) for row in rows} | {**self.malformed}
        if places := sorted(problems)[:_ROWS_NAMED]:
            faults: list[Fault] = [
                {**fault, "row": first_row + place}
                for place in places
                for fault in problems[place].errors
            ]
            first = problems[places[0]]
            raise Invalid(first.code, f"In row {first_row + places[0] + 1:,}, {first}", faults)

    def _refuse_unscorable(self) -> None:
        by_name, refused = {c.name: c for c in self.columns}, np.zeros(len(self), np.bool_)
        for effect, contribution in zip(
            self.scorer.version.effects, self.contributions, strict=True
        ):
            rows = ~(np.abs(contribution) <= LARGEST_CONTRIBUTION) & ~refused
            if rows.any():
                by_name[effect.inputs[0]].refuse(rows, effect)
                refused |= rows
        self.log_odds[refused] = 0


class _Evaluator(Columns):
    """It looks for no gaps in a column that was read without any."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch.values)
        self._whole = {c.feature.name: c.values for c in batch.columns if c.codes is None}

    def evaluate(self, expression: Expression) -> Floats:
        if type(expression) is Number and expression.input in self._whole:
            return self._whole[expression.input]
        return Columns.evaluate(self, expression)
