"""Try it: a form of a version's inputs, and the arithmetic of its prediction.

A trial is scored as the API scores it, but is not counted: moving a slider is not drift.
"""

import math
from itertools import accumulate
from typing import Any, NamedTuple

from flask import Blueprint, request

from logitd.errors import Invalid
from logitd.model.inputs import AnyInput
from logitd.model.spelling import spell
from logitd.options import PredictOptions, parse
from logitd.scoring.answers import answer_row
from logitd.scoring.explanation import Explanation
from logitd.scoring.schema import example_row
from logitd.scoring.scorer import Row, Scorer
from logitd.web.calls import Reply, status_of
from logitd.web.context import service
from logitd.web.pages.commands import curl, printable_json
from logitd.web.pages.effects import effects, holds_whole_numbers, round_below, step
from logitd.web.pages.rendering import page, render
from logitd.web.pages.slopes import CategoryReader, NumberReader, readers
from logitd.web.pages.wording import figure

blueprint = Blueprint("trial", __name__)
_MOST_BARS = 6
_LEADING = 3


class Field(NamedTuple):
    key: str
    """Its name in the form, which a browser cannot be trusted to keep for any column's name."""
    reader: NumberReader | CategoryReader
    text: str
    notch: float | None
    """The step of its slider, if it has one."""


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
    fields = _fields(scorer)
    threshold = request.form.get("threshold") or spell(scorer.version.threshold)
    try:
        options = parse(PredictOptions, {"threshold": threshold, "explain": True})
        status, result = 200, _predict(scorer, fields, options)
    except Invalid as problem:
        status, result = status_of(problem), {"problem": problem}
    shown = {"version": scorer.version, "refs": service().store.refs(name), "fields": fields}
    return render("trial", status, threshold=threshold, **shown, **result)


def _fields(scorer: Scorer) -> list[Field]:
    """The strongest input first. Each holds what was sent, or else a typical value."""
    example = example_row(scorer.version)
    by_name = {reader.name: reader for reader in readers(scorer)}
    fields = []
    for place, effect in enumerate(effects(scorer)):
        key, reader, value = f"input-{place}", by_name[effect.name], example[effect.name]
        notch = _notch(reader.feature)
        if notch and isinstance(reader, NumberReader) and not reader.feature.flag:
            # At its average an input has no bar to show, so the first few start a step away.
            steps = (-1) ** place if place < _LEADING else 0
            value = _on_a_notch(reader, reader.mean + steps * step(reader.feature), notch, value)
        fields.append(Field(key, reader, request.form.get(key, spell(value)), notch))
    return fields


def _on_a_notch(
    reader: NumberReader, wanted: float, notch: float, otherwise: float | str
) -> float | str:
    """The slider's nearest stop, if that is a value like those that training saw."""
    low, high = reader.feature.min or 0, reader.feature.max or 0
    near = float(f"{wanted - math.remainder(wanted, notch):.15g}")
    return near if low <= near <= high and near not in reader.missing else otherwise


def _notch(feature: AnyInput) -> float | None:
    if feature.type != "number" or feature.min is None or feature.max is None:
        return None
    notch = round_below(abs(feature.max / 100 - feature.min / 100) or 1)
    return max(notch, 1) if holds_whole_numbers(feature) else notch


def _predict(scorer: Scorer, fields: list[Field], options: PredictOptions) -> dict[str, Any]:
    answer = answer_row(scorer, {field.reader.name: field.text for field in fields}, options)
    explanation: Explanation = answer["explanation"]
    values = {share["feature"]: share["value"] for share in explanation["contributions"]}
    addends = _addends(fields, explanation)
    bars = _largest(addends)
    return {
        "answer": answer,
        "addends": addends,
        "bars": bars,
        "sums": list(accumulate((bar.log_odds for bar in bars), initial=explanation["baseline"])),
        "command": _command(scorer, values, options),
    }


def _addends(fields: list[Field], explanation: Explanation) -> list[Addend]:
    """In the form's order, so that the bars keep their places while a value moves."""
    shares = {share["feature"]: share for share in explanation["contributions"]}
    addends = []
    for reader in (field.reader for field in fields):
        value, log_odds = shares[reader.name]["value"], shares[reader.name]["log_odds"]
        shown = "missing" if value is None else value
        addends.append(Addend(reader.name, shown, _working(reader, value), log_odds))
    return addends


def _working(reader: NumberReader | CategoryReader, value: float | str | None) -> str:
    if not (isinstance(reader, NumberReader) and isinstance(value, float)):
        return "the weight of this value"
    gap, side = abs(value - reader.mean), "below" if value < reader.mean else "above"
    amount = f"{figure(gap)} {side} average" if reader.mean else figure(value)
    return f"{amount} × weight {figure(reader.weight)}"


def _largest(addends: list[Addend]) -> list[Addend]:
    """The leading inputs, those that count most in this prediction, and the others as one."""
    if len(addends) <= _MOST_BARS + 1:
        return addends
    ranked = addends[:_LEADING] + sorted(
        addends[_LEADING:], key=lambda x: -abs(round(x.log_odds, 1))
    )
    kept, others = ranked[:_MOST_BARS], ranked[_MOST_BARS:]
    total = sum(addend.log_odds for addend in others)
    rest = Addend(f"{len(others):,} other inputs", None, "added together", total)
    return [*sorted(kept, key=addends.index), rest]


def _command(scorer: Scorer, values: Row, options: PredictOptions) -> str:
    version = scorer.version
    body: dict[str, Any] = {"features": {name: _plain(values[name]) for name in scorer.names}}
    if options.threshold != version.threshold:
        body["threshold"] = options.threshold
    path = f"/models/{version.model}/versions/{version.version}/predict"
    return curl(path, "-d", printable_json(body))


def _plain(value: object) -> object:
    """34 for 34.0."""
    return int(value) if isinstance(value, float) and spell(value).lstrip("-").isdigit() else value
