"""The JSON answers to a prediction, for one row and for many."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, Protocol

import numpy as np
from typing_extensions import TypedDict

from logitd.errors import Invalid, listing, quote
from logitd.model.names import find_columns, kept_name
from logitd.model.version import Version
from logitd.options import PredictOptions, Value, merge
from logitd.scoring.batch import Batch
from logitd.scoring.explanation import Explanation, explain
from logitd.scoring.plain_rows import read_plain_rows
from logitd.scoring.scorer import Row, Scorer

REQUEST_KEYS = {"features", "rows"}


class RowWarning(TypedDict):
    feature: str
    code: Literal["imputed", "out_of_range"]


class Prediction(TypedDict):
    probability: float
    label: int
    outcome: Value
    warnings: NotRequired[list[RowWarning]]
    explanation: NotRequired[Explanation]


class Heading(TypedDict):
    model: str
    version: int
    positive: Value
    threshold: float


class Observer(Protocol):
    """Sees every row that is sent for scoring, refused ones too."""

    def observe_row(self, scorer: Scorer, row: Row) -> None: ...

    def observe_batch(self, batch: Batch) -> None: ...


def open_request(
    document: Any, query: PredictOptions, scorer: Scorer
) -> tuple[Any, PredictOptions]:
    """The one row (a dict) or the rows (a list) of a JSON body, and the options beside them."""
    keys = document.keys() & REQUEST_KEYS if isinstance(document, dict) else ()
    if len(keys) != 1:
        sent = listing(document) or "no key" if isinstance(document, dict) else quote(document)
        raise Invalid(
            "invalid_request",
            'Send one row as {"features": {...}} or many as {"rows": [{...}]}, with the inputs '
            f"{listing(scorer.names)}. The body has {sent}.",
        )
    (key,) = keys
    content = document.pop(key)
    if not isinstance(content, dict if key == "features" else list):
        shape = "an object of values by name" if key == "features" else "a list of objects"
        raise Invalid("invalid_request", f"{key} must be {shape}, not {quote(content)}.")
    return content, merge(query, document)


def heading(version: Version, options: PredictOptions) -> Heading:
    return {
        "model": version.model,
        "version": version.version,
        "positive": version.positive,
        "threshold": version.threshold if options.threshold is None else options.threshold,
    }


def answer_row(scorer: Scorer, row: Row, options: PredictOptions) -> dict[str, Any]:
    version = scorer.version
    on_unknown = options.on_unknown or version.on_unknown
    threshold = version.threshold if options.threshold is None else options.threshold
    probability, warnings, values, contributions = scorer.score(row, on_unknown)
    label = probability >= threshold
    answer: dict[str, Any] = {
        "model": version.model,
        "version": version.version,
        "probability": probability,
        "label": 1 if label else 0,
        "outcome": version.positive if label else version.negative,
        "positive": version.positive,
        "threshold": threshold,
    }
    if warnings:
        answer["warnings"] = warnings
    if options.explain:
        answer["explanation"] = explain(scorer, values, contributions, probability)
    if options.keep:
        answer |= _kept([row], options.keep)[0]
    return answer


def answer_request(
    scorer: Scorer, content: Row | list[Any], options: PredictOptions, observer: Observer
) -> tuple[dict[str, Any], int]:
    """The answer to what `open_request` found, and how many rows it scored."""
    if not isinstance(content, list):
        observer.observe_row(scorer, content)
        return answer_row(scorer, content, options), 1
    batch = Batch.of_rows(scorer, content, options.on_unknown or scorer.version.on_unknown)
    return _answer_batch(batch, options, _kept(content, options.keep), observer)


def answer_plain_rows(
    scorer: Scorer, body: bytes, options: PredictOptions, observer: Observer
) -> tuple[dict[str, Any], int] | None:
    """The same from a body's bytes, and much sooner. None if the body needs `open_request`."""
    if options.keep or not (columns := read_plain_rows(scorer, body)):
        return None
    batch = Batch(scorer, columns, options.on_unknown or scorer.version.on_unknown)
    return _answer_batch(batch, options, [], observer)


def _answer_batch(
    batch: Batch, options: PredictOptions, kept: Sequence[dict[str, Any]], observer: Observer
) -> tuple[dict[str, Any], int]:
    answer = {
        **heading(batch.scorer.version, options),
        "failed": len(batch) - batch.succeeded,
        "predictions": predictions(batch, options, kept),
    }
    observer.observe_batch(batch)
    return answer, batch.succeeded


def predictions(
    batch: Batch, options: PredictOptions, kept: Sequence[dict[str, Any]]
) -> list[dict[str, Any]]:
    version = batch.scorer.version
    threshold = heading(version, options)["threshold"]
    positive, negative = version.positive, version.negative
    answers: list[dict[str, Any]] = [
        {"probability": probability, "label": 1, "outcome": positive}
        if probability >= threshold
        else {"probability": probability, "label": 0, "outcome": negative}
        for probability in batch.probabilities.tolist()
    ]
    for column in batch.columns:
        if (warned := column.having("warning")) is not None:
            assert column.codes is not None
            rows = np.flatnonzero(warned)
            for row, code in zip(rows.tolist(), column.codes[rows].tolist(), strict=True):
                warning = {"feature": column.name, "code": column.readings[code].warning}
                answers[row].setdefault("warnings", []).append(warning)
    if options.explain:
        for row, answer in enumerate(answers):
            answer["explanation"] = batch.explain(row)
    for row in np.flatnonzero(batch.failed).tolist():
        problem = batch.problem(row)
        answers[row] = {
            "error": {"code": problem.code, "detail": problem.detail, "errors": problem.errors}
        }
    return [own | answer for own, answer in zip(kept, answers, strict=True)] if kept else answers


def _kept(rows: Sequence[Any], keep: list[str]) -> list[dict[str, Any]]:
    if not keep or not rows:
        return []
    objects = [row if isinstance(row, dict) else {} for row in rows]
    keys = find_columns(keep, {key: None for row in objects for key in row}, "The column to keep")
    names = [kept_name(key) for key in keys]
    return [dict(zip(names, map(row.get, keys), strict=True)) for row in objects]
