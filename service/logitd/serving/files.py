"""Predicting a table, in a runner: parts are scored side by side, and answered in order."""

from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from logitd.arrays import Codes
from logitd.cores import in_parallel
from logitd.model.inputs import Input, NumberInput, TextInput
from logitd.model.spelling import spell
from logitd.model.version import Note
from logitd.options import PredictOptions
from logitd.phrases import REASONS, reason_verbs
from logitd.scoring.answers import (
    ERRORS_IN_FULL,
    briefly,
    encode,
    encode_rows,
    extra_columns,
    heading,
    worded_warning,
)
from logitd.scoring.batch import Batch
from logitd.scoring.columns import Remark
from logitd.scoring.explanation import describe_contribution, worded
from logitd.scoring.predictions import Ids, Predictions
from logitd.serving.predictor import Predictor
from logitd.tables import writing
from logitd.tables.cells import as_text, null_texts, read_ids
from logitd.tables.predictions import TableScorer
from logitd.tables.table import Table

_LONGEST_BRIEF_ERROR = 500


class PredictedPart(NamedTuple):
    predictions: Predictions
    kept: dict[str, pl.Series]
    """By their names in the answer."""
    given_ids: pl.Series | None
    failed_before: int


def predict_table(
    predictor: Predictor, table: Table, options: PredictOptions, all_or_none: bool = False
) -> Iterator[PredictedPart]:
    predictor.check(options)
    if options.keep == ["*"] and "*" not in table.names:
        options = options.model_copy(update={"keep": table.names})
    id_column, kept = extra_columns(predictor.scorer, options, table.names, predictor.is_recorded)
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
        kept_cells = {name: by_name[column] for name, column in kept.items()}
        yield PredictedPart(predictions, kept_cells, ids, failed)
        rows, failed = rows + len(batch), failed + len(batch) - batch.succeeded


def write_csv(
    parts: Iterable[PredictedPart], options: PredictOptions, file: IO[bytes]
) -> tuple[int, int]:
    """Gives the number of rows, and of those that were scored with a warning."""
    rows = warned = 0
    for index, part in enumerate(parts):
        count, ids = len(part.predictions.batch), part.predictions.ids
        columns = {name: as_text(series) for name, series in part.kept.items()}
        columns |= _score_columns(part.predictions, options.explain, part.failed_before)
        if ids:
            columns = _with_ids(columns, _id_column(ids, part.given_ids, count), options)
        writing.write_csv(columns, file, with_header=not index)
        rows, warned = rows + count, warned + _without_blanks(columns["warnings"]).count()
    return rows, warned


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
            file.write(encode_rows(part.predictions, kept, options.explain, failed)[1:-1])
            rows, failed = rows + len(batch), failed + len(batch) - batch.succeeded
    ending = {"failed": failed} | ({"notes": [dict(note) for note in notes]} if notes else {})
    file.write(b"]," + encode(ending)[1:])
    return rows


def as_frame(parts: Iterable[PredictedPart], options: PredictOptions) -> pl.DataFrame:
    """The columns that the client makes of the JSON answer, but for those that are kept."""
    frames = []
    for predictions, _, given_ids, failed_before in parts:
        batch, columns = predictions.batch, {}
        if predictions.ids:
            columns["id"] = _id_column(predictions.ids, given_ids, len(batch))
        columns |= _score_columns(predictions, options.explain, failed_before)
        columns["label"] = columns["label"].cast(pl.Int64)
        columns |= {name: _without_blanks(columns[name]) for name in ("warnings", "error")}
        outcomes = pl.Series(batch.scorer.version.outcomes, strict=False)
        columns["outcome"] = outcomes.gather(columns["label"])
        if options.explain:
            sentences = [
                None if failed else batch.explain(row)["sentence"]
                for row, failed in enumerate(batch.failed.tolist())
            ]
            columns["explanation"] = pl.Series(sentences, dtype=pl.String)
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames)


def _without_blanks(texts: pl.Series) -> pl.Series:
    return texts if texts.null_count() == len(texts) else texts.replace("", None)


def _as_json(series: pl.Series) -> list[object]:
    return (series if series.dtype.is_numeric() else as_text(series)).to_list()


def _id_column(ids: Ids, given: pl.Series | None, rows: int) -> pl.Series:
    if given is not None and not given.has_nulls():
        return given
    made = pl.select(ids.prefix + pl.int_range(rows).cast(pl.String)).to_series()
    return made if given is None else given.fill_null(made)


def _with_ids(
    columns: dict[str, pl.Series], ids: pl.Series, options: PredictOptions
) -> dict[str, pl.Series]:
    """Ids that the caller did not ask for come last, so that recording moves no other column."""
    return ({"id": ids} if options.id_column else {}) | columns | {"id": ids}


