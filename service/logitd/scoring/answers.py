"""The JSON answers for one row and for many, with their explanations and the columns to keep.

An explanation says what each input, and each pair of inputs, adds to a row's log-odds.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice, repeat
from typing import Any, Literal, NotRequired

import msgspec
import numpy as np
from msgspec import UNSET, Raw
from typing_extensions import TypedDict

from logitd.errors import Fault, Invalid
from logitd.model.effects import Effect
from logitd.model.spelling import find_columns, kept_name, spell
from logitd.model.version import Note, Version
from logitd.options import PredictOptions, Value
from logitd.scoring.batch import Batch, Predictions, intervals, is_positive, threshold_of
from logitd.scoring.columns import Remark
from logitd.scoring.scorer import Row, Score, Scorer, sigmoid

_WORDS_NAMED = 3
ERRORS_IN_FULL = 20
"""After so many failed rows of an answer, an error says what is wrong and gives no advice."""
_FAULTS_IN_BRIEF = 3
_FIRST_SENTENCE = re.compile(r"""(?:'[^']*'|"[^"]*"|[^.]|\.(?! ))*+\.?""")
_encoder = msgspec.json.Encoder()
encode = _encoder.encode


class WordContribution(TypedDict):
    word: str
    """A word of the text."""
    log_odds: float
    """What it adds."""


class Contribution(TypedDict):
    feature: str
    """An input's name, or two with a colon between them."""
    inputs: list[str]
    """The same as a list."""
    value: float | str | None
    """What was read. Of a text, the words that mattered most."""
    log_odds: float
    """What it adds, against an average row."""
    points: NotRequired[float]
    """The same on the version's scale, if it has one. A scorecard's are whole."""
    words: NotRequired[list[WordContribution]]
    """Of a text, the ten words that add or take away most."""


class Explanation(TypedDict):
    baseline: float
    """The log-odds of an average row."""
    baseline_points: NotRequired[float]
    """The same on the version's scale. With the contributions' points, they round to the score."""
    contributions: list[Contribution]
    """The largest first. With the baseline, they add up to the row's log-odds."""
    sentence: str
    """The same in plain words."""


def explain(
    scorer: Scorer, values: Sequence[Any], contributions: Sequence[float], probability: float
) -> Explanation:
    """`values` are those of the inputs, and `contributions` those of the effects."""
    model, by_name = scorer.version, dict(zip(scorer.names, values, strict=True))
    listed = [
        describe_contribution(
            scorer, model.effects[group[0]], by_name, [contributions[at] for at in group]
        )
        for group in scorer.effects_by_inputs
    ]
    listed.sort(key=lambda one: -abs(one["log_odds"]))
    sentence = (
        f"The chance that {model.target} is {spell(model.positive)} is {percent(probability)}, "
        f"against {percent(sigmoid(model.baseline))} for an average row"
    )
    raising = [_named(one) for one in listed if one["log_odds"] > 0][:2]
    lowering = [_named(one) for one in listed if one["log_odds"] < 0][:2]
    causes = [
        f"{' and '.join(names)} {verb}{'s' if len(names) == 1 else ''} it most"
        for names, verb in ((raising, "raise"), (lowering, "lower"))
        if names
    ]
    if probability < sigmoid(model.baseline):
        causes.reverse()
    sentence += f": {', while '.join(causes)}." if causes else "."
    whole: Explanation = {"baseline": model.baseline, "contributions": listed, "sentence": sentence}
    if scorer.scale:
        whole["baseline_points"] = scorer.scale.baseline_points
    return whole


def explain_row(batch: Batch, row: int) -> Explanation:
    values = [column.values[row] for column in batch.columns]
    contributions = [float(contribution[row]) for contribution in batch.contributions]
    return explain(batch.scorer, values, contributions, float(batch.probabilities[row]))


def describe_contribution(
    scorer: Scorer, effect: Effect, values: dict[str, Any], amounts: Sequence[float]
) -> Contribution:
    """`amounts` are the log-odds of this effect, and of any other of the same inputs."""
    log_odds = sum(amounts)
    shown = [scorer.scope.inputs[name].show(values[name]) for name in effect.inputs]
    contribution: Contribution = {
        "feature": ":".join(effect.inputs),
        "inputs": effect.inputs,
        "value": shown[0] if len(shown) == 1 else ", ".join(map(worded, shown)),
        "log_odds": log_odds,
    }
    if scorer.scale:
        contribution["points"] = sum(map(scorer.scale.points, amounts))
    if words := effect.breakdown(scorer.scope, values[effect.inputs[0]]):
        agreeing = [word for word, amount in words.items() if amount * log_odds > 0]
        contribution["value"] = ", ".join(agreeing[:_WORDS_NAMED])
        contribution["words"] = [
            {"word": word, "log_odds": amount} for word, amount in words.items()
        ]
    return contribution


def _named(contribution: Contribution) -> str:
    return f"{contribution['feature']} ({worded(contribution['value'])})"


def worded(value: float | str | None) -> str:
    return f"{value:.10g}" if isinstance(value, float) else value or "not known"


