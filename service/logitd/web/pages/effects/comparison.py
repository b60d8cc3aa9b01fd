"""Two versions of a model side by side: the inputs and the effects that differ, in words."""

from contextlib import suppress
from typing import NamedTuple

from logitd.errors import Unavailable
from logitd.model.spelling import fold
from logitd.model.version import Changes, Version
from logitd.registry.changes import compare, disagreement, matched
from logitd.registry.profiles import EffectProfile
from logitd.web.pages.effects.findings import change_of, combination, finding, stride
from logitd.web.pages.wording import described
from logitd.web.service import service

_VISIBLE = 0.01
"""Less than this moves the odds by under 1%."""


class EffectDifference(NamedTuple):
    name: str
    change: str
    """The change of the input on which the two versions disagree most."""
    before: float | None
    """The log-odds that it adds. None where a version has no such effect."""
    after: float | None


class SideBySide(NamedTuple):
    sides: list[Version]
    changes: Changes
    inputs: list[tuple[str, str | None, str | None]]
    """Each input that differs, with what it is in each version."""
    effects: list[EffectDifference]
    same_effects: int


def side_by_side(name: str, *refs: str | int) -> SideBySide | None:
    """None for a version against itself, and for a damaged one: it must not block its repair."""
    with suppress(Unavailable):
        sides = [service().store.version(name, ref) for ref in refs]
        if sides[0].version != sides[1].version:
            return SideBySide(sides, compare(*sides), _inputs(*sides), *_differences(*sides))
    return None


def _inputs(*sides: Version) -> list[tuple[str, str | None, str | None]]:
    """Names match as they do in a prediction. What only one side has comes first."""
    names = {fold(feature.name): feature.name for side in sides for feature in side.features}
    before, after = ({fold(f.name): described(f) for f in side.features} for side in sides)
    rows = [(name, before.get(key), after.get(key)) for key, name in names.items()]
    return sorted((row for row in rows if row[1] != row[2]), key=lambda row: None not in row)


def _differences(before: Version, after: Version) -> tuple[list[EffectDifference], int]:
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
    """None if the two have no points in common."""
    if old.slope is not None and new.slope is not None:
        change, size = stride(new)
        return EffectDifference(new.name, change, old.slope * size, new.slope * size)
    if not (found := disagreement(old, new)):
        return None
    start, end, before, after = found
    change = combination(new, [*end]) if new.shape == "pair" else change_of(new, start, end[0])
    return EffectDifference(new.name, change, before, after)
