"""Predictions as the columns of a scored file."""

import numpy as np
import polars as pl

from logitd.model.arrays import Codes
from logitd.model.inputs import Input, NumberInput, TextInput
from logitd.model.spelling import spell
from logitd.scoring.answers import ERRORS_IN_FULL, briefly, worded_warning
from logitd.scoring.batch import Batch
from logitd.scoring.columns import Remark
from logitd.scoring.explanation import describe_contribution, worded
from logitd.scoring.predictions import Predictions
from logitd.tables.cells import null_texts

_REASONS = 4
_LONGEST_BRIEF_ERROR = 500


def score_columns(
    predictions: Predictions, explain: bool, failed_before: int
) -> dict[str, pl.Series]:
    """`failed_before` counts the earlier rows of the file that failed."""
    batch, labels = predictions.batch, predictions.labels
    version = batch.scorer.version
    answers = {"probability": pl.Series(batch.probabilities)}
    if predictions.interval:
        low, high = map(pl.Series, predictions.interval)
        answers |= {"probability_low": low, "probability_high": high}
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
    for column in batch.columns:
        if column.codes is not None and column.having(remark) is not None:
            texts = [
                reading.error and briefly(reading.error)
                if remark == "error"
                else reading.warning and worded_warning(column.name, reading.warning)
                for reading in column.readings
            ]
            remarks.append(pl.Series(texts, dtype=pl.String).gather(column.codes))
    if not remarks:
        return null_texts(len(batch))
    joined = pl.concat_str(remarks, separator=" " if remark == "error" else "; ", ignore_nulls=True)
    return pl.select(joined).to_series()


def _reasons(batch: Batch, labels: Codes) -> dict[str, pl.Series]:
    """What pushed each row towards its label, the strongest first."""
    groups, rows = batch.scorer.effects_by_inputs, np.arange(len(batch))
    # Towards the label. The first column stays 0, and stands for no reason.
    pushes = np.zeros((len(batch), len(groups) + 1))
    with np.errstate(over="ignore", invalid="ignore"):
        for column, own in enumerate(groups, 1):
            pushes[:, column] = sum(batch.contributions[place] for place in own)
    pushes *= labels[:, None] * 2.0 - 1
    pushes[batch.failed] = 0
    chosen, amounts = np.empty((_REASONS, len(batch)), np.int16), np.empty((_REASONS, len(batch)))
    for rank in range(_REASONS):
        strongest = chosen[rank] = pushes.argmax(axis=1)
        amounts[rank] = pushes[rows, strongest]
        pushes[rows, strongest] = 0

    # The reasons of all ranks are worded together, one group of effects at a time.
    order = np.argsort(chosen.ravel(), kind="stable")
    none, *cells = np.split(order, np.cumsum(np.bincount(chosen.ravel()))[:-1])
    subjects = [null_texts(len(none))]
    for own, places in zip(groups, cells, strict=False):
        if len(places):
            subjects.append(_subjects(batch, own, places % len(batch)))
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    verbs = pl.Series([") lowers the log-odds by ", ") raises the log-odds by "])
    parts = [
        pl.concat(subjects, rechunk=True).gather(back),
        verbs.gather(np.tile(labels, _REASONS)),
        _figures(amounts.ravel(), 3),
    ]
    reasons = pl.select(pl.concat_str(parts)).to_series()
    return {f"reason_{n + 1}": reasons.slice(n * len(batch), len(batch)) for n in range(_REASONS)}


def _subjects(batch: Batch, own: list[int], rows: Codes) -> pl.Series:
    """Such as `age:plan (34, plus`, for these rows and this group of effects."""
    scorer = batch.scorer
    effect = scorer.version.effects[own[0]]
    features = [scorer.scope.inputs[name] for name in effect.inputs]
    if isinstance(features[0], TextInput):  # shown by the words that mattered most
        bags, amounts = batch.values[features[0].name], batch.contributions[own[0]]
        described = (
            describe_contribution(scorer, effect, {features[0].name: bags[row]}, amounts[row])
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
    codes, places = np.unique(values, return_inverse=True)
    return pl.Series([worded(feature.show(code)) for code in codes.tolist()]).gather(places)


def _figures(numbers: np.ndarray, digits: int) -> pl.Series:
    rounded = pl.Series(numbers, nan_to_null=True).round_sig_figs(digits)
    return rounded.cast(pl.String).str.strip_suffix(".0")
