"""Values, figures and effects as a person reads them: in a message, on a page or in a terminal.

A figure that is None is blank. `logitd --help` loads this module, so it needs no other package.
"""

import difflib
import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

REASONS = 4
"""How many a scored table gives for each row."""
_NOTICEABLE = 0.15
"""A curve has turned once it has gone back by this share of its whole rise or fall."""
_MOST_LEGS = 3


def quote(value: object) -> str:
    """A caller's value as it appears in a message: quoted, on one line, and short."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:76]}...{text[-1]}"


def listing(values: Iterable[object], most: int = 20, word: Callable[[object], str] = quote) -> str:
    """The first few values, quoted by default, and how many more there are."""
    everything = list(values)
    shown = ", ".join(map(word, everything[:most]))
    return shown if len(everything) <= most else f"{shown} and {len(everything) - most:,} more"


def counted(count: float, noun: str) -> str:
    """Such as `1 row`, `2,500 rows` or `0.5 days`."""
    figure = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
    return f"{figure} {noun}{'' if count == 1 else 's'}"


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` is most likely a slip for."""
    by_case = {candidate.casefold()[:100]: candidate for candidate in candidates}
    matches = difflib.get_close_matches(name.casefold()[:100], by_case, n=1)
    return by_case[matches[0]] if matches else None


# Figures


def figure(number: float | None, digits: int = 3) -> str:
    """To this many significant digits, but with every digit of its whole part."""
    if number is None:
        return ""
    whole = 10 ** (digits - 1) <= abs(number) < 1e15
    grouping = "," if abs(number) >= 10_000 else ""  # a year has no comma
    return f"{number:,.0f}" if whole else f"{number:z{grouping}.{digits}g}"


def fixed(number: float | None, decimals: int = 3, sign: str = "") -> str:
    if number is None:
        return ""
    form = f"z,.{decimals}f" if abs(number) < 1e6 else ".1e"
    return f"{number:{sign}{form}}"


def signed(number: float | None, decimals: int = 2) -> str:
    return fixed(number, decimals, "+" if round(number or 0, decimals) else "")


def percent(share: float | None) -> str:
    """To a tenth of a point. A share that is nearly none or all gets the digits that show it."""
    if share is None:
        return ""
    margin = min(share, 1 - share)
    decimals = min(-math.floor(math.log10(margin)) - 1, 8) if 0 < margin < 0.01 else 1
    return f"{round(100 * share, decimals):.{decimals}f}".rstrip("0").rstrip(".") + "%"


def p_value(p: float | None, with_sign: bool = False) -> str:
    if p is not None and p < 0.001:
        return "< 0.001"
    return f"= {fixed(p)}" if with_sign else fixed(p)


# Effects


def interval_kind(method: str, quoted_group: str | None) -> str:
    """A fit's `ci_method` in words. Without a group, errors can only be clustered on time."""
    clusters = quoted_group or "periods of time"
    return {
        "wald": "Wald's 95% confidence interval",
        "clustered": f"the 95% confidence interval, with errors clustered on {clusters}",
        "robust": "the 95% confidence interval, with errors that allow for the weights",
        "profile": "the 95% confidence interval by profile likelihood",
        "bayesian": "the 95% Bayesian interval, which takes the penalty as its prior",
    }[method]


def reason_verbs(in_points: bool) -> tuple[str, str]:
    """What an input does that pushes a row towards the label 0, and towards 1."""
    if in_points:
        return "raises the score by", "lowers the score by"
    return "lowers the log-odds by", "raises the log-odds by"


def turning_points(heights: Sequence[float]) -> list[int]:
    """The indices at which a curve's first rise or fall starts, it turns, and the last one ends.

    A flat curve has only the first.
    """
    noticeable = _NOTICEABLE * (max(heights) - min(heights))
    turns = [0]
    for index, height in enumerate(heights):
        rise = height - heights[turns[-1]]
        if len(turns) > 1 and rise * (heights[turns[-1]] - heights[turns[-2]]) > 0:
            turns[-1] = index
        elif abs(rise) > noticeable:
            turns.append(index)
    return turns


def curve_shape(
    heights: Sequence[float], up: str = "rises", down: str = "falls", turns: Sequence[str] = ()
) -> str:
    """Such as "falls until about 40, then rises", from the heights at the turning points.

    `turns` says where each rise or fall but the last one ends, if that is to be told.
    """
    legs = [up if end > start else down for start, end in pairwise(heights)]
    if len(legs) > _MOST_LEGS:
        return f"{up} and {down} several times"
    for index, turn in enumerate(turns):
        legs[index] += f" until about {turn}"
    return f"{', '.join(legs[:-1])}, then {legs[-1]}" if len(legs) > 1 else "".join(legs) or "flat"
