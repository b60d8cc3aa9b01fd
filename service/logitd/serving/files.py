"""Predicting a table, in a runner: parts are scored side by side, and answered in order."""

from collections.abc import Iterator
from functools import partial
from typing import IO

import numpy as np
import polars as pl

from logitd.arrays import Codes
from logitd.cores import in_parallel
from logitd.model.inputs import Input, NumberInput, TextInput
from logitd.model.spelling import spell
from logitd.options import PredictOptions
from logitd.phrases import REASONS, reason_verbs
from logitd.scoring import answers
from logitd.scoring.answers import briefly, encode, worded, worded_warning
from logitd.scoring.batch import Batch, Predictions
from logitd.scoring.columns import Remark
from logitd.serving.predictor import Predictor
from logitd.tables import writing
from logitd.tables.cells import as_text, null_texts, read_ids
from logitd.tables.predictions import TableScorer
from logitd.tables.table import Table, explaining

_LONGEST_BRIEF_ERROR = 500


class TablePredictions:
    """A table's predictions, which are made as they are read or written, and so only once."""

    def __init__(
        self, predictor: Predictor, table: Table, options: PredictOptions, all_or_none: bool = False
    ) -> None:
        if options.keep == ["*"] and "*" not in table.names:
            options = options.model_copy(update={"keep": table.names})
        self._predictor, self._table, self._options = predictor, table, options
        self._all_or_none = all_or_none
        self.rows = self.failed = 0
        """Of the parts before the one that is at hand."""

    def __iter__(self) -> Iterator[tuple[Predictions, pl.Series | None, dict[str, pl.Series]]]:
        """Each part's predictions, the caller's ids, and the columns to keep by their new names."""
        predictor, table, options = self._predictor, self._table, self._options
        with explaining(table.notes):
            predictor.check(options)
            scorer = predictor.scorer
            id_column, kept = answers.extra_columns(
                scorer, options, table.names, predictor.is_recorded
            )
            extras = [*kept.values(), id_column] if id_column else [*kept.values()]
            table_scorer = TableScorer(scorer, table, options.on_unknown, extras)
            for scored in in_parallel(table_scorer, table.parts):
                batch = scored.batch
                cells = dict(zip(table_scorer.extras, scored.extras, strict=True))
                ids = read_ids(cells[id_column]) if id_column else None
                predictions = predictor.predict_batch(
                    batch,
                    options,
                    None if ids is None else ids.to_list(),
                    is_file=True,
                    all_or_none=self._all_or_none,
                    first_row=self.rows,
                )
                yield predictions, ids, {name: cells[column] for name, column in kept.items()}
                self.rows += len(batch)
                self.failed += len(batch) - batch.succeeded

    def write_csv(self, file: IO[bytes]) -> int:
        """Gives the number of rows that were scored with a warning."""
        warned = 0
        for index, (predictions, given_ids, kept) in enumerate(self):
            columns = {name: as_text(series) for name, series in kept.items()}
            columns |= _score_columns(predictions, self._options.explain, self.failed)
            ids = _id_column(predictions, given_ids)
            # Ids that the caller did not ask for come last, so that recording moves no column.
            columns = ids | columns | ids if self._options.id_column else columns | ids
            writing.write_csv(columns, file, with_header=not index)
            warned += _without_blanks(columns["warnings"]).count()
        return warned

    def write_json(self, file: IO[bytes]) -> None:
        options, notes = self._options, self._table.notes
        file.write(
            encode(answers.heading(self._predictor.version, options))[:-1] + b',"predictions":['
        )
        for predictions, _, kept in self:
            if len(predictions.batch):
                cells = {name: _as_json(series) for name, series in kept.items()}
                file.write(b"," if self.rows else b"")
                file.write(
                    answers.encode_rows(predictions, cells, options.explain, self.failed)[1:-1]
                )
        ending = {"failed": self.failed} | ({"notes": list(map(dict, notes))} if notes else {})
        file.write(b"]," + encode(ending)[1:])

    def as_frame(self) -> pl.DataFrame:
        """The columns that the client makes of the JSON answer, but for those that are kept."""
        frames, outcomes = [], pl.Series(self._predictor.version.outcomes, strict=False)
        for predictions, given_ids, _ in self:
            batch, columns = predictions.batch, _id_column(predictions, given_ids)
            columns |= _score_columns(predictions, self._options.explain, self.failed)
            columns["label"] = columns["label"].cast(pl.Int64)
            columns |= {name: _without_blanks(columns[name]) for name in ("warnings", "error")}
            columns["outcome"] = outcomes.gather(columns["label"])
            if self._options.explain:
                sentences = [
                    None if failed else answers.explain_row(batch, row)["sentence"]
                    for row, failed in enumerate(batch.failed.tolist())
                ]
                columns["explanation"] = pl.Series(sentences, dtype=pl.String)
            frames.append(pl.DataFrame(columns))
        return pl.concat(frames)