def percent(probability: float) -> str:
    if probability >= 0.995:
        return "over 99%"
    return "under 0.1%" if probability < 0.001 else f"{probability * 100:.2g}%"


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
    score: NotRequired[int]
    """For a version with `points`: the whole score, which is higher for a lower probability."""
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
    if scorer.scale:
        answer["score"] = scorer.scale.score(score.log_odds, score.contributions)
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
    scorer: Scorer, options: PredictOptions, present: Iterable[str], is_recorded: bool
) -> tuple[str | None, dict[str, str]]:
    """Of the columns that are present: that of the ids, and those to keep by their new names.

    A kept column named `id` holds the ids, so that turning recording on changes no answer's `id`.
    """
    if not (options.keep or options.id_column):
        return None, {}
    present = list(present)
    kept = find_columns(options.keep, present, "The column to keep")
    names = {kept_name(column, ["score"] if scorer.scale else []): column for column in kept}
    if options.id_column:
        ids: str | None = find_columns([options.id_column], present, "The column of ids")[0]
    elif is_recorded and "id" in names and options.id is None:
        ids = "id"
    else:
        ids = None
    if (ids or options.id is not None) and names.get("id", ids) != ids:
        names["input_id"] = names.pop("id")
    return ids, names


def keys_of(rows: Iterable[Any]) -> Iterator[str]:
    """Each key that any of some JSON rows has. The rows are walked only if a key is asked for."""
    yield from dict.fromkeys(chain.from_iterable(row for row in rows if isinstance(row, dict)))


class _RowAnswer(msgspec.Struct, gc=False):
    """A `Prediction` or an error. It is made and written in half the time that a dict takes."""

    id: Any = UNSET
    probability: Any = UNSET
    probability_low: Any = UNSET
    probability_high: Any = UNSET
    score: Any = UNSET
    label: Any = UNSET
    outcome: Any = UNSET
    warnings: Any = UNSET
    explanation: Any = UNSET
    error: Any = UNSET


def encode_rows(
    predictions: Predictions, kept: Mapping[str, Sequence[Any]], explain: bool, failed_before: int
) -> bytes:
    """A JSON list of the rows' answers. `failed_before` counts an answer's earlier failures."""
    batch, labels, unset = predictions.batch, predictions.labels.tolist(), repeat(UNSET)
    ends = [end.tolist() for end in predictions.interval] if predictions.interval else [unset] * 2
    outcomes = np.array(batch.scorer.version.outcomes, object).take(predictions.labels).tolist()
    scores = unset if predictions.scores is None else predictions.scores.tolist()
    probabilities = batch.probabilities.tolist()
    rows = list(map(_RowAnswer, unset, probabilities, *ends, scores, labels, outcomes))
    for row, warnings in _remarks(batch, "warning", _warning).items():
        rows[row].warnings = warnings
    for row in np.flatnonzero(~batch.failed).tolist() if explain else ():
        rows[row].explanation = explain_row(batch, row)
    if batch.succeeded < batch.sent:
        rows = _with_errors(rows, batch, ERRORS_IN_FULL - failed_before)
    if predictions.ids:
        kept = {name: cells for name, cells in kept.items() if name != "id"}
        for answer, id in zip(rows, predictions.ids.listed(batch.sent), strict=True):
            answer.id = id
    return _with_kept(rows, kept) if kept and rows else encode(rows)


def _with_kept(rows: list[_RowAnswer], kept: Mapping[str, Sequence[Any]]) -> bytes:
    """A struct has only fixed fields, so the kept cells are written in front of each one's JSON."""
    fields = b"".join(encode(name).replace(b"%", b"%%") + b":%b," for name in kept)
    columns = [_encoder.encode_lines(cells).splitlines() for cells in kept.values()]
    rests = _encoder.encode_lines(rows)[1:-1].split(b"\n{")
    template = b"{" + fields + b"%b"
    return b"[%b]" % b",".join([template % cells for cells in zip(*columns, rests, strict=True)])


def _remarks(batch: Batch, remark: Remark, word: Callable[[str, str], Any]) -> dict[int, list[Any]]:
    """The warnings, or the errors, of each row that has any. Each distinct one is worded once."""
    by_row = defaultdict(list)
    for name, texts, codes, rows in batch.remarks(remark):
        worded = [text and word(name, text) for text in texts]
        for row, code in zip(np.flatnonzero(rows).tolist(), codes[rows].tolist(), strict=True):
            by_row[row].append(worded[code])
    return by_row


def _warning(feature: str, code: str) -> Raw:
    return Raw(encode({"feature": feature, "code": code}))


def _with_errors(scored: list[_RowAnswer], batch: Batch, in_full: int) -> list[_RowAnswer]:
    """An answer for each row that was sent. Only the first `in_full` errors give advice."""
    brief_error = cache(_brief_error)
    faults = _remarks(batch, "error", lambda name, message: (name, briefly(message)))
    for count, row in enumerate(sorted(faults)):
        if count < in_full:
            error = _error(batch.problem(row))
        else:
            error = brief_error("invalid_feature", *faults[row][:_FAULTS_IN_BRIEF])
        scored[row] = _RowAnswer(error=error)

    rows: list[_RowAnswer] = []
    remaining = iter(scored)
    for count, (index, problem) in enumerate(batch.malformed.items(), len(faults)):
        if count < in_full:
            error = _error(problem)
        else:
            first = problem.errors[0]
            error = brief_error(problem.code, (first["column"], briefly(first["message"])))
        rows += [*islice(remaining, index - len(rows)), _RowAnswer(error=error)]
    return [*rows, *remaining]


def _error(problem: Invalid) -> Raw:
    return Raw(encode({"code": problem.code, "detail": problem.detail, "errors": problem.errors}))


def _brief_error(code: str, *faults: tuple[str | None, str]) -> Raw:
    errors: list[Fault] = [{"column": column, "message": message} for column, message in faults]
    return _error(Invalid(code, " ".join(message for _, message in faults), errors))
