"""Try it: a form of a version's inputs, and the arithmetic of its prediction.

A trial is scored as the API scores it, but is neither counted nor recorded: moving a slider is
not drift.
"""

from itertools import accumulate
from typing import Any, NamedTuple

from flask import Blueprint, request

from logitd.errors import Invalid
from logitd.model.inputs import AnyInput
from logitd.model.spelling import read_number, spell
from logitd.options import PredictOptions
from logitd.registry.profiles import EffectProfile, profiles
from logitd.scoring.answers import answer_row
from logitd.scoring.explanation import Contribution
from logitd.scoring.scorer import Scorer
from logitd.web.calls import Reply
from logitd.web.pages.commands import curl, printable_json
from logitd.web.pages.fields import LEADING, Field, read_fields
from logitd.web.pages.rendering import page, render
from logitd.web.pages.wording import figure, label_of, signed
from logitd.web.service import service

blueprint = Blueprint("trial", __name__)
_MOST_BARS = 6
_WORDS_SHOWN = 5


class Addend(NamedTuple):
    name: str
    value: float | str | None
    working: str
    log_odds: float


@blueprint.route("/ui/models/<name>/try", methods=["GET", "POST"])
@blueprint.route("/ui/models/<name>/versions/<ref>/try", methods=["GET", "POST"])
@page
def trial(name: str, ref: str | None = None) -> Reply:
    scorer = service().store.scorer(name, ref)
    fields = read_fields(scorer, request.form)
    threshold_text = request.form.get("threshold", spell(scorer.version.threshold))
    threshold = read_number(threshold_text)
    errors, result = {field.key: field.error for field in fields if field.error}, {}
    if threshold is None or not 0 <= threshold <= 1:
        errors["threshold"] = "Enter a number from 0 to 1."
    elif not errors:
        try:
            result = _predict(scorer, fields, threshold)
        except Invalid as problem:
            keys = {field.feature.name: field.key for field in fields}
            errors = {keys[fault["column"] or ""]: fault["message"] for fault in problem.errors}
    return render(
        "trial",
        422 if errors else 200,
        version=scorer.version,
        refs=service().store.refs(name),
        fields=fields,
        threshold_text=threshold_text,
        errors=errors,
        **result,
    )


def _predict(scorer: Scorer, fields: list[Field], threshold: float) -> dict[str, Any]:
    options = PredictOptions(explain=True, interval=scorer.version.covariance is not None)
    answer = answer_row(scorer, {field.feature.name: field.text for field in fields}, options)
    explanation = answer["explanation"]
    addends = _addends(scorer, fields, explanation["contributions"])
    bars = _largest(addends)
    return {
        "probability": answer["probability"],
        "interval": options.interval and (answer["probability_low"], answer["probability_high"]),
        "threshold": threshold,
        "addends": addends,
        "bars": bars,
        "sums": list(accumulate((bar.log_odds for bar in bars), initial=explanation["baseline"])),
        "command": _command(scorer, fields, threshold),
    }


def _addends(
    scorer: Scorer, fields: list[Field], contributions: list[Contribution]
) -> list[Addend]:
    """In the form's order and then the pairs, so that the bars stay put while a value moves."""
    places = {field.feature.name: place for place, field in enumerate(fields)}
    along = {own.inputs[0].name: own for own in profiles(scorer.version) if own.shape == "number"}
    ordered = sorted(
        contributions, key=lambda own: (len(own["inputs"]), [places[x] for x in own["inputs"]])
    )
    return [
        Addend(
            " with ".join(own["inputs"]),
            _shown(own, scorer.scope.inputs[own["inputs"][0]]),
            _working(own, along.get(own["inputs"][0])),
            own["log_odds"],
        )
        for own in ordered
    ]


def _shown(contribution: Contribution, feature: AnyInput) -> float | str | None:
    """A text's words stand in the working instead."""
    value = contribution["value"]
    if "words" in contribution:
        return None
    return value if isinstance(value, float) else label_of(value or "not known", feature)


def _working(contribution: Contribution, profile: EffectProfile | None) -> str:
    """Where a contribution comes from. `profile` is of the effect along its input, if a number."""
    value = contribution["value"]
    if len(contribution["inputs"]) == 2:
        return "what the two add together"
    if words := contribution.get("words"):
        return ", ".join(f"{x['word']} {signed(x['log_odds'])}" for x in words[:_WORDS_SHOWN])
    if not (profile and isinstance(value, float) and profile.inputs[0].type == "number"):
        return "what this value adds"
    mean = profile.inputs[0].mean
    if profile.slope is None or value == mean:
        return "read from its curve" if profile.slope is None else "at the average"
    side = "below" if value < mean else "above"
    distance = f"{figure(abs(value - mean))} {side} average" if mean else figure(value)
    return f"{distance} × {figure(contribution['log_odds'] / (value - mean))}"


def _largest(addends: list[Addend]) -> list[Addend]:
    """The leading inputs, those that count most in this prediction, and the others as one."""
    if len(addends) <= _MOST_BARS + 1:
        return addends
    ranked = addends[:LEADING] + sorted(addends[LEADING:], key=lambda x: -abs(round(x.log_odds, 1)))
    kept, others = ranked[:_MOST_BARS], ranked[_MOST_BARS:]
    total = sum(addend.log_odds for addend in others)
    rest = Addend(f"{len(others):,} others", None, "added together", total)
    return [*sorted(kept, key=addends.index), rest]


def _command(scorer: Scorer, fields: list[Field], threshold: float) -> str:
    version, cells = scorer.version, {field.feature.name: field.cell for field in fields}
    body: dict[str, Any] = {"features": {name: cells[name] for name in scorer.names}}
    if threshold != version.threshold:
        body["threshold"] = threshold
    path = f"/models/{version.model}/versions/{version.version}/predict"
    return curl(path, "-d", printable_json(body))