def _without_blanks(texts: pl.Series) -> pl.Series:
    return texts if texts.null_count() == len(texts) else texts.replace("", None)


def _as_json(series: pl.Series) -> list[object]:
    return (series if series.dtype.is_numeric() else as_text(series)).to_list()


def _id_column(predictions: Predictions, given: pl.Series | None) -> dict[str, pl.Series]:
    """Empty if the rows have no ids."""
    if not predictions.ids:
        return {}
    if given is not None and not given.has_nulls():
        return {"id": given}
    indices = pl.int_range(len(predictions.batch)).cast(pl.String)
    made = pl.select(predictions.ids.prefix + indices).to_series()
    return {"id": made if given is None else given.fill_null(made)}


def _score_columns(
    predictions: Predictions, explain: bool, failed_before: int
) -> dict[str, pl.Series]:
    """`failed_before` counts the earlier rows of the file that failed."""
    batch, labels = predictions.batch, predictions.labels
    version = batch.scorer.version
    columns = {"probability": pl.Series(batch.probabilities)}
    if predictions.interval:
        low, high = map(pl.Series, predictions.interval)
        columns |= {"probability_low": low, "probability_high": high}
    if predictions.scores is not None:
        columns["score"] = pl.Series(predictions.scores)
    columns |= {
        "label": pl.Series(labels),
        "outcome": pl.Series(list(map(spell, version.outcomes))).gather(labels),
        "warnings": _remarks(batch, "warning"),
    }
    reasons = _reasons(batch, labels) if explain else {}
    errors = _remarks(batch, "error")
    if len(failed := np.flatnonzero(batch.failed)):
        for series in (*columns.values(), *reasons.values()):
            series.scatter(failed, None)
        errors = errors.str.slice(0, _LONGEST_BRIEF_ERROR)
        if in_full := failed[: max(answers.ERRORS_IN_FULL - failed_before, 0)].tolist():
            errors.scatter(in_full, [batch.problem(row).detail for row in in_full])
    return columns | {"error": errors} | reasons


def _remarks(batch: Batch, remark: Remark) -> pl.Series:
    """Each row's warnings, or its errors in brief, in one cell."""
    remarks = []
    for name, texts, codes, _ in batch.remarks(remark):
        word = briefly if remark == "error" else partial(worded_warning, name)
        remarks.append(pl.Series([x and word(x) for x in texts], dtype=pl.String).gather(codes))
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
            own = [batch.contributions[index] for index in group]
            push = sum(own)
            if scale:  # equal whole points go by their log-odds, as in an explanation
                push = -sum(map(scale.points, own)) * (1 + 1e-9 * np.tanh(np.abs(push)))
            pushes[:, column] = push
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
            answers.describe_contribution(
                scorer, effect, {features[0].name: bags[row]}, [amounts[row]]
            )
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
