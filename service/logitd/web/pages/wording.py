"""Numbers and times as a person reads them. Each is a template filter, and null is a dash."""

import math
from datetime import datetime

from logitd.model.spelling import spell

_DASH = "–"


def figure(number: float | None, digits: int = 3) -> str:
    """To this many significant digits, but with every digit of its whole part."""
    if number is None:
        return _DASH
    whole = 10 ** (digits - 1) <= abs(number) < 1e15
    return (f"{number:,.0f}" if whole else f"{number + 0.0:.{digits}g}").replace("-", "−")


def fixed(number: float | None, places: int = 3, sign: str = "") -> str:
    if number is None:
        return _DASH
    form = f"z.{places}f" if abs(number) < 1e6 else ".1e"
    return f"{number:{sign}{form}}".replace("-", "−")


def signed(number: float, places: int = 2) -> str:
    return fixed(number, places, "+" if round(number, places) else "")


def percent(share: float | None) -> str:
    return _DASH if share is None else f"{share:.1%}".replace(".0%", "%")


def chance(probability: float) -> str:
    """A model is never certain, so this never rounds to 0% or 100%."""
    if probability > 0.999:
        return "over 99.9%"
    return "under 0.1%" if probability < 0.001 else percent(probability)


def ratio(log_odds: float | None) -> str:
    if log_odds is None:
        return _DASH
    if abs(log_odds) > math.log(1e6):
        return "over 10⁶" if log_odds > 0 else "under 10⁻⁶"
    return figure(math.exp(log_odds)) if abs(log_odds) > 2 else fixed(math.exp(log_odds), 2)


def odds_change(log_odds: float) -> str:
    """What a change in log-odds does, as the end of a sentence."""
    if abs(log_odds) < 0.005:
        return "leaves the odds as they are"
    if abs(log_odds) < math.log(2):
        verb = "raises" if log_odds > 0 else "lowers"
        return f"{verb} the odds by {abs(math.expm1(log_odds)):.0%}"
    factor = "over a million" if abs(log_odds) > 13.8 else figure(math.exp(abs(log_odds)), 2)
    return f"{'multiplies' if log_odds > 0 else 'divides'} the odds by {factor}"


def counted(count: float, noun: str) -> str:
    return f"{figure(count)} {noun}{'' if count == 1 else 's'}"


def moment(stamp: str) -> str:
    time = datetime.fromisoformat(stamp)
    return f"{time.day} {time:%b %Y, %H:%M} UTC"


FILTERS = (figure, fixed, signed, percent, chance, ratio, odds_change, counted, moment, spell)
