"""What a training is asked to do, with what it takes over from earlier versions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from logitd.errors import Invalid
from logitd.model.effects import KINDS
from logitd.model.spelling import Levels, fold
from logitd.model.version import Version
from logitd.options import ScaleOptions, TrainOptions, parse

NUMBER_OPTIONS = (
    *("numeric", "increasing", "decreasing"),
    *(kind.option for kind in KINDS if kind.option),
)
"""The options that name numbers."""
TYPE_OPTIONS = {"categorical": "category", "dates": "date", "text": "text"}
"""The options that give columns another type."""
WEIGHT_OPTIONS = ("weights", "counts", "trials")
ROLE_OPTIONS = ("target", *WEIGHT_OPTIONS, "group", "time")
"""The options that name a column which is no input."""
_OPPOSITES = {"increasing": ["decreasing"], "decreasing": ["increasing"]}
_SCALE = tuple(ScaleOptions.model_fields)
_OF_THE_POSITIVE = {"threshold", *_SCALE, "true_base_rate", "increasing", "decreasing"}
_NEVER_INHERITED = {"source", "recorded", "since", "until", "description", "force"}
_NEVER_INHERITED |= {"exclude", "positive", "negative"}


@dataclass(frozen=True)
class Recipe:
    options: TrainOptions
    target: str
    earlier: Version | None = None
    """The version on the same target whose outcomes are kept, and whose callers must not break."""
    like: Version | None = None
    numbers: list[str] = field(default_factory=list)
    """Columns that must be numbers."""
    dormant: dict[str, Any] = field(default_factory=dict)
    """Inherited options that this table has no use for. They are stored, for the next `like`."""

    def for_table(self, names: list[str]) -> "Recipe":
        """What `like` excluded stays excluded, so that it does not become the group or the time."""
        options = self.options
        named = _folded(options, "features", "exclude", "reference", *NUMBER_OPTIONS, *ROLE_OPTIONS)
        named |= {fold(name) for pair in options.interactions for name in _factors(pair)}
        before = self.like.options.get("exclude", []) if self.like else []
        excluded = {fold(name): name for name in before if fold(name) not in named}
        exclude = options.exclude + [name for name in names if excluded.pop(fold(name), None)]
        dormant = {"exclude": [*exclude, *excluded.values()]} if excluded else {}
        if exclude != options.exclude:
            options = options.model_copy(update={"exclude": exclude})
        return replace(self, options=options, dormant=self.dormant | dormant)


def named_in(options: TrainOptions, *names: str) -> list[str]:
    """The columns that some options name."""
    given = [getattr(options, name) or [] for name in names]
    return [column for one in given for column in ([one] if isinstance(one, str) else one)]


def _folded(options: TrainOptions, *names: str) -> set[str]:
    """The same, in the form in which names are compared."""
    return set(map(fold, named_in(options, *names)))


def make_recipe(options: TrainOptions, like: Version | None, known: Sequence[Version]) -> Recipe:
    """`like` is what that option refers to. `known` are the served version, and the newest."""
    target = options.target or (like.target if like else None)
    if not target:
        detail = "Name the column to predict, as in ?target=churned."
        raise Invalid.about("target", "missing_option", detail)
    candidates = [like, *known] if like else known
    earlier = next((v for v in candidates if fold(v.target) == fold(target)), None)

    given = options.given() | {"target": target, "like": None}
    merged = _like(like, options, given) if like else given
    if earlier and not like:
        merged = _decisions(earlier, options) | merged
    if known and not like and (encoding := known[0].options.get("encoding")):
        merged.setdefault("encoding", encoding)  # for the tables that come after this one
    unused = _not_for_records(merged) - given.keys() if options.recorded else set()
    dormant = {name: merged.pop(name) for name in sorted(unused)}
    options = parse(TrainOptions, merged)
    options.require_points(options.points)
    retyped = _folded(options, *TYPE_OPTIONS, "reference")
    numbers = [
        feature.name
        for feature in (like.features if like else [])
        if feature.type == "number" and not feature.flag and fold(feature.name) not in retyped
    ]
    return Recipe(options, target, earlier, like, numbers, dormant)


def _not_for_records(options: dict[str, Any]) -> set[str]:
    """A record holds only the inputs, and records are no balanced sample."""
    roles = options.keys() & {"group", "time", *WEIGHT_OPTIONS}
    unrecorded = {role for role in roles if options[role] not in options.get("features", ())}
    return unrecorded | options.keys() & {"true_base_rate"}


def _asks_the_same(earlier: Version, options: TrainOptions) -> bool:
    """Whether the probability is to be of the same outcome."""
    outcomes = Levels(earlier.outcomes)
    is_same = options.positive is None or outcomes.find(options.positive) == 1
    return is_same and (options.negative is None or outcomes.find(options.negative) != 1)


def _decisions(earlier: Version, options: TrainOptions) -> dict[str, Any]:
    """What the version's callers rely on. A threshold and a scale are for one outcome."""
    names = ["on_unknown", "na_values", *["threshold", *_SCALE] * _asks_the_same(earlier, options)]
    kept = {name: getattr(earlier, name) for name in names}
    return {name: x for name, x in kept.items() if x != TrainOptions.model_fields[name].default}


