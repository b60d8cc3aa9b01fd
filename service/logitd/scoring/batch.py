"""Scoring many rows, a column at a time, and what goes with them: labels, intervals and ids."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitd.arrays import Z_95, Codes, Floats, Mask, sigmoids
from logitd.errors import Fault, Invalid
from logitd.model.arrays import Columns
from logitd.model.covariance import combine
from logitd.model.spelling import spell
from logitd.model.version import Version
from logitd.options import EvaluateOptions, OnUnknown, PredictOptions
from logitd.phrases import quote
from logitd.scoring.columns import Column, Remark, Remarks, are_within, read_column
from logitd.scoring.scorer import LARGEST_CONTRIBUTION, Scorer, invalid_features

_ROWS_NAMED = 20
_CELLS_TOGETHER = 2**14
LONGEST_ID = 256
_ENTRIES_AT_ONCE = 2**19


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
        for errors in self.remarks("error"):
            self.failed |= errors.rows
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

    def remarks(self, remark: Remark) -> list[Remarks]:
        """Of each input in which some rows have a `warning`, or an `error`."""
        unusual = (column for column in self.columns if column.codes is not None)
        return [found for column in unusual if (found := column.remarks(remark))]

    def problem(self, row: int) -> Invalid:
        """Why a failed row failed."""
        return invalid_features(
            (column.name, column.readings[column.codes[row]])
            for column in self.columns
            if column.codes is not None
        )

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


def threshold_of(version: Version, options: PredictOptions | EvaluateOptions) -> float:
    return version.threshold if options.threshold is None else options.threshold


def is_positive(probability: Any, threshold: float) -> Any:
    """Whether the label is 1. Of a number or of an array."""
    return probability >= threshold


def id_text(cell: object) -> str | None:
    """A caller's id as it is recorded. None for a null or a blank."""
    if cell is None or cell == "":
        return None
    if isinstance(cell, dict | list) or len(text := spell(cell)) > LONGEST_ID:
        raise Invalid(
            "invalid_id",
            f"An id is {quote(cell)}. Send a text or a number of up to {LONGEST_ID} characters.",
        )
    return text


class Ids(NamedTuple):
    """The ids of a request's rows. A row that brought none has `prefix` and its place."""

    prefix: str
    given: Sequence[Any] | None = None
    """The caller's own as they were sent, one to a row."""
    texts: Sequence[str | None] | None = None
    """The same as they are recorded."""

    @staticmethod
    def of(prefix: str, given: Sequence[Any] | None) -> "Ids":
        id_text(prefix)
        if given is None:
            return Ids(prefix)
        if set(map(type, given)) == {str} and all(given) and max(map(len, given)) <= LONGEST_ID:
            return Ids(prefix, given, given)
        return Ids(prefix, given, list(map(id_text, given)))

    def listed(self, rows: int) -> Sequence[Any]:
        if self.given is None or self.texts is None:
            return [f"{self.prefix}{place}" for place in range(rows)]
        if self.texts is self.given:
            return self.given
        return [
            f"{self.prefix}{place}" if text is None else cell
            for place, (cell, text) in enumerate(zip(self.given, self.texts, strict=True))
        ]


class Predictions(NamedTuple):
    batch: Batch
    labels: NDArray[np.uint8]
    interval: tuple[Floats, Floats] | None
    scores: NDArray[np.int64] | None
    ids: Ids | None

    @staticmethod
    def of(batch: Batch, options: PredictOptions, ids: Ids | None = None) -> "Predictions":
        threshold = threshold_of(batch.scorer.version, options)
        labels = is_positive(batch.probabilities, threshold).view(np.uint8)
        ends = intervals(batch.scorer, batch.values, batch.log_odds) if options.interval else None
        scale = batch.scorer.scale
        scores = scale.scores(batch.log_odds, batch.contributions) if scale else None
        return Predictions(batch, labels, ends, scores, ids)


def require_intervals(version: Version) -> None:
    if version.covariance is not None:
        return
    if version.fit is None:
        reason = "it was fitted elsewhere"
    elif version.fit.ci_method is None:
        reason = "a lasso, or a fit of words or of very many terms, has no standard errors"
    elif version.service_version == "0.1.0":
        reason = "release 0.1.0 stored no covariance. Train it again, with like="
    else:
        reason = "it has too many terms for their covariance to be stored"
    detail = f"Version {version.version} cannot give an interval: {reason}."
    raise Invalid("no_interval", detail)


def intervals(scorer: Scorer, values: Mapping[str, Any], log_odds: Floats) -> tuple[Floats, Floats]:
    """The ends of some rows' 95% intervals, from each input's column of values."""
    require_intervals(scorer.version)
    (intercept, *parts), effects = scorer.covariance_roots, scorer.version.effects
    errors, step = np.empty(len(log_odds)), math.ceil(_ENTRIES_AT_ONCE / intercept.size)
    for start in range(0, len(log_odds), step):
        rows = slice(start, start + step)
        columns = Columns({name: column[rows] for name, column in values.items()})
        mixed = intercept
        with np.errstate(over="ignore", invalid="ignore"):
            for effect, own in zip(effects, parts, strict=True):
                mixed = mixed + combine(own, effect.corners(scorer.scope, columns))
            errors[rows] = np.linalg.norm(mixed, axis=1)
    return sigmoids(log_odds - Z_95 * errors), sigmoids(log_odds + Z_95 * errors)
