"""The effects that differ between two versions.

Coefficients would not do: they change with a reference level while every prediction stays the
same. So two effects are compared by what one and the same change of the input adds.
"""

from typing import NamedTuple

import numpy as np

from logitd.model.spelling import fold, level_key
from logitd.scoring.scorer import Scorer
from logitd.web.pages.effects.findings import change_of, combination, finding, stride
from logitd.web.pages.effects.profile import Label, Profile, profiles

_VISIBLE = 0.01
"""Less than this moves the odds by under 1%."""


class Difference(NamedTuple):
    name: str
    change: str
    """The change of the input on which the two versions disagree most."""
    before: float | None
    """The log-odds that it adds. None where a version has no such effect."""
    after: float | None


def differences(before: Scorer, after: Scorer) -> tuple[list[Difference], int]:
    """Those that can be seen, and how many effects are the same."""
    old, new = ({_key(own): own for own in profiles(side)} for side in (before, after))
    found = [_difference(old.get(key), new.get(key)) for key in new | old]
    shown = [one for one in found if _size(one) >= _VISIBLE]
    return sorted(shown, key=lambda one: -_size(one)), len(found) - len(shown)


def _key(profile: Profile) -> tuple[str, str]:
    return fold(profile.name), profile.shape


def _size(difference: Difference) -> float:
    return abs((difference.after or 0) - (difference.before or 0))


def _difference(old: Profile | None, new: Profile | None) -> Difference:
    if old and new and (compared := _compared(old, new)):
        return compared
    only = new or old
    assert only is not None
    change, log_odds, *_ = finding(only)
    return Difference(only.name, change, *((None, log_odds) if new else (log_odds, None)))


def _compared(old: Profile, new: Profile) -> Difference | None:
    """None if the two have no places in common."""
    if old.slope is not None and new.slope is not None:
        change, size = stride(new)
        return Difference(new.name, change, old.slope * size, new.slope * size)
    earlier = _heights_at(old, new)
    later = {tuple(point["at"]): point["log_odds"] for point in new.points}
    gaps = {at: later[at] - height for at, height in earlier.items()}
    if not gaps:
        return None
    if new.shape == "pair" or len(gaps) == 1:
        at = max(gaps, key=lambda at: abs(gaps[at]))
        change = combination(new, [*at]) if new.shape == "pair" else change_of(new, None, at[0])
        return Difference(new.name, change, earlier[at], later[at])
    ends = min(gaps, key=gaps.__getitem__), max(gaps, key=gaps.__getitem__)
    start, end = sorted(ends, key=list(gaps).index)
    change = change_of(new, start[0], end[0])
    return Difference(new.name, change, earlier[end] - earlier[start], later[end] - later[start])


def _heights_at(old: Profile, new: Profile) -> dict[tuple[Label, ...], float]:
    """The earlier effect at those of the later one's points where it is known."""
    if new.shape == "number":
        shared = [x for x in new.usual_numbers if old.numbers[0] <= x <= old.numbers[-1]]
        heights = np.interp(shared, old.numbers, [*old.heights.values()]).tolist()
        return {(x,): height for x, height in zip(shared, heights, strict=True)}
    known = {tuple(map(level_key, point["at"])): point["log_odds"] for point in old.points}
    keys = {tuple(point["at"]): tuple(map(level_key, point["at"])) for point in new.points}
    return {at: known[key] for at, key in keys.items() if key in known}
