"""Each column's role, as far as the options and its name tell, before any cell is read."""

import itertools
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from logitd.errors import Invalid, TooLarge
from logitd.model.names import find_columns
from logitd.model.spelling import fold
from logitd.options import TrainOptions
from logitd.phrases import quote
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


class Roles:
    """The columns that the options name, as the table spells them, each in one role."""

    def __init__(self, names: list[str], recipe: Recipe, max_inputs: int) -> None:
        excluded = [column for name in recipe.options.exclude for column in _within(name, names)]
        options = _respelled(recipe.options.model_copy(update={"exclude": excluded}), names)
        self.options, self.target = options, named_in(options, "target")[0]
        self.weights = next(iter(named_in(options, *WEIGHT_OPTIONS)), None)
        """The column of `weights`, `counts` or `trials`."""
        self.interactions = [_split(pair, names) for pair in options.interactions]
        multiplied = [name for pair in self.interactions for name in pair]
        _check_conflicts(options.model_copy(update={"interactions": multiplied}))

        asked = dict.fromkeys([*named_in(options, *_INPUT_OPTIONS), *multiplied])
        taken = set(named_in(options, *ROLE_OPTIONS, "exclude")) - asked.keys()
        free = [name for name in names if name not in taken]
        self.candidates = list(asked) if options.features else free
        """The columns that may become inputs."""
        if (count := len(self.candidates)) > max_inputs:
            raise TooLarge(
                "too_many_terms",
                f"The model would have {count:,} inputs, over the limit of {max_inputs:,}. "
                "Choose some with features=, or raise LOGITD_MAX_INPUTS.",
            )
        self.named = {*asked, *options.categorical, *options.reference}
        """Those of them that are used whatever they look like."""
        self.types = _settled_types(self.candidates, options, recipe)
        """The type of input that a column must become, where that is settled."""
        earlier = (fit.group, fit.time) if recipe.like and (fit := recipe.like.fit) else ()
        others = sorted(set(free).difference(self.candidates))
        self.spare = [n for n in others if is_identifier(n) or may_be_date(n) or n in earlier]
        """Other columns that may turn out to be the group or the time."""


def _within(name: str, names: list[str]) -> list[str]:
    """A name that no column has may be that of a nested object, and stands for its columns."""
    if name in names:
        return [name]
    return [column for column in names if column.startswith(f"{name}.")] or [name]


def _settled_types(candidates: list[str], options: TrainOptions, recipe: Recipe) -> dict[str, str]:
    postal = set(filter(is_postal, candidates)) - set(named_in(options, *NUMBER_OPTIONS))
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


# What a name says of its column. Names are matched as lower-case words: "passenger id".


@lru_cache(10_000)
def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", " ", re.sub("[#№]$", " no", name))
    return " ".join(re.findall(r"[^\W_]+", spaced)).lower()


def _named(*patterns: str) -> Callable[[str], bool]:
    either = re.compile("|".join(patterns))
    return lambda name: bool(either.fullmatch(_words(name)))


_SUBJECTS = (
    "customer|cust|client|user|account|member|patient|passenger|employee|student|person|subject"
    "|participant|respondent|visitor|household|borrower|applicant"
)
_THINGS = (
    "order|invoice|record|row|case|transaction|loan|session|serial|product|item|phone|policy"
    "|contract|application"
)
_NUMBER = "(?:id|no|nr|num|number|key)"
_DATE = r"(?!.*\bto date)(.* )?(date|datetime|timestamp|time stamp|at|ts)|date .*"

is_bare_subject = _named(_SUBJECTS, "pid|uid|hhid|mrn")
"""Such as `patient` or `student`, which may as well be a yes or no, or a topic."""
_is_subject_id = _named(rf"(.* )?(?:{_SUBJECTS}) ?{_NUMBER}( [0-9]+)?", "id", "(.* )?e ?mail")
_is_other_id = _named(
    rf"(.* )?(id|uuid|guid|(?:{_THINGS}) ?{_NUMBER})( [0-9]+)?|id .*",
    "index|idx|nr|(s|sl|sr)? ?no|row ?names?|unnamed [0-9]+|index level [0-9]+",
)
may_be_identifier = _named(rf"(.* )?(?:{_NUMBER}|code|ref|reference)")
"""Such as `lead_number`, which is one if its values are distinct, and else may be a count."""
is_row_index = _named("column 1|index|unnamed 0( [0-9]+)?|(index )?level 0")
"""What pandas calls its index in a file."""
is_person = _named("(.* )?(name|surname)")
is_postal = _named("(.* )?(zip|zip ?code|postal|postal ?code|post ?code|plz|cep)( 5)?")
is_date = _named(_DATE)
may_be_date = _named(_DATE, "(.* )?(time|day|week|month|period|when|dt|created|recorded)")
"""Such as `time` or `month`, which may as well hold a duration."""
is_birth = _named(r".*\b(birth|born\b|dob\b).*")


def is_subject(name: str) -> bool:
    """Whether it identifies the kind of thing that a model is later asked about, new ones too."""
    return is_bare_subject(name) or _is_subject_id(name)


def is_identifier(name: str) -> bool:
    return name == "(column 1)" or is_subject(name) or _is_other_id(name)
