"""Predicting a table, in a runner: parts are scored side by side, and answered in order."""

from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import polars as pl

from logitd.cores import in_parallel
from logitd.model.version import Note
from logitd.options import PredictOptions
from logitd.scoring.answers import extra_columns, heading
from logitd.scoring.json_answers import encode, encode_rows
from logitd.scoring.predictions import Ids, Predictions
from logitd.serving.predictor import Predictor
from logitd.tables import writing
from logitd.tables.cells import as_text
from logitd.tables.ids import read_ids
from logitd.tables.predictions import TableScorer
from logitd.tables.scores import score_columns
from logitd.tables.table import Table


class PredictedPart(NamedTuple):
    predictions: Predictions
    kept: dict[str, pl.Series]
    """By their names in the answer."""
    own_ids: pl.Series | None
    failed_before: int


def predict_table(
    predictor: Predictor, table: Table, options: PredictOptions, all_or_none: bool = False
) -> Iterator[PredictedPart]:
    predictor.check(options)
    if options.keep == ["*"] and "*" not in table.names:
        options = options.model_copy(update={"keep": table.names})
    id_column, kept = extra_columns(options, table.names, predictor.is_recorded)
    extras = [*kept.values(), id_column] if id_column else [*kept.values()]
    table_scorer = TableScorer(predictor.scorer, table, options.on_unknown, extras)
    rows = failed = 0
    for scored in in_parallel(table_scorer, table.parts):
        batch, by_name = scored.batch, dict(zip(table_scorer.extras, scored.extras, strict=True))
        ids = read_ids(by_name[id_column]) if id_column else None
        predictions = predictor.predict_batch(
            batch,
            options,
            None if ids is None else ids.to_list(),
            is_file=True,
            all_or_none=all_or_none,
            first_row=rows,
        )
        own = {name: by_name[column] for name, column in kept.items()}
        yield PredictedPart(predictions, own, ids, failed)
        rows, failed = rows + len(batch), failed + len(batch) - batch.succeeded


def write_csv(parts: Iterable[PredictedPart], options: PredictOptions, file: IO[bytes]) -> int:
    """Gives the number of rows."""
    rows = 0
    for index, part in enumerate(parts):
        count, ids = len(part.predictions.batch), part.predictions.ids
        columns = {name: as_text(series) for name, series in part.kept.items()}
        columns |= score_columns(part.predictions, options.explain, part.failed_before)
        if ids:
            columns = _with_ids(columns, _id_column(ids, part.own_ids, count), options)
        writing.write_csv(columns, file, with_header=not index)
        rows += count
    return rows


def write_json(
    parts: Iterable[PredictedPart], options: PredictOptions, notes: Sequence[Note], file: IO[bytes]
) -> int:
    """Gives the number of rows."""
    rows = failed = 0
    for index, part in enumerate(parts):
        batch = part.predictions.batch
        if not index:
            opening = encode(heading(batch.scorer.version, options))
            file.write(opening[:-1] + b',"predictions":[')
        if len(batch):
            kept = {name: _as_json(series) for name, series in part.kept.items()}
            file.write(b"," if rows else b"")
            file.write(encode_rows(part.predictions, kept, options.explain, failed))
            rows, failed = rows + len(batch), failed + len(batch) - batch.succeeded
    ending = {"failed": failed} | ({"notes": [dict(note) for note in notes]} if notes else {})
    file.write(b"]," + encode(ending)[1:])
    return rows


def _as_json(series: pl.Series) -> list[object]:
    return (series if series.dtype.is_numeric() else as_text(series)).to_list()


def _id_column(ids: Ids, own: pl.Series | None, rows: int) -> pl.Series:
    if own is not None and not own.has_nulls():
        return own
    made = pl.select(ids.prefix + pl.int_range(rows).cast(pl.String)).to_series()
    return made if own is None else own.fill_null(made)


def _with_ids(
    columns: dict[str, pl.Series], ids: pl.Series, options: PredictOptions
) -> dict[str, pl.Series]:
    """Ids that the caller did not ask for come last, so that recording moves no other column."""
    return ({"id": ids} if options.id_column else {}) | columns | {"id": ids}
