"""Scored rows with what the caller asked to go with them: labels, intervals and ids."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitd.arrays import Z_95, Floats, sigmoids
from logitd.errors import Invalid
from logitd.model.arrays import Columns
from logitd.model.covariance import combine
from logitd.model.spelling import spell
from logitd.model.version import Version
from logitd.options import EvaluateOptions, PredictOptions
from logitd.phrases import quote
from logitd.scoring.batch import Batch
from logitd.scoring.scorer import Scorer

LONGEST_ID = 256
_ENTRIES_AT_ONCE = 2**19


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
    scores: NDArray[np.int64] | None
    ids: Ids | None

    @staticmethod
    def of(batch: Batch, options: PredictOptions, ids: Ids | None = None) -> "Predictions":
        threshold = threshold_of(batch.scorer.version, options)
        labels = is_positive(batch.probabilities, threshold).view(np.uint8)
        ends = intervals(batch.scorer, batch.values, batch.log_odds) if options.interval else None
        scale = batch.scorer.scale
        scores = scale.scores(batch.log_odds, batch.contributions) if scale else None
        return Predictions(batch, threshold, labels, ends, scores, ids)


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
