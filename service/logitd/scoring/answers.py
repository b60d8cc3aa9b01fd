"""The JSON answer for one row, and the parts that the answers for many share with it."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Literal, NotRequired

import numpy as np
from typing_extensions import TypedDict

from logitd.model.names import find_columns, kept_name
from logitd.model.version import Note, Version
from logitd.options import PredictOptions, Value
from logitd.scoring.explanation import Explanation, explain
from logitd.scoring.intervals import intervals
from logitd.scoring.predictions import is_positive, threshold_of
from logitd.scoring.scorer import Row, Score, Scorer

ERRORS_IN_FULL = 20
"""After so many failed rows of an answer, an error says what is wrong and gives no advice."""
_FIRST_SENTENCE = re.compile(r"""(?:'[^']*'|"[^"]*"|[^.]|\.(?! ))*+\.?""")


class RowWarning(TypedDict):
    feature: str
    """The input's name."""
    code: Literal["imputed", "out_of_range"]
    """Its value was filled in, or lies far outside the training range."""


class Prediction(TypedDict):
    id: NotRequired[Value]
    """The caller's own id, or while the model is recorded a new one."""
    probability: float
    """The chance of the positive outcome."""
    probability_low: NotRequired[float]
    """With `interval`, the lower end of the probability's 95% interval."""
    probability_high: NotRequired[float]
    """With `interval`, the upper end."""
    label: int
    """1 from the threshold up, else 0."""
    outcome: Value
    """The target's own value for that label."""
    warnings: NotRequired[list[RowWarning]]
    """What was unusual in the row."""
    explanation: NotRequired[Explanation]
    """With `explain`, what each input added."""


class Heading(TypedDict):
    model: str
    """The model's name."""
    version: int
    """The version that answered."""
    positive: Value
    """The outcome that the probability is of."""
    threshold: float
    """The probability from which the label is 1."""
    notes: NotRequired[list[Note]]
    """What the reader of a file had to assume."""


def heading(version: Version, options: PredictOptions) -> Heading:
    return {
        "model": version.model,
        "version": version.version,
        "positive": version.positive,
        "threshold": threshold_of(version, options),
    }


def answer_row(scorer: Scorer, row: Row, options: PredictOptions) -> dict[str, Any]:
    """For a row that is only being tried out, and so is not counted or recorded."""
    return describe(scorer, scorer.score(row, options.on_unknown), options)


def describe(scorer: Scorer, score: Score, options: PredictOptions) -> dict[str, Any]:
    version, probability = scorer.version, score.probability
    threshold = threshold_of(version, options)
    positive = version.positive
    label = is_positive(probability, threshold)
    answer: dict[str, Any] = {
        "model": version.model,
        "version": version.version,
        "probability": probability,
        "label": 1 if label else 0,
        "outcome": positive if label else version.negative,
        "positive": positive,
        "threshold": threshold,
    }
    if options.interval:
        columns = {f.name: f.column([x]) for f, x in zip(scorer.inputs, score.values, strict=True)}
        low, high = intervals(scorer, columns, np.array([score.log_odds]))
        answer |= {"probability_low": low.item(), "probability_high": high.item()}
    if score.readings and (warnings := _warnings(scorer, score)):
        answer["warnings"] = warnings
    if options.explain:
        answer["explanation"] = explain(scorer, score.values, score.contributions, probability)
    return answer


def _warnings(scorer: Scorer, score: Score) -> list[RowWarning]:
    readings = zip(scorer.names, score.readings, strict=True)
    return [{"feature": name, "code": each.warning} for name, each in readings if each.warning]


def worded_warning(feature: str, code: str) -> str:
    """As it stands in a scored file, and in an answer of the Open Inference Protocol."""
    return f"{feature}: {code}"


def briefly(message: str) -> str:
    """A message's first sentence, which names the fault. The rest is advice."""
    found = _FIRST_SENTENCE.match(message)
    return found[0] if found else message


def extra_columns(
    options: PredictOptions, present: Iterable[str], is_recorded: bool
) -> tuple[str | None, dict[str, str]]:
    """Of the columns that are present: that of the ids, and those to keep by their new names.

    A kept column named `id` holds the ids, so that turning recording on changes no answer's `id`.
    """
    if not (options.keep or options.id_column):
        return None, {}
    present = list(present)
    kept = find_columns(options.keep, present, "The column to keep")
    names = {kept_name(column): column for column in kept}
    if options.id_column:
        ids: str | None = find_columns([options.id_column], present, "The column of ids")[0]
    elif is_recorded and "id" in names and options.id is None:
        ids = "id"
    else:
        ids = None
    if (ids or options.id is not None) and names.get("id", ids) != ids:
        names["input_id"] = names.pop("id")
    return ids, names


def extra_cells(
    rows: Sequence[Any], options: PredictOptions, is_recorded: bool
) -> tuple[list[Any] | None, dict[str, list[Any]]]:
    """The same of JSON rows, with each column's cells."""
    if not rows or not (options.keep or options.id_column):
        return None, {}
    objects = [row if isinstance(row, dict) else {} for row in rows]
    ids, kept = extra_columns(options, dict.fromkeys(chain.from_iterable(objects)), is_recorded)
    return (
        None if ids is None else [row.get(ids) for row in objects],
        {name: [row.get(key) for row in objects] for name, key in kept.items()},
    )
