"""Numbers and times as a person reads them. Each is a template filter, and null is a dash."""

import math
import re
from datetime import datetime

from markupsafe import Markup

from logitd.model.inputs import OTHER, AnyInput
from logitd.model.spelling import spell
from logitd.phrases import counted

_DASH = "–"


def figure(number: float | None, digits: int = 3) -> str:
    """To this many significant digits, but with every digit of its whole part."""
    if number is None:
        return _DASH
    whole = 10 ** (digits - 1) <= abs(number) < 1e15
    grouping = "," if abs(number) >= 10_000 else ""  # a year has no comma
    return (f"{number:,.0f}" if whole else f"{number:z{grouping}.{digits}g}").replace("-", "−")


def fixed(number: float | None, places: int = 3, sign: str = "") -> str:
    if number is None:
        return _DASH
    form = f"z,.{places}f" if abs(number) < 1e6 else ".1e"
    return f"{number:{sign}{form}}".replace("-", "−")


def signed(number: float, places: int = 2) -> str:
    return fixed(number, places, "+" if round(number, places) else "")


def percent(share: float | None) -> str:
    """To a tenth of a point. A share that is nearly none or all gets the digits that show it."""
    if share is None:
        return _DASH
    margin = min(share, 1 - share)
    places = min(-math.floor(math.log10(margin)) - 1, 8) if 0 < margin < 0.01 else 1
    return f"{round(100 * share, places):.{places}f}".rstrip("0").rstrip(".") + "%"


def chance(probability: float) -> str:
    """A model is never certain, so this never rounds to 0% or 100%."""
    if probability > 0.999:
        return "over 99.9%"
    return "under 0.1%" if probability < 0.001 else percent(round(probability, 3))


def ratio(log_odds: float | None, places: int = 2) -> str:
    if log_odds is None:
        return _DASH
    if abs(log_odds) > math.log(1e6):
        return "over 10⁶" if log_odds > 0 else "under 10⁻⁶"
    return figure(math.exp(log_odds)) if abs(log_odds) > 2 else fixed(math.exp(log_odds), places)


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


def p_value(value: float | None, with_sign: bool = False) -> str:
    if value is not None and value < 0.001:
        return "< 0.001"
    return f"= {fixed(value)}" if with_sign else fixed(value)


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


FILTERS = (
    *(figure, fixed, signed, percent, chance, ratio, times, p_value),
    *(odds_change, counted, moment, period_name, spell, quoted, breakable, label_of, described),
)
