"""What an effect does to the odds, in a sentence that needs no statistics."""

import math
from itertools import combinations, pairwise
from typing import NamedTuple

from logitd.arrays import Z_95
from logitd.model.inputs import MISSING_LABEL, AnyInput
from logitd.registry.profiles import EffectProfile, Label
from logitd.web.pages.steps import step
from logitd.web.pages.wording import figure, is_pool, label_of, quoted

_MOST = 0.8
_WORDS_NAMED = 3
_NOTICEABLE = 0.15
"""A curve has turned once it has gone back by this share of its whole rise or fall."""


class Finding(NamedTuple):
    change: str
    """A change of the input, as the start of a sentence."""
    log_odds: float
    """What that change adds."""
    could_be_chance: bool = False
    opening: str = ""
    """A sentence to go first, on a curve's ups and downs or on a text's words."""


def finding(profile: EffectProfile) -> Finding:
    if profile.shape == "pair":
        return _of_pair(profile)
    if profile.inputs[0].type == "text":
        return _of_words(profile)
    if len(profile.points) == 1:
        ((label, log_odds),) = profile.heights.items()
        doubt = profile.could_be_chance(None, label, log_odds)
        return Finding(change_of(profile, None, label), log_odds, doubt)
    if profile.shape == "labels":
        return _between(profile, *_telling_labels(profile))
    if profile.slope is not None:
        change, size = stride(profile)
        start, log_odds = profile.numbers[0], profile.slope * size
        return Finding(change, log_odds, profile.could_be_chance(start, start + size, log_odds))
    turns = _turns(profile)
    leg = max(pairwise(turns), key=lambda ends: abs(_rise(profile, *ends)))
    return _between(profile, *_steep_part(profile, *leg))._replace(opening=_course(profile, turns))


def stride(profile: EffectProfile) -> tuple[str, float]:
    """A step along a straight line that is worth talking about, in words and as an amount."""
    feature = profile.inputs[0]
    assert feature.type == "number"
    size = step(feature, profile.slope or 0)
    return "1 in place of 0" if feature.flag else f"Each {figure(size)} more", size


def change_of(profile: EffectProfile, start: Label | None, end: Label) -> str:
    """A move between two of the effect's points, as the start of a sentence."""
    feature = profile.inputs[0]
    if start is None:
        return "A missing value" if end == MISSING_LABEL else named(feature, end)
    if profile.shape == "number":
        return f"Going from {named(feature, start)} to {named(feature, end)}"
    return f"{named(feature, end)} in place of {named(feature, start)}"


def combination(profile: EffectProfile, at: list[Label]) -> str:
    """A place on a pair's surface, as the start of a sentence."""
    first, second = (
        f"{feature.name} {'is' if isinstance(label, str) else 'is near'} {named(feature, label)}"
        for feature, label in zip(profile.inputs, at, strict=True)
    )
    return f"Where {first} and {second}, the combination"


def named(feature: AnyInput, label: Label) -> str:
    """A label as it stands in a sentence."""
    is_a_value = isinstance(label, str) and not is_pool(label, feature)
    return quoted(label) if is_a_value else label_of(label, feature)


def _rise(profile: EffectProfile, start: Label, end: Label) -> float:
    return profile.heights[end] - profile.heights[start]


def _between(profile: EffectProfile, start: Label, end: Label) -> Finding:
    log_odds = _rise(profile, start, end)
    doubt = profile.could_be_chance(start, end, log_odds)
    return Finding(change_of(profile, start, end), log_odds, doubt)


def _telling_labels(profile: EffectProfile) -> tuple[Label, Label]:
    """The commonest label, and the one that does most to set rows apart from it.

    Among labels that are equally common, as all are in an import, these are the two extremes.
    """
    shares = dict(zip(profile.heights, profile.shares, strict=True))
    real = {label: x for label, x in shares.items() if not is_pool(label, profile.inputs[0])}
    shares = real if len(real) > 1 else shares
    usual = max(shares, key=lambda label: (shares[label], -profile.heights[label]))
    del shares[usual]
    gaps = {label: abs(_rise(profile, usual, label)) for label in shares}
    return usual, max(shares, key=lambda x: (math.sqrt(shares[x]) * gaps[x], gaps[x]))


def _turns(profile: EffectProfile) -> list[float]:
    """Where a curve's first rise or fall starts, where it turns, and where the last one ends."""
    numbers, height = profile.usual_numbers, profile.heights.__getitem__
    noticeable = _NOTICEABLE * (max(map(height, numbers)) - min(map(height, numbers)))
    turns = [numbers[0]]
    for number in numbers[1:]:
        rise = _rise(profile, turns[-1], number)
        if len(turns) > 1 and rise * _rise(profile, *turns[-2:]) > 0:
            turns[-1] = number
        elif abs(rise) > noticeable:
            turns.append(number)
    return _sure_turns(profile, turns) if len(turns) > 1 else [numbers[0], numbers[-1]]


def _sure_turns(profile: EffectProfile, turns: list[float]) -> list[float]:
    """Without the rises and falls that could be chance, the smallest first, down to one."""
    while len(turns) > 2:
        legs = [(_between(profile, *ends), ends) for ends in pairwise(turns)]
        doubtful = [(abs(leg.log_odds), ends) for leg, ends in legs if leg.could_be_chance]
        if not doubtful:
            break
        _, ends = min(doubtful)
        dropped = {*ends} & {turns[0], turns[-1]} or {*ends}
        turns = [turn for turn in turns if turn not in dropped]
    return turns


def _steep_part(profile: EffectProfile, start: float, end: float) -> tuple[float, float]:
    """The shortest stretch with most of a rise or fall, if that is much shorter than the whole."""
    whole = _rise(profile, start, end)
    stretches = [
        (low, high)
        for low, high in combinations([x for x in profile.numbers if start <= x <= end], 2)
        if high - low < (end - start) / 3 and whole * _rise(profile, low, high) > _MOST * whole**2
    ]
    return min(stretches, key=lambda ends: ends[1] - ends[0], default=(start, end))


def _course(profile: EffectProfile, turns: list[float]) -> str:
    verbs = ["rise" if _rise(profile, *ends) > 0 else "fall" for ends in pairwise(turns)]
    if len(verbs) == 1:
        return ""
    if len(verbs) > 3:
        return "The odds rise and fall several times."
    legs = [f"{verb} until about {figure(x)}" for verb, x in zip(verbs, turns[1:-1], strict=False)]
    return f"The odds {', '.join(legs)}, then {verbs[-1]}."


def _of_words(profile: EffectProfile) -> Finding:
    """What a word adds depends on the rest of its text, so the sentence gives none."""
    ranked = sorted(profile.heights, key=lambda word: -abs(profile.heights[word]))
    clauses = [
        f"The odds {verb} most with {', '.join(map(quoted, words[:_WORDS_NAMED]))}."
        for verb, sign in (("rise", 1), ("fall", -1))
        if (words := [word for word in ranked if sign * profile.heights[word] > 0])
    ]
    return Finding("", profile.heights[ranked[0]], opening=" ".join(clauses))


def _of_pair(profile: EffectProfile) -> Finding:
    """Told by the combination that is both common and far from what the two inputs give alone."""
    point, _ = max(
        zip(profile.points, profile.shares, strict=True),
        key=lambda item: math.sqrt(item[1]) * abs(item[0]["log_odds"]),
    )
    error = (point.get("high", point["log_odds"]) - point["log_odds"]) / Z_95
    doubt = profile.is_doubtful(point["log_odds"], error)
    return Finding(combination(profile, point["at"]), point["log_odds"], doubt)
