"""What the pages call figures, inputs and options. The functions are the templates' filters.

The wording that the command line has too is in `logitd.phrases`.
"""

import math
import re
from collections.abc import Callable
from datetime import datetime
from functools import wraps
from typing import ParamSpec

from markupsafe import Markup

from logitd import phrases
from logitd.model.inputs import OTHER, AnyInput
from logitd.model.spelling import spell
from logitd.model.version import Note
from logitd.options import ALL_OTHERS, TrainOptions
from logitd.phrases import counted, interval_kind

Arguments = ParamSpec("Arguments")
_DASH = "–"


def _typeset(word: Callable[Arguments, str]) -> Callable[Arguments, str]:
    """With a true minus sign, and a dash for a figure that is absent."""

    @wraps(word)
    def typeset(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> str:
        return word(*arguments, **keywords).replace("-", "−") or _DASH

    return typeset


figure = _typeset(phrases.figure)
fixed = _typeset(phrases.fixed)
signed = _typeset(phrases.signed)
percent = _typeset(phrases.percent)
p_value = _typeset(phrases.p_value)


def chance(probability: float) -> str:
    """A model is never certain, so this never rounds to 0% or 100%."""
    if probability > 0.999:
        return "over 99.9%"
    return "under 0.1%" if probability < 0.001 else percent(round(probability, 3))


def ratio(log_odds: float | None, decimals: int = 2) -> str:
    if log_odds is None:
        return _DASH
    if abs(log_odds) > math.log(1e6):
        return "over 10⁶" if log_odds > 0 else "under 10⁻⁶"
    return figure(math.exp(log_odds)) if abs(log_odds) > 2 else fixed(math.exp(log_odds), decimals)


def times(log_odds: float) -> str:
    """What a change in log-odds does to the odds, in a few characters."""
    factor = "10⁶+" if abs(log_odds) > math.log(1.01e6) else _factor(log_odds)
    return f"{'÷' if log_odds < 0 and factor != '1' else '×'}{factor}"


def _factor(log_odds: float) -> str:
    """To two significant digits, or three near 1."""
    digits = 2 if abs(log_odds) > 0.4 else 3
    return figure(float(f"{math.exp(abs(log_odds)):.{digits}g}"))


def odds_change(log_odds: float) -> str:
    """What a change in log-odds does, as the end of a sentence."""
    if abs(log_odds) < 1e-12:
        return "leaves the odds as they are"
    if abs(log_odds) < 0.005:
        return "changes the odds by under 1%"
    if abs(log_odds) < math.log(2):
        verb = "raises" if log_odds > 0 else "lowers"
        return f"{verb} the odds by {abs(math.expm1(log_odds)):.0%}"
    factor = "over a million" if abs(log_odds) > 13.8 else _factor(log_odds)
    return f"{'multiplies' if log_odds > 0 else 'divides'} the odds by {factor}"


def moment(stamp: str) -> str:
    time = datetime.fromisoformat(stamp)
    return f"{time.day} {time:%b %Y, %H:%M} UTC"


def period_name(start: str, period: str) -> str:
    time = datetime.fromisoformat(start)
    day = f"{time.day} {time:%b %Y}"
    return {"hour": moment(start), "month": f"{time:%B %Y}", "week": f"From {day}"}.get(period, day)


def quoted(value: object) -> str:
    return f"“{spell(value)}”"


def breakable(name: str) -> Markup:
    """A name such as `MonthlyCharges` or `days_late`, with leave to break between its words."""
    return Markup("<wbr>").join(re.split(r"(?<=[a-z])(?=[A-Z])|(?<=[_.])", name))


def is_pool(label: float | str, feature: AnyInput) -> bool:
    """Whether a level stands for all that are not listed, and so is no value of the data."""
    return feature.type == "category" and feature.pooled and label == OTHER


def label_of(label: float | str, feature: AnyInput) -> str:
    if not isinstance(label, str):
        return figure(label)
    return "any unlisted value" if is_pool(label, feature) else label


def described(feature: AnyInput) -> str:
    if feature.type == "category":
        what = counted(len(feature.levels) - feature.pooled, "value")
    elif feature.type == "number" and feature.min is not None:
        what = f"{figure(feature.min)} to {figure(feature.max)}"
    else:
        what = f"a {feature.type}"
    return f"{what}, or missing" if feature.nullable and feature.type != "text" else what


# The API's messages and notes, with each option called what the forms call it

LABELS = {
    "target": "Column to predict",
    "positive": "Outcome to give the chance of",
    "negative": "Set against",
    "form": "Shape of the effects",
    "na_values": "Codes for a missing value",
    "columns": "Column names",
    "decimal": "Decimal mark",
    "sheet": "Sheet",
    "encoding": "Text encoding",
    "threshold": "Threshold",
    "points": "Score in points",
    "odds": "At odds of",
    "pdo": "To double them",
    "by": "Columns to break the figures down by",
    "as_of": "As of",
    "id_column": "Column of the ids",
    "outcome_column": "Column of the outcomes",
    "negative_after_days": "Days until a missing outcome counts as negative",
    "on_unknown": "A value that training never saw",
}
"""The forms' fields, by the options that they set."""

CHOICES = {
    "form": {
        "linear": "Straight lines",
        "curves": "Curves",
        "pairs": "Curves and pairs of inputs",
        "steps": "Steps, for a scorecard",
    },
    "decimal": {"point": "Point, as in 1.5", "comma": "Comma, as in 1,5"},
    "on_unknown": {"average": "Score it as average"},
    "negative": {ALL_OTHERS: "all the others"},
}
"""What the fields call their values."""

ROLES = {
    "numeric": "Number",
    "categorical": "Category",
    "text": "Text",
    "dates": "Date",
    "group": "Group",
    "time": "Time",
    "weights": "Weights",
    "counts": "Counts",
    "trials": "Trials",
    "exclude": "Leave out",
}
"""What a column can be marked as, by the option that then names it."""

_FIELDS = LABELS | ROLES
_REWORDED = {
    "The body": "The file",
    "the body": "the file",
    "compressed body": "compressed file",
    "odds and pdo need points": "“At odds of” and “To double them” need a “Score in points”",
    "use format=sql": "export the model as SQL",
    " If curl -d @file sent it, the line ends were stripped: use --data-binary @file.": "",
}
_QUOTED = r"""(?<!\w)'[^']*'|"[^"]*\""""
_OPTIONS = "|".join([*_FIELDS, *TrainOptions.model_fields])
_OPTION = rf"(?<![\w=:-])(?P<option>{_OPTIONS})=(?P<value>[\w*]+(?:[,.:]\w+)*)?"
_NAMED = rf"Option '?(?P<field>{'|'.join(_FIELDS)})\b'?"
_IN_A_ROLE = rf"\b(?:(?P<verb>[Nn])ame (?P<what>it|them|the column) )?in (?=(?:{'|'.join(ROLES)})=)"
_PHRASES = re.compile(
    "|".join([_QUOTED, f"(?P<role>{_IN_A_ROLE})", _OPTION, _NAMED, *map(re.escape, _REWORDED)])
)


def for_the_form(message: str) -> str:
    """A user's text stands in quotes, and is left as it is."""
    return _PHRASES.sub(_reworded, message)


def _reworded(phrase: re.Match[str]) -> str:
    if phrase["role"]:
        verb = {"N": "Mark", "n": "mark"}.get(phrase["verb"])
        return f"{verb} {phrase['what']} as " if verb else "as "
    if not (option := phrase["option"] or phrase["field"]):
        return _REWORDED.get(phrase[0], phrase[0])
    if option not in _FIELDS:
        return f"“More options: {phrase[0]}”"
    value = CHOICES.get(option, {}).get(phrase["value"], phrase["value"])
    return f"“{_FIELDS[option]}: {value}”" if value else f"“{_FIELDS[option]}”"


def by_code(notes: list[Note]) -> list[tuple[Note, list[Note]]]:
    """The first note of each code, in their order, with the others that are like it."""
    alike: dict[str, list[Note]] = {}
    for note in notes:
        alike.setdefault(note.code, []).append(note)
    return [(first, others) for first, *others in alike.values()]


FILTERS = (
    *(figure, fixed, signed, percent, chance, ratio, times, p_value),
    *(odds_change, counted, moment, period_name, spell, quoted, breakable, label_of, described),
    *(interval_kind, for_the_form, by_code),
)