def _for_another_outcome(
    inherited: dict[str, Any], like: Version, options: TrainOptions
) -> dict[str, Any]:
    """Without what held of the old positive outcome, or where the two swap, with its opposite."""
    kept = {name: x for name, x in inherited.items() if name not in _OF_THE_POSITIVE}
    if options.positive is None or Levels(like.outcomes).find(options.positive) == 0:
        kept |= {other: inherited.get(name, []) for name, (other,) in _OPPOSITES.items()}
        if rate := inherited.get("true_base_rate"):
            kept["true_base_rate"] = 1 - rate
    return kept


def _like(like: Version, options: TrainOptions, given: dict[str, Any]) -> dict[str, Any]:
    """The options of a version, with its inputs and their types spelled out, and then `given`."""
    inputs = _Inputs(like, options)
    merged = inputs.without_what_changed(_inherited(like, options, given)) | given
    merged["features"] = inputs.names
    for option, kind in TYPE_OPTIONS.items():
        merged[option] = [*inputs.still_of_type(kind), *getattr(options, option)]
    # An input that is excluded is simply not among the features, so the table need not have it.
    merged["exclude"] = [name for name in options.exclude if fold(name) not in inputs.lost]
    return {name: x for name, x in merged.items() if name in given or x not in ([], {})}


def _inherited(like: Version, options: TrainOptions, given: dict[str, Any]) -> dict[str, Any]:
    """The version's options, but for those that the given ones contradict."""
    inherited = {name: x for name, x in like.options.items() if name not in _NEVER_INHERITED}
    inherited |= {name: getattr(like, name) for name in ("on_unknown", "na_values")}
    inherited["threshold"] = like.threshold_rule or like.threshold
    inherited |= {name: getattr(like, name) for name in _SCALE if like.points is not None}
    inherited["form"] = like.fit.requested_form if like.fit else "linear"
    if fold(like.target) == fold(given["target"]) and not _asks_the_same(like, options):
        inherited = _for_another_outcome(inherited, like, options)
    overridden = _overridden(given)
    return {name: x for name, x in inherited.items() if name not in overridden}


class _Inputs:
    """A version's inputs, as new options change them. The sets hold folded names."""

    def __init__(self, like: Version, options: TrainOptions) -> None:
        self._like, self._options = like, options
        earlier, retyped = [f.name for f in like.features], named_in(options, *TYPE_OPTIONS)
        dates = {fold(f.name) for f in like.features if f.type == "date"}
        self._dates = dates - _folded(options, "exclude")
        self._removed = _folded(options, "exclude", *ROLE_OPTIONS) - set(map(fold, retyped))
        self._removed -= _folded(options, "time") & self._dates  # a date may be the time as well
        self._numbers = _folded(options, *NUMBER_OPTIONS)
        if options.offset:  # a column that was only the offset goes when another takes its place
            offsets = {fold(e.inputs[0]) for e in like.effects if e.kind == "offset"}
            others = (name for e in like.effects if e.kind != "offset" for name in e.inputs)
            self._removed |= offsets - self._numbers - set(map(fold, [*others, *retyped]))
        staying = [name for name in [*earlier, *retyped] if fold(name) not in self._removed]
        self.names = list(dict.fromkeys(options.features or staying))
        self._used = set(map(fold, self.names))
        self._not_retyped = self._used - set(map(fold, retyped))
        self.lost = set(map(fold, earlier)) - self._used

    def still_of_type(self, kind: str) -> list[str]:
        same = self._not_retyped - self._numbers
        return [f.name for f in self._like.features if f.type == kind and fold(f.name) in same]

    def without_what_changed(self, inherited: dict[str, Any]) -> dict[str, Any]:
        """The options without the columns that are gone, or have another type or role."""
        options, kept = self._options, dict(inherited)
        for name in kept.keys() & set(NUMBER_OPTIONS):
            if isinstance(columns := kept[name], list):
                stay = self._not_retyped - _folded(options, "offset", *_OPPOSITES.get(name, ()))
                kept[name] = [column for column in columns if fold(column) in stay]
            elif columns and fold(columns) in self._removed:
                del kept[name]
        taken = self._removed | (self._used - _folded(options, "dates") - self._dates)
        for name in ("group", "time", *WEIGHT_OPTIONS):
            if fold(kept.get(name, "")) in taken:
                kept.pop(name, None)
        pairs, references = kept.get("interactions", []), kept.get("reference", {})
        kept["interactions"] = [x for x in pairs if self.lost.isdisjoint(map(fold, _factors(x)))]
        categories = self._used - self._numbers
        kept["reference"] = {name: x for name, x in references.items() if fold(name) in categories}
        return kept


def _factors(interaction: str) -> list[str]:
    return interaction.replace("*", ":").split(":")


def _overridden(given: dict[str, Any]) -> set[str]:
    """The inherited options that would contradict those that are given."""
    names = set(WEIGHT_OPTIONS) if given.keys() & set(WEIGHT_OPTIONS) else set()
    if "penalty" in given or given.get("form") in ("curves", "pairs", "steps"):
        names |= {"penalty", "strength", "l1_ratio"}
    if given.get("form") in ("curves", "pairs", "steps"):
        names.add("solver")
    if given.get("form") == "steps":
        names |= {"log", "interactions", "offset"}
    if given.keys() & {"penalty", "strength", "solver"}:
        names.add("form")
    return names
