"""What an effect does to the odds, in a sentence that needs no statistics.

Nothing here or in `drawings.py` knows the kinds of effect. What is shown follows from the shape of
an effect's points: along one number, at labels, or over two inputs.
"""

import math
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from logitd.model.inputs import AnyInput, NumberInput
from logitd.phrases import curve_shape, turning_points
from logitd.scoring.profiles import Label, Profile
from logitd.web.pages.wording import figure, is_pool, label_of, quoted

_MOST = 0.8
_WORDS_NAMED = 3


class Finding(NamedTuple):
    change: str
    """A change of the input, as the start of a sentence."""
    log_odds: float
    """What that change adds."""
    could_be_chance: bool = False
    opening: str = ""
    """A sentence to go first, on a curve's ups and downs or on a text's words."""


def finding(profile: Profile) -> Finding:
    if profile.shape == "pair":
        return _of_pair(profile)
    if profile.inputs[0].type == "text":
        return _of_words(profile)
    if len(profile.places) == 1:
        return _from_typical(profile, 0)
    if profile.shape == "labels":
        return _between(profile, profile.start, _telling_label(profile))
    if profile.slope is not None:
        change, size = stride(profile)
        whole = _between(profile, profile.numbers[0], profile.numbers[-1])
        return Finding(change, profile.slope * size, whole.could_be_chance)
    turns = _turns(profile)
    leg = max(pairwise(turns), key=lambda ends: abs(_rise(profile, *ends)))
    return _between(profile, *_steep_part(profile, *leg))._replace(opening=_course(profile, turns))


def stride(profile: Profile) -> tuple[str, float]:
    """A step along a straight line that is worth talking about, in words and as an amount."""
    feature = profile.inputs[0]
    assert feature.type == "number"
    size = step(feature, profile.slope or 0)
    return "1 in place of 0" if feature.flag else f"Each {figure(size)} more", size


def change_of(profile: Profile, start: Label | None, *end: Label) -> str:
    """A move to one of the effect's points, as the start of a sentence."""
    feature = profile.inputs[0]
    if profile.shape == "pair":
        first, second = (
            f"{own.name} is {named(own, at)}" for own, at in zip(profile.inputs, end, strict=True)
        )
        return f"Where {first} and {second}, the combination"
    old, new = named(feature, profile.start if start is None else start), named(feature, end[0])
    if profile.shape == "number":
        return f"Going from {old} to {new}"
    return f"{'A missing value' if profile.effect.kind == 'missing' else new} in place of {old}"


def named(feature: AnyInput, label: Label) -> str:
    """A label as it stands in a sentence. A number has all its digits, as it was scored."""
    if not isinstance(label, str):
        return figure(label, 15)
    return label_of(label, feature) if is_pool(label, feature) else quoted(label)


def _rise(profile: Profile, start: Label, end: Label) -> float:
    return profile.heights[end] - profile.heights[start]


def _between(profile: Profile, start: Label, end: Label) -> Finding:
    doubt = profile.could_be_chance(end, start=start)
    return Finding(change_of(profile, start, end), _rise(profile, start, end), doubt)


def _from_typical(profile: Profile, index: int) -> Finding:
    at = profile.places[index]
    return Finding(
        change_of(profile, None, *at), profile.rises[index], profile.could_be_chance(*at)
    )


def _telling_label(profile: Profile) -> Label:
    """The one that does most to set rows apart from the typical one, and if it can a real one."""
    shares, feature = dict(zip(profile.heights, profile.shares, strict=True)), profile.inputs[0]
    gaps = {label: abs(rise) for label, rise in profile.heights.items() if label != profile.start}
    return max(
        gaps, key=lambda x: (not is_pool(x, feature), math.sqrt(shares[x]) * gaps[x], gaps[x])
    )


def _turns(profile: Profile) -> list[float]:
    """Where a curve's first rise or fall starts, where it turns, and where the last one ends."""
    numbers = profile.usual_numbers
    turns = [numbers[index] for index in turning_points([profile.heights[x] for x in numbers])]
    return _sure_turns(profile, turns) if len(turns) > 1 else [numbers[0], numbers[-1]]


