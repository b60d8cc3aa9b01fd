"""What differs between two versions, and where their effects disagree most.

Coefficients would not do: they change with a reference level while every prediction stays the
same. So two effects are compared by what one and the same change of the input adds.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

from logitd.model.metrics import Metrics
from logitd.model.spelling import fold, level_key
from logitd.model.version import Change, Changes, Draft, InputChanges, Version
from logitd.registry.guard import breaking
from logitd.registry.profiles import EffectProfile, Label, profiles

_SMALLEST_CHANGE = 0.005
_MOST_EFFECTS = 50


def compare(before: Version, after: Draft) -> Changes:
    old, new = (dict(side.metrics or Metrics(method="")) for side in (before, after))
    old_names, new_names = (
        {fold(feature.name): feature.name for feature in side.features} for side in (before, after)
    )
    return Changes(
        against=before.version,
        rows=Change[int](before=before.rows, after=after.rows),
        base_rate=Change[float](before=old["base_rate"], after=new["base_rate"]),
        metrics={
            name: Change[float](before=old[name], after=new[name])
            for name in ("log_loss", "auc", "accuracy", "brier", "precision", "recall")
        },
        same_table=bool(after.data_sha256) and before.data_sha256 == after.data_sha256,
        inputs=InputChanges(
            added=[name for key, name in new_names.items() if key not in old_names],
            removed=[name for key, name in old_names.items() if key not in new_names],
        ),
        effects=_changed_effects(before, after),
        breaking=list(breaking(before, after)),
    )


def _changed_effects(before: Draft, after: Draft) -> dict[str, float]:
    """How far each effect that both have has moved, the furthest first."""
    distances = {
        new.name: abs(found.after - found.before)
        for old, new in matched(before, after)
        if old and new and (found := disagreement(old, new))
    }
    furthest = sorted(distances, key=lambda name: -distances[name])[:_MOST_EFFECTS]
    return {name: distances[name] for name in furthest if distances[name] >= _SMALLEST_CHANGE}


class Disagreement(NamedTuple):
    start: Label | None
    """None for a pair or a missing value, which are measured from a row that has neither."""
    end: tuple[Label, ...]
    before: float
    """The log-odds that going from `start` to `end` adds in the earlier version."""
    after: float


def matched(before: Draft, after: Draft) -> list[tuple[EffectProfile | None, EffectProfile | None]]:
    """Each effect in both versions, with None where one has no such effect."""
    old, new = ({_key(one): one for one in profiles(side, bands=False)} for side in (before, after))
    return [(old.get(key), new.get(key)) for key in new | old]


def disagreement(old: EffectProfile, new: EffectProfile) -> Disagreement | None:
    """None if the two have no points in common. A number's thin tails do not count."""
    later = {tuple(point["at"]): point["log_odds"] for point in new.points}
    points = [(x,) for x in new.usual_numbers] if new.shape == "number" else [*later]
    order = 1 if fold(old.inputs[0].name) == fold(new.inputs[0].name) else -1
    grid = _grid(old)
    earlier = {at: _height(grid, at[::order]) for at in points}
    gaps = {at: later[at] - height for at, height in earlier.items() if not math.isnan(height)}
    if new.shape == "pair" or len(later) == 1:
        at = max(gaps, key=lambda at: abs(gaps[at]), default=None)
        return Disagreement(None, at, earlier[at], later[at]) if at else None
    if len(gaps) < 2:
        return None
    ends = min(gaps, key=gaps.__getitem__), max(gaps, key=gaps.__getitem__)
    start, end = sorted(ends, key=[*gaps].index)
    return Disagreement(start[0], end, earlier[end] - earlier[start], later[end] - later[start])


def _key(profile: EffectProfile) -> tuple[str, ...]:
    """The pair `a:b` is the pair `b:a`."""
    names = profile.effect.inputs if profile.shape == "pair" else [profile.name]
    return profile.shape, *sorted(map(fold, names))


def _grid_key(label: Label) -> object:
    """A level is wrapped, so that the level "1" is not taken for the number."""
    return (level_key(label),) if isinstance(label, str) else label


def _grid(profile: EffectProfile) -> dict[Any, Any]:
    """The log-odds by the first input's number or level, and for a pair then by the second's."""
    grid: dict[Any, Any] = {}
    for point in profile.points:
        *first, last = map(_grid_key, point["at"])
        (grid.setdefault(first[0], {}) if first else grid)[last] = point["log_odds"]
    return grid


def _height(grid: Any, at: Sequence[Label]) -> float:
    """Interpolated between numbers. NaN outside them, and at a level that the grid lacks."""
    if not at:
        return float(grid)
    x, *rest = at
    if (key := _grid_key(x)) in grid:
        return _height(grid[key], rest)
    numbers = [known for known in grid if not isinstance(known, tuple)]
    if isinstance(x, str) or not 0 < (above := bisect_left(numbers, x)) < len(numbers):
        return math.nan
    low, high = numbers[above - 1 : above + 1]
    first, second = _height(grid[low], rest), _height(grid[high], rest)
    return float(first + (second - first) * (x - low) / (high - low))
