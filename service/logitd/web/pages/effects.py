"""What each input does to the odds, on scales that compare across units."""

import math
from itertools import pairwise
from typing import NamedTuple

from logitd.model.inputs import AnyInput, NumberInput
from logitd.model.version import Coefficient, Version
from logitd.scoring.scorer import Scorer
from logitd.web.pages.slopes import CategoryReader, NumberReader, readers
from logitd.web.pages.wording import figure


class Effect(NamedTuple):
    name: str
    pull: float
    """How far the input moves a training row's log-odds from the average row's, on average."""
    change: str
    """A change of the input, as the start of a sentence."""
    log_odds: float
    """What that change adds."""


class SteppedTerm(NamedTuple):
    """A coefficient and its interval, in log-odds over a step that is worth talking about."""

    input: str
    coefficient: Coefficient
    comparison: str
    estimate: float
    low: float | None
    high: float | None

    @property
    def is_open(self) -> bool:
        """Whether the interval leaves it open which way the term moves the odds."""
        return self.low is not None and self.high is not None and self.low <= 0 <= self.high


def can_rank(version: Version) -> bool:
    """A model that was fitted elsewhere does not say how much its inputs vary."""
    return version.rows is not None


def effects(scorer: Scorer) -> list[Effect]:
    """The strongest first, where that can be told."""
    found = [
        _of_number(reader) if isinstance(reader, NumberReader) else _of_category(reader)
        for reader in readers(scorer)
    ]
    return sorted(found, key=lambda effect: -effect.pull) if can_rank(scorer.version) else found


def stepped_terms(scorer: Scorer) -> list[SteppedTerm]:
    """Every term that has a coefficient, in the order of `effects`."""
    version = scorer.version
    places = {effect.name: place for place, effect in enumerate(effects(scorer))}
    features = {feature.name: feature for feature in version.features}
    coefficients = {coefficient.term: coefficient for coefficient in version.coefficients}
    stepped = []
    listed = [term for term in version.terms if term.label in coefficients]
    for term in sorted(listed, key=lambda term: places[term.input]):
        feature, own = features[term.input], coefficients[term.label]
        size = step(feature) if feature.type == "number" and term.kind == "value" else 1
        low, high = (None if end is None else end * size for end in (own.ci_low, own.ci_high))
        comparison = "against a known value" if term.kind == "missing" else _comparison(feature)
        stepped.append(SteppedTerm(term.input, own, comparison, own.estimate * size, low, high))
    return stepped


def step(feature: NumberInput) -> float:
    """A round amount, near the one by which training rows differ from their average."""
    if feature.flag or not (spread := _spread(feature)):
        return 1
    return round_below(max(1.4 * spread, 1) if holds_whole_numbers(feature) else 1.4 * spread)


def round_below(amount: float) -> float:
    """The nearest of ..., 0.5, 1, 2, 5, 10, ... that is no larger."""
    digit, _, exponent = f"{amount:e}".partition("e")
    return float(f"{max(n for n in (1, 2, 5) if n <= float(digit))}e{exponent}")


def holds_whole_numbers(feature: NumberInput) -> bool:
    """A histogram's edges lie midway between two values, so between whole ones on a half."""
    if feature.min is None or feature.max is None or feature.histogram is None:
        return feature.flag
    edges = [feature.min, *feature.histogram.edges, feature.max]
    halves = all(abs(math.remainder(edge, 0.5)) < 1e-4 for edge in edges)
    return feature.flag or (halves and feature.min.is_integer() and feature.max >= feature.min + 2)


def _spread(feature: NumberInput) -> float:
    """The mean distance from the average, as far as the histogram tells.

    The distances above the average and those below have the same sum. Taking each bin at its
    middle overstates the side that has outliers, so the smaller side stands for both.
    """
    if feature.flag:
        return 2 * feature.mean * (1 - feature.mean)
    if feature.min is None or feature.max is None or feature.histogram is None:
        return 0
    bins = pairwise([feature.min, *feature.histogram.edges, feature.max])
    distances = [
        share * ((low + high) / 2 - feature.mean)
        for (low, high), share in zip(bins, feature.histogram.shares, strict=True)
    ]
    sides = sum(d for d in distances if d > 0), -sum(d for d in distances if d < 0)
    return 2 * (min(sides) or max(sides))


def _of_number(reader: NumberReader) -> Effect:
    feature, size = reader.feature, step(reader.feature)
    change = "1 in place of 0" if feature.flag else f"Each {figure(size)} more"
    pull = abs(reader.weight) * _spread(feature)
    return _with_missing(reader, Effect(reader.name, pull, change, reader.weight * size))


def _of_category(reader: CategoryReader) -> Effect:
    """Told by the level that does most to set rows apart from those of the commonest level."""
    shares = dict(zip(reader.feature.levels, reader.feature.shares, strict=True))
    usual = max(shares, key=shares.__getitem__)
    gaps = {level: reader.log_odds[level] - reader.log_odds[usual] for level in shares}
    other = max(
        shares, key=lambda x: (x != usual, math.sqrt(shares[x]) * abs(gaps[x]), abs(gaps[x]))
    )
    pull = sum(share * abs(reader.log_odds[level]) for level, share in shares.items())
    change = f"“{other}” in place of “{usual}”"
    return _with_missing(reader, Effect(reader.name, pull, change, gaps[other]))


def _with_missing(reader: NumberReader | CategoryReader, known: Effect) -> Effect:
    """Add the pull of the rows that have no value, and tell of them if theirs is the greater."""
    rate = reader.feature.missing_rate
    present, absent = (1 - rate) * known.pull, rate * abs(reader.missing_weight)
    if absent > present:
        return Effect(reader.name, present + absent, "A missing value", reader.missing_weight)
    return known._replace(pull=present + absent)


def _comparison(feature: AnyInput) -> str:
    if feature.type == "number":
        return "1 against 0" if feature.flag else f"per {figure(step(feature))} more"
    return (
        f"against {feature.reference}" if feature.type == "category" and feature.reference else ""
    )
