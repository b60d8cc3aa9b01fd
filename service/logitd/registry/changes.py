"""What differs between two versions, and where their effects disagree most.

Coefficients would not do: they change with a reference level while every prediction stays the
same. So one typical row is changed in the same ways, and both versions score it.
"""

import math
from typing import NamedTuple

import numpy as np

from logitd.arrays import Floats
from logitd.model.inputs import Reading
from logitd.model.metrics import Metrics
from logitd.model.spelling import fold
from logitd.model.version import Change, Changes, Draft, InputChanges, Version
from logitd.registry.guard import breaking
from logitd.scoring.profiles import Label, Profile, TypicalRow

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
    """How far each effect of inputs that both have has moved, the furthest first."""
    moved = [
        (found.profile.name, found.size)
        for found in disagreements(*typical_rows(before, after))
        if None not in (found.before, found.after) and found.size >= _SMALLEST_CHANGE
    ]
    return dict(moved[:_MOST_EFFECTS])


class Disagreement(NamedTuple):
    """The change of the typical row on which two versions disagree most, for one effect."""

    profile: Profile
    start: Label | None
    """None for a pair or a missing value, which are changes from the row's own values."""
    end: tuple[Label, ...]
    before: float | None
    """The log-odds that the change adds in the earlier version. None if that lacks the input."""
    after: float | None

    @property
    def size(self) -> float:
        return abs((self.after or 0) - (self.before or 0))


def typical_rows(before: Draft, after: Draft) -> tuple[TypicalRow, TypicalRow]:
    """The later version's typical row, as each of the two reads it."""
    later = TypicalRow(after)
    return TypicalRow(before, like=later), later


def disagreements(before: TypicalRow, after: TypicalRow) -> list[Disagreement]:
    """The largest first. The levels of both versions are tried, and the later one's numbers."""
    found: dict[object, Disagreement] = {}
    for profile in (*after.profiles(), *before.profiles()):
        has_labels = profile.shape == "labels"
        key = frozenset(map(fold, profile.effect.inputs)), has_labels and fold(profile.name)
        if (has_labels or key not in found) and (one := _disagreement(profile, before, after)):
            found[key] = max(found.get(key, one), one, key=lambda either: either.size)
    return sorted(found.values(), key=lambda one: -one.size)


def _disagreement(profile: Profile, *rows: TypicalRow) -> Disagreement | None:
    """None if there is no change that both versions accept. A number's thin tails do not count."""
    places = profile.places
    if profile.shape == "number":
        places = [(x,) for x in profile.usual_numbers]
    sides = [_rises(profile, places, row) for row in rows]
    old, new = (np.zeros(len(places)) if side is None else side for side in sides)
    gaps = new - old
    if np.isnan(gaps).all():
        return None
    if profile.shape == "pair" or len(places) == 1:
        end = int(np.nanargmax(np.abs(gaps)))
        before, after = (None if side is None else float(side[end]) for side in sides)
        return Disagreement(profile, None, places[end], before, after)
    start, end = sorted([int(np.nanargmin(gaps)), int(np.nanargmax(gaps))])
    before, after = (None if side is None else float(side[end] - side[start]) for side in sides)
    return Disagreement(profile, places[start][0], places[end], before, after)


def _rises(profile: Profile, places: list[tuple[Label, ...]], row: TypicalRow) -> Floats | None:
    """What a version makes of a profile's changes, with NaN for those that it refuses."""
    changed, refused = {}, np.zeros(len(places), np.bool_)
    for own, values in zip(profile.inputs, profile.values_at(places).values(), strict=True):
        if (feature := row.inputs.get(fold(own.name))) is None:
            return None
        if own.type == "text":
            readings = [feature.read(word, row.rules) for word, *_ in places]
        elif own.type == feature.type == "date":
            readings = list(map(Reading, values))
        else:
            readings = [feature.read(own.show(value), row.rules) for value in values]
        changed[feature.name] = [reading.value for reading in readings]
        refused |= [bool(reading.error) for reading in readings]
    return np.where(refused, math.nan, row.rises(changed))
