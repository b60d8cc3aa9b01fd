"""Scoring a data frame as other servers do: NaN is a missing value, and one bad row fails all."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitd.errors import Invalid
from logitd.model.inputs import Input, NumberInput
from logitd.model.names import find_columns
from logitd.options import PredictOptions
from logitd.phrases import listing, quote
from logitd.scoring.answers import extra_cells, worded_warning
from logitd.scoring.batch import Batch
from logitd.scoring.columns import Column
from logitd.scoring.predictions import Ids, Predictions
from logitd.scoring.scorer import Scorer
from logitd.serving.predictor import Predictor

Vector = list[Any] | NDArray[Any]


class Scores(NamedTuple):
    probabilities: NDArray[Any]
    labels: NDArray[Any]
    ids: Ids | None = None
    warnings: Sequence[str] = ()
    """Each that any row earned, as `feature: code`."""

    @staticmethod
    def of(predictions: Predictions) -> "Scores":
        batch, labels = predictions.batch, predictions.labels
        return Scores(batch.probabilities, labels, predictions.ids, _warnings(batch))


def by_name(scorer: Scorer, names: Sequence[str]) -> list[int]:
    """The place of each of the model's inputs among the columns that were sent."""
    places = {name: place for place, name in enumerate(names)}
    keys = scorer.keys_in(places)
    if len(places) < len(names):
        needed = set(keys)
        if twice := [n for at, n in enumerate(names) if places[n] != at and n in needed]:
            raise Invalid("duplicate_column", f"The feature {quote(twice[0])} is sent twice.")
    return [places[key] for key in keys]


def by_place(scorer: Scorer, width: int) -> range:
    """The same for columns with no names. A category's could hold codes, so it needs its name."""
    if categories := [scorer.names[place] for place in scorer.worded_places]:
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


def id_place(options: PredictOptions, names: Sequence[str]) -> int | None:
    """Which of the columns that were sent holds the ids."""
    if options.id_column is None:
        return None
    return names.index(find_columns([options.id_column], names, "The column of ids")[0])


class FrameRequest(NamedTuple):
    """One request, on its way through the predictor."""

    predictor: Predictor
    options: PredictOptions
    request_id: str | None = None
    """It is the id of a lone row. Many rows have it before their places."""

    def score_cells(self, columns: Sequence[Vector], ids: Vector | None = None) -> Scores:
        """`columns` are in the order of the inputs."""
        scorer = self.predictor.scorer
        if len(lengths := {*map(len, columns), len(columns[0] if ids is None else ids)}) > 1:
            found = ", ".join(map(str, sorted(lengths)))
            detail = f"The features differ in length ({found}). Send each with one value to a row."
            raise Invalid("invalid_shape", detail)
        own_ids = None if ids is None else _listed(ids)
        if lengths == {1}:
            cells = [_listed(cells)[0] for cells in columns]
            return self._score_row(dict(zip(scorer.names, cells, strict=True)), own_ids)
        lists = sum(isinstance(cells, list) for cells in columns)
        self.predictor.budget.transpose(len(columns[0]) * lists // len(columns), len(columns))
        return self.score_columns(list(map(_column, columns, scorer.inputs)), own_ids)

    def score_matrix(self, matrix: NDArray[Any]) -> Scores:
        """(rows, inputs)"""
        if len(matrix) > 1 and matrix.dtype != np.bool_:
            columns = np.ascontiguousarray(matrix.T, np.float64)
            if np.isfinite(columns).all():
                return self.score_columns(list(map(Column, columns)))
        return self.score_cells(list(matrix.T))

    def score_rows(self, rows: list[Any]) -> Scores:
        ids, _ = extra_cells(rows, self.options, self.predictor.is_recorded)
        if len(rows) == 1 and isinstance(rows[0], dict):
            return self._score_row(rows[0], ids)
        columns, malformed = self.predictor.read_rows(rows)
        return self.score_columns(columns, ids, malformed)

    def score_columns(
        self,
        columns: Sequence[Column],
        ids: list[Any] | None = None,
        malformed: Mapping[int, Invalid] | None = None,
    ) -> Scores:
        columns = [
            column._replace(values=list(map(_without_nan, column.values)))
            if column.values
            else column
            for column in columns
        ]
        ids = ids and list(map(_without_nan, ids))
        batch = self.predictor.score(columns, self.options, malformed)
        prefix = self.request_id and f"{self.request_id}-"
        return Scores.of(
            self.predictor.predict_batch(
                batch, self.options, ids, id_prefix=prefix, all_or_none=True
            )
        )

    def _score_row(self, row: Mapping[str, Any], ids: list[Any] | None) -> Scores:
        self.predictor.budget.read_row(row)
        row = {name: cell if cell == cell else None for name, cell in row.items()}
        own_id = self.request_id if self.predictor.is_recorded else None
        own_id = _without_nan(ids[0]) if ids else own_id
        answer = self.predictor.predict_row(row, self.options, own_id)
        return Scores(
            np.array([answer["probability"]]),
            np.array([answer["label"]]),
            Ids.of("", [answer["id"]]) if "id" in answer else None,
            [worded_warning(**warning) for warning in answer.get("warnings", ())],
        )


def _without_nan(cell: Any) -> Any:
    return cell if cell == cell else None


def _listed(cells: Vector) -> list[Any]:
    """An array's whole numbers come back as integers, which is how JSON would have had them."""
    if isinstance(cells, list):
        return cells
    return [int(x) if type(x) is float and x.is_integer() else x for x in cells.tolist()]


def _column(cells: Vector, feature: Input) -> Column:
    if isinstance(cells, list):
        return Column.of(cells, feature)
    if not isinstance(feature, NumberInput) or cells.dtype == np.bool_:
        values, codes = np.unique(cells, return_inverse=True)
        return Column(None, _listed(values), codes)
    numbers = cells.astype(np.float64)
    if (finite := np.isfinite(numbers)).all():
        return Column(numbers)
    values, codes = np.unique(numbers[~finite], return_inverse=True)
    numbers[~finite] = np.nan
    return Column(numbers, values.tolist(), codes)


def _warnings(batch: Batch) -> list[str]:
    earned = (
        worded_warning(column.name, warning)
        for column in batch.columns
        if column.codes is not None and any(reading.warning for reading in column.readings)
        for code in np.flatnonzero(np.bincount(column.codes)).tolist()
        if (warning := column.readings[code].warning)
    )
    return list(dict.fromkeys(earned))
