"""Scoring many rows, a column at a time."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from logitd.arrays import Codes, Floats, Mask, sigmoids
from logitd.errors import Fault, Invalid
from logitd.model.arrays import Columns
from logitd.options import OnUnknown
from logitd.scoring.columns import Column, ReadColumn, Remark, are_within, read_column
from logitd.scoring.explanation import Explanation, explain
from logitd.scoring.scorer import LARGEST_CONTRIBUTION, Scorer, invalid_features

_ROWS_NAMED = 20
_CELLS_TOGETHER = 2**14


class Batch:
    """Scored rows. A row that failed keeps its position, with a probability that means nothing."""

    def __init__(
        self,
        scorer: Scorer,
        columns: Sequence[Column],
        on_unknown: OnUnknown | None,
        malformed: Mapping[int, Invalid] | None = None,
    ) -> None:
        """`columns` are in the order of the inputs.

        `malformed` rows, by their indices in the request, lack an input. They are in no column, so
        they take no room however many inputs there are.
        """
        self.scorer = scorer
        self.malformed = malformed or {}
        rules = scorer.rules(on_unknown)
        with np.errstate(over="ignore", invalid="ignore"):
            self.columns = [
                read_column(feature, column, rules)
                for feature, column in zip(scorer.inputs, columns, strict=True)
            ]
            self.values = {column.feature.name: column.values for column in self.columns}
            self.contributions = self._evaluate()
            """Each effect's, for each row."""
            self.log_odds: Floats = np.full(len(self.columns[0].values), scorer.version.baseline)
            for contribution in self.contributions:
                self.log_odds += contribution
        if not are_within(self.log_odds, -LARGEST_CONTRIBUTION, LARGEST_CONTRIBUTION):
            self._refuse_unscorable()
        self.probabilities = sigmoids(self.log_odds)

        self.failed: Mask = np.zeros(len(self), np.bool_)
        for _, rows in self.having("error"):
            self.failed |= rows
        self.succeeded = len(self) - int(np.count_nonzero(self.failed))

    def __len__(self) -> int:
        return len(self.log_odds)

    @property
    def sent(self) -> int:
        """How many rows the request had, malformed ones too."""
        return len(self) + len(self.malformed)

    @cached_property
    def places(self) -> Codes:
        """Each row's index in the request."""
        places = np.arange(self.sent)
        return np.delete(places, list(self.malformed)) if self.malformed else places

    def having(self, remark: Remark) -> Iterator[tuple[ReadColumn, Mask]]:
        """Each column in which some rows have a `warning`, or an `error`, and those rows."""
        for column in self.columns:
            if column.codes is not None and (rows := column.having(remark)) is not None:
                yield column, rows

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

    def _evaluate(self) -> list[Floats]:
        """On short columns a call to numpy costs more than its arithmetic, so lines share one."""
        (inputs, lines), together = self.scorer.lines, {}
        if 0 < len(inputs) * len(self.columns[0].values) <= _CELLS_TOGETHER:
            matrix = np.array([self.values[name] for name in inputs.values()])
            together = dict(zip(inputs, Columns({"matrix": matrix}).evaluate(lines), strict=True))
        evaluate = Columns(self.values).evaluate
        return [
            together[index] if index in together else evaluate(expression)
            for index, expression in enumerate(self.scorer.expressions)
        ]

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
