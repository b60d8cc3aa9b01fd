"""What differs between two versions."""

import numpy as np

from logitd.model.effects import Effect
from logitd.model.metrics import Metrics
from logitd.model.spelling import fold, level_key
from logitd.model.version import Change, Changes, Draft, InputChanges, Version
from logitd.registry.guard import breaking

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
        inputs=InputChanges(
            added=[name for key, name in new_names.items() if key not in old_names],
            removed=[name for key, name in old_names.items() if key not in new_names],
        ),
        effects=_changed_effects(before, after),
        breaking=list(breaking(before, after)),
    )


def _changed_effects(before: Draft, after: Draft) -> dict[str, float]:
    """How far each effect of one input has moved, the furthest first."""
    earlier = {fold(effect.name): effect for effect in before.effects if len(effect.inputs) == 1}
    distances = {
        effect.name: _distance(old, effect)
        for effect in after.effects
        if len(effect.inputs) == 1 and (old := earlier.get(fold(effect.name)))
    }
    furthest = sorted(distances, key=lambda name: -distances[name])[:_MOST_EFFECTS]
    return {name: distances[name] for name in furthest if distances[name] >= _SMALLEST_CHANGE}


def _distance(old: Effect, new: Effect) -> float:
    """The most by which the log-odds between two of the input's values has changed.

    A contrast between values depends on no reference level and no average row.
    """
    was, now = ({p["at"][0]: p["log_odds"] for p in effect.points} for effect in (old, new))
    if was and now and not any(isinstance(at, str) for at in (*was, *now)):
        low, high = max(min(was), min(now)), min(max(was), max(now))
        shared = np.array([at for at in (*was, *now) if low <= at <= high])  # type: ignore[operator]
        before, after = (np.interp(shared, np.array([*x]), [*x.values()]) for x in (was, now))
        gaps = (after - before).tolist()
    else:
        levels = {level_key(at): height for at, height in was.items()}
        gaps = [
            height - levels[key] for at, height in now.items() if (key := level_key(at)) in levels
        ]
    if len(was) == len(now) == 1:  # a missing value, against any that is present
        gaps.append(0)
    return float(np.ptp(gaps)) if gaps else 0
