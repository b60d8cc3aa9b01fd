"""What differs between two versions."""

from logitd.model.metrics import Metrics
from logitd.model.spelling import fold
from logitd.model.version import Change, Changes, Draft, InputChanges, Version
from logitd.registry.disagreements import disagreement, matched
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
    """How far each effect that both have has moved, the furthest first."""
    distances = {
        new.name: abs(found.after - found.before)
        for old, new in matched(before, after)
        if old and new and (found := disagreement(old, new))
    }
    furthest = sorted(distances, key=lambda name: -distances[name])[:_MOST_EFFECTS]
    return {name: distances[name] for name in furthest if distances[name] >= _SMALLEST_CHANGE}
