"""What a training is asked to do, with what it takes over from earlier versions."""

from dataclasses import dataclass

from logitd.errors import Invalid
from logitd.model.spelling import fold
from logitd.model.version import Version
from logitd.options import TrainOptions, Value, parse

_PENALTY = ("penalty", "strength", "l1_ratio")
_OUTCOMES = ("positive", "negative")


@dataclass(frozen=True)
class Recipe:
    options: TrainOptions
    target: str
    numbers: list[str]
    """Columns that must be numbers."""
    earlier_positive: Value | None


def make_recipe(options: TrainOptions, like: Version | None, previous: Version | None) -> Recipe:
    """`like` is the version that the option of that name refers to, and `previous` the newest."""
    given = options.model_dump(exclude_unset=True)
    earlier = like or previous
    target = options.target or (like.target if like else None)
    if not target:
        detail = "Name the column to predict, as in ?target=churned."
        raise Invalid("missing_option", detail, [{"column": "target", "message": detail}])
    if earlier and fold(earlier.target) != fold(target):
        earlier = None

    inherited = _reusable(like, options) if like else {}
    if earlier and "negative" in earlier.options and not given.keys() & set(_OUTCOMES):
        # Two values may have been picked from more: only naming both says so again.
        picked = earlier.options["negative"] == "*" or any(
            note.code == "other_outcome" for note in earlier.notes
        )
        inherited |= {name: earlier.options.get(name) for name in _OUTCOMES if picked}
    options = parse(TrainOptions, inherited | given | {"target": target, "like": None})
    categories = set(map(fold, [*options.categorical, *options.reference]))
    numbers = [
        feature.name
        for feature in (like.features if like else [])
        if feature.type == "number" and not feature.flag and fold(feature.name) not in categories
    ]
    return Recipe(options, target, numbers, earlier.positive if earlier else None)


def _reusable(like: Version, given: TrainOptions) -> dict[str, object]:
    """The options of a version, with its inputs and their types spelled out."""
    skipped = {"source", "description", "like", "exclude", *_OUTCOMES}
    if "penalty" in given.model_fields_set:
        skipped.update(_PENALTY)
    taken = set(map(fold, [*given.exclude, given.target or "", given.weights or ""]))
    inputs = [feature for feature in like.features if fold(feature.name) not in taken]
    return {name: value for name, value in like.options.items() if name not in skipped} | {
        "features": [feature.name for feature in inputs],
        "categorical": [feature.name for feature in inputs if feature.type == "category"],
        "threshold": like.threshold,
        "on_unknown": like.on_unknown,
        "na_values": like.na_values,
    }
