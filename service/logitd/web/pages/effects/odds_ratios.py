"""The coefficients as odds ratios, each over a step that is worth talking about."""

import heapq
from typing import NamedTuple

from logitd.model.version import Coefficient, Version
from logitd.registry.profiles import EffectProfile
from logitd.web.pages.effects.drawings import OddsScale
from logitd.web.pages.effects.findings import named, stride
from logitd.web.pages.wording import figure

_MOST_ROWS = 200
_MOST_OF_AN_EFFECT = 50


class OddsRatio(NamedTuple):
    """A coefficient and its interval, in log-odds over the step."""

    coefficient: Coefficient
    comparison: str
    log_odds: float
    low: float | None
    high: float | None


class OddsTable(NamedTuple):
    rows: list[OddsRatio]
    scale: OddsScale
    left_out: int


def odds_table(profiles: list[EffectProfile]) -> OddsTable:
    """In the order of the effects. Of an effect with many terms, only the strongest.

    Words are left out, as a text has no "one more" of a word.
    """
    profiles = [profile for profile in profiles if profile.inputs[0].type != "text"]
    rows = [_odds_ratio(profile, own) for profile in profiles for own in _strongest(profile)]
    rows = rows[:_MOST_ROWS]
    scale = OddsScale.around(
        [end or 0 for row in rows for end in (row.log_odds, row.low, row.high)]
    )
    return OddsTable(
        rows, scale, sum(len(profile.coefficients) for profile in profiles) - len(rows)
    )


def zero_terms(version: Version) -> tuple[int, int]:
    """How many terms are exactly zero, and how many there are.

    A fit by L-BFGS may be too large to list its terms, so they are counted in the effects' tables.
    The last cell of a table with an axis is the average row's, and is no term.
    """
    terms = [own.estimate for own in version.coefficients[1:]]
    if version.fit and version.fit.solver == "lbfgs":
        terms = [value for own in version.effects for value in own.values[:-1] or own.values]
    return terms.count(0), len(terms)


def _strongest(profile: EffectProfile) -> list[Coefficient]:
    if len(profile.coefficients) <= _MOST_OF_AN_EFFECT:
        return profile.coefficients
    return heapq.nlargest(_MOST_OF_AN_EFFECT, profile.coefficients, lambda own: abs(own.estimate))


def _odds_ratio(profile: EffectProfile, coefficient: Coefficient) -> OddsRatio:
    feature, size, comparison = profile.inputs[0], 1.0, ""
    if feature.type == "number" and coefficient.term == feature.name:
        _, size = stride(profile)
        comparison = "1 against 0" if feature.flag else f"per {figure(size)} more"
    elif len(profile.points) == 1:
        comparison = "against a known value"
    elif feature.type == "category" and feature.reference and profile.shape == "labels":
        comparison = f"against {named(feature, feature.reference)}"
    ends = (coefficient.ci_low, coefficient.ci_high)
    low, high = (None if end is None else end * size for end in ends)
    return OddsRatio(coefficient, comparison, coefficient.estimate * size, low, high)