def _score_columns(
    predictions: Predictions, explain: bool, failed_before: int
) -> dict[str, pl.Series]:
    """`failed_before` counts the earlier rows of the file that failed."""
    batch, labels = predictions.batch, predictions.labels
    version = batch.scorer.version
    answers = {"probability": pl.Series(batch.probabilities)}
    if predictions.interval:
        low, high = map(pl.Series, predictions.interval)
        answers |= {"probability_low": low, "probability_high": high}
    if predictions.scores is not None:
        answers["score"] = pl.Series(predictions.scores)
    answers |= {
        "label": pl.Series(labels),
        "outcome": pl.Series(list(map(spell, version.outcomes))).gather(labels),
        "warnings": _remarks(batch, "warning"),
    }
    reasons = _reasons(batch, labels) if explain else {}
    errors = _remarks(batch, "error")
    if len(failed := np.flatnonzero(batch.failed)):
        for series in (*answers.values(), *reasons.values()):
            series.scatter(failed, None)
        errors = errors.str.slice(0, _LONGEST_BRIEF_ERROR)
        if in_full := failed[: max(ERRORS_IN_FULL - failed_before, 0)].tolist():
            errors.scatter(in_full, [batch.problem(row).detail for row in in_full])
    return answers | {"error": errors} | reasons


def _remarks(batch: Batch, remark: Remark) -> pl.Series:
    """Each row's warnings, or its errors in brief, in one cell."""
    remarks = []
    for column, _ in batch.having(remark):
        texts = [
            reading.error and briefly(reading.error)
            if remark == "error"
            else reading.warning and worded_warning(column.name, reading.warning)
            for reading in column.readings
        ]
        remarks.append(pl.Series(texts, dtype=pl.String).gather(pl.Series(column.codes)))
    if not remarks:
        return null_texts(len(batch))
    joined = pl.concat_str(remarks, separator=" " if remark == "error" else "; ", ignore_nulls=True)
    return pl.select(joined).to_series()


def _reasons(batch: Batch, labels: Codes) -> dict[str, pl.Series]:
    """What pushed each row towards its label, the strongest first."""
    groups, scale, rows = batch.scorer.effects_by_inputs, batch.scorer.scale, np.arange(len(batch))
    # Towards the label. The first column stays 0, and stands for no reason.
    pushes = np.zeros((len(batch), len(groups) + 1))
    with np.errstate(over="ignore", invalid="ignore"):
        for column, group in enumerate(groups, 1):
            own = (batch.contributions[index] for index in group)
            pushes[:, column] = -sum(map(scale.points, own)) if scale else sum(own)
    pushes *= labels[:, None] * 2.0 - 1
    pushes[batch.failed] = 0
    chosen, amounts = np.empty((REASONS, len(batch)), np.int16), np.empty((REASONS, len(batch)))
    for rank in range(REASONS):
        strongest = chosen[rank] = pushes.argmax(axis=1)
        amounts[rank] = pushes[rows, strongest]
        pushes[rows, strongest] = 0

    # The reasons of all ranks are worded together, one group of effects at a time.
    order = np.argsort(chosen.ravel(), kind="stable")
    none, *cells = np.split(order, np.cumsum(np.bincount(chosen.ravel()))[:-1])
    subjects = [null_texts(len(none))]
    for group, indices in zip(groups, cells, strict=False):
        if len(indices):
            subjects.append(_subjects(batch, group, indices % len(batch)))
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    verbs = pl.Series([f") {verb} " for verb in reason_verbs(in_points=bool(scale))])
    parts = [
        pl.concat(subjects, rechunk=True).gather(back),
        verbs.gather(np.tile(labels, REASONS)),
        _figures(amounts.ravel(), 3),
    ]
    reasons = pl.select(pl.concat_str(parts)).to_series()
    return {f"reason_{n + 1}": reasons.slice(n * len(batch), len(batch)) for n in range(REASONS)}


def _subjects(batch: Batch, group: list[int], rows: Codes) -> pl.Series:
    """Such as `age:plan (34, plus`, for these rows and this group of effects."""
    scorer = batch.scorer
    effect = scorer.version.effects[group[0]]
    features = [scorer.scope.inputs[name] for name in effect.inputs]
    if isinstance(features[0], TextInput):  # shown by the words that mattered most
        bags, amounts = batch.values[features[0].name], batch.contributions[group[0]]
        described = (
            describe_contribution(scorer, effect, {features[0].name: bags[row]}, [amounts[row]])
            for row in rows.tolist()
        )
        shown = [pl.Series([worded(one["value"]) for one in described], dtype=pl.String)]
    else:
        shown = [_shown(feature, batch.values[feature.name][rows]) for feature in features]
    values = pl.concat_str(shown, separator=", ")
    return pl.select(pl.lit(f"{':'.join(effect.inputs)} (") + values).to_series()


def _shown(feature: Input, values: np.ndarray) -> pl.Series:
    if isinstance(feature, NumberInput):
        return _figures(values, 10).fill_null(worded(None))
    codes, indices = np.unique(values, return_inverse=True)
    return pl.Series([worded(feature.show(code)) for code in codes.tolist()]).gather(indices)


def _figures(numbers: np.ndarray, digits: int) -> pl.Series:
    rounded = pl.Series(numbers, nan_to_null=True).round_sig_figs(digits)
    return rounded.cast(pl.String).str.strip_suffix(".0")
