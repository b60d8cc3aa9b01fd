"""Using a version: Try it, which shows the arithmetic of one prediction, and scoring a file.

A trial is scored as the API scores it, but is neither counted nor recorded: moving a slider is
not drift.
"""

import json
import math
from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from flask import request

from logitd.errors import Invalid
from logitd.model.effects import Scope
from logitd.model.inputs import AnyInput, NumberInput, Reading
from logitd.model.spelling import fold, read_number, spell
from logitd.model.version import Version
from logitd.options import PredictOptions
from logitd.scoring.answers import Contribution, answer_row
from logitd.scoring.profiles import TypicalRow
from logitd.scoring.scorer import Scorer
from logitd.web.calls import Reply
from logitd.web.pages.findings import notch, step
from logitd.web.pages.rendering import FOR_SCRIPTS, PAGES, curl, render_tab
from logitd.web.pages.wording import figure, for_the_form, label_of, signed
from logitd.web.routes import predictions
from logitd.web.service import service
from logitd.web.uploads import Upload

_LEADING = 3
_MOST_BARS = 6
_WORDS_SHOWN = 5


class Field(NamedTuple):
    """An input in the form, and what the version makes of the text in it."""

    key: str
    """Its name in the form, which a browser cannot be trusted to keep for any column's name."""
    feature: AnyInput
    text: str
    reading: Reading
    is_optional: bool

    @property
    def notch(self) -> float | None:
        """The step of its slider, if it has one."""
        return notch(self.feature) if self.feature.type == "number" else None

    @property
    def cell(self) -> float | str | None:
        """The value as a caller would send it, with 34 for 34.0."""
        if self.reading.state == "missing":
            return None
        if self.feature.type != "number":
            return self.text
        number: float = self.reading.value
        return int(number) if spell(number).lstrip("-").isdigit() else number

    @property
    def error(self) -> str | None:
        if not self.reading.error:
            return None
        if self.reading.state == "missing":
            return "Enter a value. Training saw no row without one."
        advice = {
            "number": "Enter a plain number, such as 1234.5.",
            "category": "Training never saw this value. Choose one that it did.",
            "date": "Enter a whole date.",
        }
        return advice.get(self.feature.type, self.reading.error)

    @property
    def warning(self) -> str | None:
        feature = self.feature
        if self.reading.warning == "out_of_range" and feature.type == "number":
            seen = f"{figure(feature.min, 6)} to {figure(feature.max, 6)}"
            return f"Training saw {seen}, so this chance is a stretch."
        if self.reading.warning != "imputed":
            return None
        if self.reading.state == "unknown":
            return "Training never saw this value, so it counts as average."
        scored = "as missing values were in training" if feature.missing_rate else "as missing"
        return f"No value, so it is scored {scored}."


def _read_fields(scorer: Scorer, sent: Mapping[str, str]) -> list[Field]:
    """The most important input first. Each holds what was sent, or else the typical row's."""
    version, rules = scorer.version, scorer.rules(None)
    importances = dict.fromkeys(scorer.names, 0.0)
    for effect in version.effects:
        for name in effect.inputs:
            importances[name] += effect.importance or 0
    ranked = sorted(version.features, key=lambda feature: -importances[feature.name])
    typical, fields = TypicalRow(version), []
    for rank, feature in enumerate(ranked):
        key, value = f"input-{rank}", typical.cells[feature.name]
        acts_alone = len(typical.effects_of[feature.name]) == 1
        if feature.type == "number" and rank < _LEADING and acts_alone:
            near = _a_step_away(feature, (-1) ** rank)
            value = value if near is None or near in scorer.missing else near
        if feature.type == "text" and (words := scorer.scope.main_effects.get(feature.name)):
            strongest = words.points[:2] + words.points[2:][-1:]  # for either outcome
            value = " ".join(spell(point["at"][0]) for point in strongest)
        text = sent.get(key, spell(value))
        is_optional = feature.accepts_null(rules)
        fields.append(Field(key, feature, text, feature.read(text, rules), is_optional))
    return fields


def _a_step_away(feature: NumberInput, direction: int) -> float | None:
    """A stop of the slider a step from the average, if training saw such values.

    At its average an input has no bar to show. So the leading ones start here, if they act alone:
    then no sentence of the report depends on their value.
    """
    size = notch(feature)
    if size is None or feature.flag:
        return None
    wanted = feature.mean + direction * step(feature)
    near = float(f"{wanted - math.remainder(wanted, size):.15g}")
    return near if (feature.min or 0) <= near <= (feature.max or 0) else None


