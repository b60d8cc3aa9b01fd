"""The effects that differ between two versions, in words."""

from typing import NamedTuple

from logitd.model.version import Version
from logitd.registry.disagreements import disagreement, matched
from logitd.registry.profiles import EffectProfile
from logitd.web.pages.effects.findings import change_of, combination, finding, stride

_VISIBLE = 0.01
"""Less than this moves the odds by under 1%."""


class EffectDifference(NamedTuple):
    name: str
    change: str
    """The change of the input on which the two versions disagree most."""
    before: float | None
    """The log-odds that it adds. None where a version has no such effect."""
    after: float | None


def differences(before: Version, after: Version) -> tuple[list[EffectDifference], int]:
    """Those that can be seen, and how many effects are the same."""
    found = [_difference(old, new) for old, new in matched(before, after)]
    shown = [one for one in found if _size(one) >= _VISIBLE]
    return sorted(shown, key=lambda one: -_size(one)), len(found) - len(shown)


def _size(difference: EffectDifference) -> float:
    return abs((difference.after or 0) - (difference.before or 0))


def _difference(old: EffectProfile | None, new: EffectProfile | None) -> EffectDifference:
    if old and new and (compared := _compared(old, new)):
        return compared
    only = new or old
    assert only is not None
    change, log_odds, *_ = finding(only)
    return EffectDifference(only.name, change, *((None, log_odds) if new else (log_odds, None)))


def _compared(old: EffectProfile, new: EffectProfile) -> EffectDifference | None:
    """None if the two have no places in common."""
    if old.slope is not None and new.slope is not None:
        change, size = stride(new)
        return EffectDifference(new.name, change, old.slope * size, new.slope * size)
    if not (found := disagreement(old, new)):
        return None
    start, end, before, after = found
    change = combination(new, [*end]) if new.shape == "pair" else change_of(new, start, end[0])
    return EffectDifference(new.name, change, before, after)