def _sure_turns(profile: Profile, turns: list[float]) -> list[float]:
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


def _steep_part(profile: Profile, start: float, end: float) -> tuple[float, float]:
    """The shortest stretch with most of a rise or fall, if that is much shorter than the whole."""
    whole = _rise(profile, start, end)
    stretches = [
        (low, high)
        for low, high in combinations([x for x in profile.numbers if start <= x <= end], 2)
        if high - low < (end - start) / 3 and whole * _rise(profile, low, high) > _MOST * whole**2
    ]
    return min(stretches, key=lambda ends: ends[1] - ends[0], default=(start, end))


def _course(profile: Profile, turns: list[float]) -> str:
    """Nothing for a curve that only rises or only falls."""
    if len(turns) == 2:
        return ""
    heights, inner = [profile.heights[x] for x in turns], [figure(x) for x in turns[1:-1]]
    return f"The odds {curve_shape(heights, 'rise', 'fall', inner)}."


def _of_words(profile: Profile) -> Finding:
    """What a word adds depends on the rest of its text, so the sentence gives none."""
    ranked = sorted(profile.heights, key=lambda word: -abs(profile.heights[word]))
    clauses = [
        f"The odds {verb} most with {', '.join(map(quoted, words[:_WORDS_NAMED]))}."
        for verb, sign in (("rise", 1), ("fall", -1))
        if (words := [word for word in ranked if sign * profile.heights[word] > 0])
    ]
    return Finding("", profile.heights[ranked[0]], opening=" ".join(clauses))


def _of_pair(profile: Profile) -> Finding:
    """Told by the combination that is both common and far from what the two inputs give alone."""
    return _from_typical(profile, int(np.argmax(np.sqrt(profile.shares) * np.abs(profile.rises))))


# Round amounts by which to move a number: in a sentence, on a slider and along an axis


def step(feature: NumberInput, slope: float = 0) -> float:
    """A round amount, near the one by which training rows differ from their average.

    A model that was fitted elsewhere does not say how its inputs vary, and its step is 1. The
    slope decides where a step would add too little or too much to be worth saying.
    """
    if feature.flag:
        return 1
    spread = feature.sd or _spread_of_histogram(feature)
    size = round_below(1.1 * spread) if spread else 1
    if abs(slope * size) > 5 or (not spread and 0 < abs(slope) < 0.05):
        size = round_below(1 / abs(slope))
    return _whole_if_needed(feature, size)


def notch(feature: NumberInput) -> float | None:
    """About a hundredth of the range that training saw, and no more than a step."""
    if feature.min is None or feature.max is None:
        return None
    hundredth = round_below(feature.max / 100 - feature.min / 100 or 1)
    return _whole_if_needed(feature, min(hundredth, step(feature)))


def round_below(amount: float) -> float:
    """The nearest of ..., 0.5, 1, 2, 5, 10, ... that is no larger."""
    digit, _, exponent = f"{min(amount, 1e300):e}".partition("e")
    return float(f"{max(n for n in (1, 2, 5) if n <= float(digit))}e{exponent}")


def ticks(low: float, high: float, feature: NumberInput | None = None) -> list[float]:
    """Up to seven round numbers between the ends."""
    size = round_below((high - low) / 2.6)
    size = _whole_if_needed(feature, size) if feature else size
    return [size * n for n in range(math.ceil(low / size), math.floor(high / size) + 1)]


def _spread_of_histogram(feature: NumberInput) -> float:
    """A stand-in for the standard deviation, which format 1 did not store."""
    edges = feature.histogram.edges if feature.histogram else []
    return (edges[-1] - edges[0]) / 2.5 if edges else 0


def _whole_if_needed(feature: NumberInput, amount: float) -> float:
    """A histogram's edges lie midway between two values, so between whole ones on a half."""
    if not (edges := feature.borders):
        return 1 if feature.flag else amount
    halves = all(abs(math.remainder(edge, 0.5)) < 1e-4 for edge in edges)
    is_whole = halves and edges[0].is_integer() and edges[-1] >= edges[0] + 2
    return max(amount, 1) if feature.flag or is_whole else amount