class Addend(NamedTuple):
    name: str
    value: float | str | None
    working: str
    log_odds: float


@PAGES.route("GET POST", "/ui/models/<name>[/versions/<ref>]/try")
def trial(name: str, ref: str | None) -> Reply:
    scorer = service().store.scorer(name, ref)
    fields = _read_fields(scorer, request.form)
    threshold_text = request.form.get("threshold", spell(scorer.version.threshold))
    threshold = read_number(threshold_text)
    if threshold and "%" in fold(threshold_text):
        threshold = round(threshold / 100, 15)
    errors, result = {field.key: field.error for field in fields if field.error}, {}
    if threshold is None or not 0 <= threshold <= 1:
        errors["threshold"] = "Enter a number from 0 to 1, or from 0% to 100%."
    elif not errors:
        try:
            result = _predict(scorer, fields, threshold)
        except Invalid as problem:
            keys = {field.feature.name: field.key for field in fields}
            errors = {keys[fault["column"] or ""]: fault["message"] for fault in problem.errors}
    return render_tab(
        "trial",
        name,
        422 if errors else 200,
        version=scorer.version,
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
        "score": answer.get("score"),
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
    ranks = {field.feature.name: rank for rank, field in enumerate(fields)}
    ordered = sorted(
        contributions, key=lambda part: (len(part["inputs"]), [ranks[x] for x in part["inputs"]])
    )
    return [
        Addend(
            " with ".join(part["inputs"]),
            _shown(part, scorer.scope.inputs[part["inputs"][0]]),
            _working(part, scorer.scope),
            part["log_odds"],
        )
        for part in ordered
    ]


def _shown(contribution: Contribution, feature: AnyInput) -> float | str | None:
    """A text's words stand in the working instead."""
    value = contribution["value"]
    if "words" in contribution:
        return None
    return value if isinstance(value, float) else label_of(value or "not known", feature)


def _working(contribution: Contribution, scope: Scope) -> str:
    """Where a contribution comes from."""
    value = contribution["value"]
    if len(contribution["inputs"]) == 2:
        return "what the two add together"
    if words := contribution.get("words"):
        return ", ".join(f"{x['word']} {signed(x['log_odds'])}" for x in words[:_WORDS_SHOWN])
    (name,) = contribution["inputs"]
    feature, kind = scope.inputs[name], scope.main_effects[name].kind
    if not (isinstance(value, float) and feature.type == "number") or kind == "steps":
        return "what this value adds"
    if kind in ("curve", "log"):
        return "read from its curve"
    if value == (mean := feature.mean):
        return "at the average"
    side = "below" if value < mean else "above"
    distance = f"{figure(abs(value - mean))} {side} average" if mean else figure(value)
    return f"{distance} × {figure(contribution['log_odds'] / (value - mean))}"


def _largest(addends: list[Addend]) -> list[Addend]:
    """The leading inputs, those that count most in this prediction, and the others as one."""
    if len(addends) <= _MOST_BARS + 1:
        return addends
    ranked = addends[:_LEADING] + sorted(
        addends[_LEADING:], key=lambda x: -abs(round(x.log_odds, 1))
    )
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
    return curl(path, "-d", _printable_json(body))


def _printable_json(document: object) -> str:
    """With escapes for the characters that a terminal would act on or hide."""
    text = json.dumps(document, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(document)


# Scoring a file


@PAGES.route("GET", "/ui/models/<name>[/versions/<ref>]/score")
def file_form(name: str, version: Version) -> Reply:
    return render_tab("scoring", name, version=version)


@FOR_SCRIPTS.route("POST", "/ui/models/<name>/versions/<ref>/score")
def predict(name: str, ref: str, upload: Upload, options: PredictOptions) -> Reply:
    """The API's answer, with its errors and notes in the page's words."""
    reply = predictions.predict(name, ref, upload, options)
    notes = json.loads(dict(reply.headers).get(b"x-notes", b"[]"))
    messages = json.dumps([for_the_form(note["message"]) for note in notes])
    reply.headers = [*reply.headers, (b"x-messages", messages.encode())]
    return reply
