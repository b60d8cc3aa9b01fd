"""Scored rows with what the caller asked to go with them: labels, intervals and ids."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitd.arrays import Floats
from logitd.errors import Invalid
from logitd.model.spelling import spell
from logitd.model.version import Version
from logitd.options import EvaluateOptions, PredictOptions
from logitd.phrases import quote
from logitd.scoring.batch import Batch
from logitd.scoring.intervals import intervals

LONGEST_ID = 256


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
    threshold: float
    labels: NDArray[np.uint8]
    interval: tuple[Floats, Floats] | None
    ids: Ids | None

    @staticmethod
    def of(batch: Batch, options: PredictOptions, ids: Ids | None = None) -> "Predictions":
        threshold = threshold_of(batch.scorer.version, options)
        labels = is_positive(batch.probabilities, threshold).view(np.uint8)
        ends = intervals(batch.scorer, batch.values, batch.log_odds) if options.interval else None
        return Predictions(batch, threshold, labels, ends, ids)
