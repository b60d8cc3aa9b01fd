"""The columns that the options name, as the table spells them, each in one role."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from logitd.errors import Invalid, TooLarge
from logitd.model.names import find_columns
from logitd.model.spelling import fold
from logitd.model.version import Note
from logitd.options import TrainOptions
from logitd.phrases import listing, quote
from logitd.training.prepare import naming
from logitd.training.recipe import (
    NUMBER_OPTIONS,
    ROLE_OPTIONS,
    TYPE_OPTIONS,
    WEIGHT_OPTIONS,
    Recipe,
    named_in,
)

_CALLED = {"target": "The target", "features": "The feature", "weights": "The weights"}
_INPUT_OPTIONS = ("features", *NUMBER_OPTIONS, "dates", "text")
_NO_PRODUCTS = (*ROLE_OPTIONS, "exclude", "offset", "dates", "text", "increasing", "decreasing")
# No column may be named by both options of a pair.
_CONFLICTS = [
    *itertools.combinations(ROLE_OPTIONS, 2),
    *itertools.combinations(TYPE_OPTIONS, 2),
    *itertools.product(NUMBER_OPTIONS, TYPE_OPTIONS),
    *itertools.product(_INPUT_OPTIONS, (*ROLE_OPTIONS, "exclude")),
    *itertools.product(["interactions"], _NO_PRODUCTS),
    *(("offset", name) for name in NUMBER_OPTIONS if name != "offset"),
    ("increasing", "decreasing"),
]


@dataclass(frozen=True)
class Roles:
    options: TrainOptions
    """With every column spelled as the table does."""
    target: str
    weights: str | None
    """The column of `weights`, `counts` or `trials`."""
    interactions: list[tuple[str, str]]
    candidates: list[str]
    """The columns that may become inputs."""
    named: set[str]
    """Those of them that are used whatever they look like."""
    types: dict[str, str]
    """The type of input that a column must become, where that is settled."""
    spare: list[str]
    """Other columns that may turn out to be the group or the time."""


def find_roles(names: list[str], recipe: Recipe, max_inputs: int) -> Roles:
    excluded = [column for name in recipe.options.exclude for column in _within(name, names)]
    options = _respelled(recipe.options.model_copy(update={"exclude": excluded}), names)
    interactions = [_split(pair, names) for pair in options.interactions]
    multiplied = [name for pair in interactions for name in pair]
    _check_conflicts(options.model_copy(update={"interactions": multiplied}))

    asked = dict.fromkeys([*named_in(options, *_INPUT_OPTIONS), *multiplied])
    taken = set(named_in(options, *ROLE_OPTIONS, "exclude")) - asked.keys()
    free = [name for name in names if name not in taken]
    candidates = list(asked) if options.features else free
    if len(candidates) > max_inputs:
        raise TooLarge(
            "too_many_terms",
            f"The model would have {len(candidates):,} inputs, over the limit of {max_inputs:,}. "
            "Choose some with features=, or raise LOGITD_MAX_INPUTS.",
        )
    earlier = (fit.group, fit.time) if recipe.like and (fit := recipe.like.fit) else ()
    spare = [
        name
        for name in sorted(set(free).difference(candidates))
        if naming.is_identifier(name) or naming.may_be_date(name) or name in earlier
    ]
    return Roles(
        options,
        named_in(options, "target")[0],
        next(iter(named_in(options, *WEIGHT_OPTIONS)), None),
        interactions,
        candidates,
        {*asked, *options.categorical, *options.reference},
        _settled_types(candidates, options, recipe),
        spare,
    )


def _within(name: str, names: list[str]) -> list[str]:
    """A name that no column has may be that of a nested object, and stands for its columns."""
    if name in names:
        return [name]
    return [column for column in names if column.startswith(f"{name}.")] or [name]


def _settled_types(candidates: list[str], options: TrainOptions, recipe: Recipe) -> dict[str, str]:
    postal = set(filter(naming.is_postal, candidates)) - set(named_in(options, *NUMBER_OPTIONS))
    numbers = set(map(fold, recipe.numbers))
    types = dict.fromkeys(postal, "category")
    types |= {name: "number" for name in candidates if fold(name) in numbers}
    types |= dict.fromkeys(options.reference, "category")
    for option, kind in TYPE_OPTIONS.items():
        types |= dict.fromkeys(getattr(options, option), kind)
    return {name: types[name] for name in candidates if name in types}


def _respelled(options: TrainOptions, names: list[str]) -> TrainOptions:
    changed: dict[str, Any] = {}
    for option in (*ROLE_OPTIONS, *_INPUT_OPTIONS, "exclude", "categorical", "reference"):
        if given := getattr(options, option):
            called = _CALLED.get(option, f"In {option}=, the column")
            found = find_columns(named_in(options, option), names, called)
            changed[option] = found[0] if isinstance(given, str) else found
            if isinstance(given, dict):
                changed[option] = dict(zip(found, given.values(), strict=True))
    return options.model_copy(update=changed)


def _split(pair: str, names: list[str]) -> tuple[str, str]:
    """At the colon, or R's star, that has a column on each side: a name may hold one too."""
    splits = [[pair[:at], pair[at + 1 :]] for at, mark in enumerate(pair) if mark in ":*"]
    known = set(map(fold, names))
    best = max(splits, key=lambda two: len(known.intersection(map(fold, two))), default=None)
    if best is None or fold(best[0]) == fold(best[1]):
        detail = f"The interaction {quote(pair)} must be of two different columns, as a:b."
        raise Invalid.about(pair, "invalid_option", detail)
    left, right = find_columns(best, names, "In interactions=, the column")
    return left, right


def _check_conflicts(options: TrainOptions) -> None:
    for one, other in _CONFLICTS:
        both = set(named_in(options, one)) & set(named_in(options, other))
        if other == "time":  # the time may be an input, as a date
            both -= set(options.dates)
        for name in both:
            detail = f"{quote(name)} is named in both {one}= and {other}=. Give it one role."
            raise Invalid.about(name, "invalid_option", detail)


def new_column_notes(names: list[str], roles: Roles, recipe: Recipe) -> Iterator[Note]:
    """`like` takes a version's inputs, and so passes over a column that its table lacked."""
    if like := recipe.like:
        known = [*roles.candidates, *named_in(roles.options, *ROLE_OPTIONS, "exclude")]
        known += [*(feature.name for feature in like.features), *like.left_out]
        known += [*like.options.get("exclude", []), *(note.column or "" for note in like.notes)]
        seen = set(map(fold, known))
        if new := [name for name in names if fold(name) not in seen]:
            message = (
                f"Version {like.version} has no input {listing(new)}, so like= left that out. "
                "To use it, list it in features= beside the other inputs."
            )
            yield Note(code="new_column", column=new[0], message=message)
