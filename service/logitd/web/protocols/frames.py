"""Scoring a data frame as other servers do: NaN is a missing value, and one bad row fails all."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitd.errors import Invalid, listing, quote
from logitd.model.inputs import Input, NumberInput
from logitd.options import OnUnknown, PredictOptions
from logitd.scoring.answers import answer_row, heading
from logitd.scoring.batch import Batch, Column
from logitd.scoring.scorer import Scorer
from logitd.web.protocols.messages import Parameters
from logitd.web.service import Service

Cells = list[Any] | NDArray[Any]


class Scores(NamedTuple):
    probabilities: list[float]
    labels: list[int]
    warnings: Sequence[str] = ()
    """Each that any row earned, as `feature: code`."""


def by_name(scorer: Scorer, names: Sequence[str]) -> list[int]:
    """The place of each of the model's inputs among the columns that were sent."""
    places = {name: place for place, name in enumerate(names)}
    keys = scorer.keys_in(places)
    if len(places) < len(names) and (twice := [key for key in keys if names.count(key) > 1]):
        raise Invalid("duplicate_column", f"The feature {quote(twice[0])} is sent twice.")
    return [places[key] for key in keys]


def by_place(scorer: Scorer, width: int) -> range:
    """The same for columns with no names. A category's could hold codes, so it needs its name."""
    if categories := [r.name for r in scorer.inputs if not isinstance(r, NumberInput)]:
        raise Invalid(
            "names_needed",
            f"This model has categories ({listing(categories)}), so it takes no array without "
            f"names. Send these by name: {listing(scorer.names)}.",
        )
    if width != len(scorer.names):
        raise Invalid(
            "invalid_shape",
            f"The rows are {width} wide, and the model has {len(scorer.names)} inputs. "
            f"Send them in this order: {listing(scorer.names)}.",
        )
    return range(width)


class Scoring:
    """One request's rows, on their way through the scorer and into the metrics and drift counts."""

    def __init__(self, service: Service, scorer: Scorer, parameters: Parameters) -> None:
        self.scorer = scorer
        self.options = _options(parameters.threshold, parameters.on_unknown)
        self._service = service
        self._on_unknown = parameters.on_unknown or scorer.version.on_unknown

    def of_columns(self, columns: Sequence[Cells]) -> Scores:
        """`columns` are in the order of the inputs."""
        if len(lengths := set(map(len, columns))) > 1:
            found = ", ".join(map(str, sorted(lengths)))
            detail = f"The features differ in length ({found}). Send each with one value to a row."
            raise Invalid("invalid_shape", detail)
        if lengths == {1}:
            cells = [cells[0] if isinstance(cells, list) else cells.item() for cells in columns]
            return self._of_row(dict(zip(self.scorer.names, cells, strict=True)))
        read = list(map(_column, columns, self.scorer.inputs))
        return self._of_batch(Batch(self.scorer, read, self._on_unknown))

    def of_rows(self, rows: list[Any]) -> Scores:
        if len(rows) == 1 and isinstance(rows[0], dict):
            return self._of_row(rows[0])
        batch = Batch.of_rows(self.scorer, rows, self._on_unknown)
        if batch.failed.any():  # perhaps only for NaN, which is too rare to look for beforehand
            rows = [_without_nan(row) if isinstance(row, dict) else row for row in rows]
            batch = Batch.of_rows(self.scorer, rows, self._on_unknown)
        return self._of_batch(batch)

    def counted(self, scores: Scores) -> Scores:
        version = self.scorer.version
        self._service.metrics.count_predictions(version.model, version.version, len(scores.labels))
        return scores

    def _of_row(self, row: Mapping[str, Any]) -> Scores:
        row = _without_nan(row)
        self._service.drift.observe_row(self.scorer, row)
        answer = answer_row(self.scorer, row, self.options)
        warnings = [f"{w['feature']}: {w['code']}" for w in answer.get("warnings", ())]
        return self.counted(Scores([answer["probability"]], [answer["label"]], warnings))

    def _of_batch(self, batch: Batch) -> Scores:
        self._service.drift.observe_batch(batch)
        batch.require()
        threshold = heading(self.scorer.version, self.options)["threshold"]
        labels = (batch.probabilities >= threshold).astype(np.uint8)
        return self.counted(Scores(batch.probabilities.tolist(), labels.tolist(), _warnings(batch)))


@lru_cache(64)
def _options(threshold: float | None, on_unknown: OnUnknown | None) -> PredictOptions:
    return PredictOptions(threshold=threshold, on_unknown=on_unknown)


def _without_nan(row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: cell if cell == cell else None for name, cell in row.items()}


def _column(cells: Cells, feature: Input) -> Column:
    if isinstance(cells, list):
        column = Column.of(cells, feature)
    elif isinstance(feature, NumberInput) and cells.dtype != np.bool_:
        numbers = cells.astype(np.float64)
        others = ~np.isfinite(numbers)
        values, codes = np.unique(numbers[others], return_inverse=True)
        numbers[others] = np.nan
        column = Column(numbers, values.tolist(), codes)
    else:
        values, codes = np.unique(cells, return_inverse=True)
        column = Column(None, values.tolist(), codes)
    return replace(column, values=[cell if cell == cell else None for cell in column.values])


def _warnings(batch: Batch) -> list[str]:
    earned = (
        f"{column.name}: {warning}"
        for column in batch.columns
        if column.codes is not None
        for code in np.flatnonzero(np.bincount(column.codes)).tolist()
        if (warning := column.readings[code].warning)
    )
    return list(dict.fromkeys(earned))
