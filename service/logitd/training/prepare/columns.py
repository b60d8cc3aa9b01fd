"""Choosing the columns: the roles that the options give, and then the inputs and their types."""

import itertools
from typing import Any, NamedTuple

from logitd.errors import Invalid, Problem, TooLarge
from logitd.model.spelling import find_columns, fold
from logitd.model.version import Note
from logitd.options import TrainOptions
from logitd.phrases import quote
from logitd.training.prepare.survey import FEW_VALUES, MOST_TEXTS, ColumnSurvey, Named, Survey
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
_ROWS_FOR_A_GUESS = 20
_ROWS_PER_LEVEL = 30  # a store_id with so many rows to a store is a category
_REPEATED_ROWS = 0.02  # an identifier may repeat so often, where a row was entered twice
_FEW_DATES = 50
_AS_NUMBER = "To use it, name it in numeric=."
_AS_CATEGORY = "To use it, name it in categorical=, and set min_level_rows=0 to keep rare levels."
_AS_TEXT = "To use its words, name it in text=."


# What the options say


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
        self.spare = [
            name
            for name in sorted(set(free).difference(self.candidates))
            if Named.IDENTIFIER.fits(name) or Named.PERHAPS_DATE.fits(name) or name in earlier
        ]
        """Other columns that may turn out to be the group or the time."""


def _within(name: str, names: list[str]) -> list[str]:
    """A name that no column has may be that of a nested object, and stands for its columns."""
    if name in names:
        return [name]
    return [column for column in names if column.startswith(f"{name}.")] or [name]


def _settled_types(candidates: list[str], options: TrainOptions, recipe: Recipe) -> dict[str, str]:
    postal = set(filter(Named.POSTAL.fits, candidates)) - set(named_in(options, *NUMBER_OPTIONS))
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


# What the cells say


class Reason(NamedTuple):
    """Why a column is no input."""

    code: str
    why: str
    advice: str = ""
    is_guess: bool = False
    """Whether only its values speak against it."""

    def note(self, name: str) -> Note:
        message = f"{quote(name)} was left out: {self.why}. {self.advice}".strip()
        return Note(code=self.code, column=name, message=message)


class Choice:
    """Which columns are inputs, and which others may be the group or the time."""

    def __init__(self, survey: Survey, roles: Roles) -> None:
        self.types: dict[str, str] = {}
        """The inputs, in the table's order."""
        self.left_out: dict[str, Reason] = {}
        for name in roles.candidates:
            column = survey[name]
            reason = None if name == roles.options.offset else _why_constant(column)
            if not reason and name not in roles.named:
                reason = _why_by_form(column) or _why_by_values(column, bool(roles.weights))
            if reason:
                self.left_out[name] = reason
            else:
                self.types[name] = roles.types.get(name) or _type(column, name in roles.named)
        if not self.types:
            self._use_last_resort(survey)
        elif not roles.named and all(survey[name].holds_prose for name in self.types):
            self.types = dict.fromkeys(self.types, "text")
        self._check_types(survey, roles)

        others = [survey[name] for name in [*self.left_out, *roles.spare]]
        self.group = roles.options.group or _repeating_identifier(others)
        """The column that was named as the group, or else an identifier that repeats."""
        dated = [column for column in others if column.holds_dates]
        dated += [survey[name] for name in self.of_type("date")]
        dated.sort(key=lambda column: (Named.BIRTH.fits(column.name), -column.values, column.name))
        self.dates = [column.name for column in dated if not column.holds_times_of_day]
        """The columns that might be the time: the finest first, and dates of birth last."""

    def of_type(self, kind: str) -> list[str]:
        return [name for name, chosen in self.types.items() if chosen == kind]

    def _use_last_resort(self, survey: Survey) -> None:
        """Free text is used if nothing else can be, and a guess never removes the last input."""
        guessed = [name for name, reason in self.left_out.items() if reason.is_guess]
        if not guessed:
            raise no_inputs(self.left_out)
        prose = [name for name in guessed if survey[name].holds_prose]
        for name in prose or guessed[-1:]:
            self.types[name] = "text" if prose else _type(survey[name], is_named=False)
            del self.left_out[name]

    def _check_types(self, survey: Survey, roles: Roles) -> None:
        for option in NUMBER_OPTIONS:
            for name in named_in(roles.options, option):
                if (kind := self.types.get(name, "number")) != "number":
                    detail = f"{quote(name)} is a {kind}, and {option}= takes only numbers."
                    raise Invalid.about(name, "invalid_option", detail)
        for name in self.of_type("number"):
            survey[name].require_numbers()
        for name in self.of_type("category"):
            if len(survey[name].texts) > MOST_TEXTS:
                detail = f"Column {quote(name)} has over {MOST_TEXTS:,} distinct texts. Exclude it."
                raise TooLarge("too_many_terms", detail)


def no_inputs(left_out: dict[str, Reason]) -> Problem:
    reasons = " ".join(reason.note(name).message for name, reason in list(left_out.items())[:10])
    detail = f"The table has no usable column beside the target. {reasons}"
    return Invalid("no_features", detail.strip())


def _type(column: ColumnSurvey, is_named: bool) -> str:
    if column.holds_numbers:
        return "category" if not is_named and _identifies(column) else "number"
    if is_named and len(column.texts) > _FEW_DATES and column.holds_dates:
        return "date"
    is_prose = len(column.texts) > column.words / 2 and column.holds_prose
    return "text" if is_named and is_prose else "category"


def _why_constant(column: ColumnSurvey) -> Reason | None:
    if not column.filled:
        return Reason("constant", "it has no values")
    if column.filled == column.rows and len(column.few_numbers) + len(column.texts) == 1:
        return Reason("constant", "it has one value throughout")
    return None


def _why_by_form(column: ColumnSurvey) -> Reason | None:
    """Where the column's name, or the form of its cells, says that it is no input."""
    if column.holds_dates:
        if column.holds_times_of_day:
            advice = "To use it, join it to its date, and name that column in dates=."
            return Reason("date", "it holds times of day", advice)
        advice = "Name it in time= to hold out the latest rows"
        if column.words or 19e6 < column.low < 22e6:  # a count of days or seconds has no clock
            advice += ", or in dates= to use its hour, weekday and month"
        return Reason("date", "it holds dates or times", f"{advice}.")
    if column.holds_lists:
        return Reason("nested", "it holds lists or objects, not single values")
    if Named.ROW_INDEX.fits(column.name) and _counts_rows(column):
        return Reason("identifier", "it is an index of the rows", _AS_NUMBER)
    if _identifies(column) and not _is_category(column):
        advice = _AS_CATEGORY if column.words else _AS_NUMBER
        return Reason("identifier", "it is named like an identifier", advice)
    if Named.PERSON.fits(column.name) and column.words and len(column.texts) == column.words:
        return Reason("identifier", "it names each row")
    return None


def _why_by_values(column: ColumnSurvey, is_weighted: bool) -> Reason | None:
    """Where the column is probably no input, by a guess from its values."""
    if column.rows < _ROWS_FOR_A_GUESS:
        return None
    if column.holds_numbers:
        is_dense = column.high - column.low < 1.2 * column.rows and column.numbers == column.rows
        counts = column.rising or column.falling or column.low in (0, 1)
        if column.whole and not column.repeated and is_dense and counts:
            return Reason("identifier", "it numbers the rows", _AS_NUMBER, True)
        is_distinct = column.whole and column.repeated <= _REPEATED_ROWS * column.numbers
        if is_distinct and Named.PERHAPS_IDENTIFIER.fits(column.name):
            why = "it is named like an identifier, and its values are distinct"
            return Reason("identifier", why, _AS_NUMBER, True)
        return None
    if len(column.texts) > MOST_TEXTS:
        return Reason("identifier", f"it has over {MOST_TEXTS:,} distinct texts", _AS_TEXT, True)
    distinct = len({text.strip().casefold() for text in column.texts}) + column.distinct
    if distinct <= column.filled / 2:
        return None
    if column.holds_prose:
        return Reason("identifier", "it is free text", _AS_TEXT, True)
    if is_weighted:  # a row may stand for many
        return None
    return Reason("identifier", "over half of its texts are distinct", _AS_CATEGORY, True)


def _counts_rows(column: ColumnSurvey) -> bool:
    """An index starts again in each of several tables that were joined, and so repeats.

    A few values under a word such as `index` may well be a rating.
    """
    is_unnamed = column.name.lower().startswith(("(column", "unnamed"))
    counts = column.whole and column.numbers == column.rows and column.low in (0, 1)
    return counts and (is_unnamed or column.high > FEW_VALUES)


def _identifies(column: ColumnSurvey) -> bool:
    if Named.BARE_SUBJECT.fits(column.name):
        return column.whole and column.values > FEW_VALUES and column.holds_codes
    return column.whole and Named.IDENTIFIER.fits(column.name)


def _is_category(column: ColumnSurvey) -> bool:
    """Whether an identifier has so few values that it is a code, and new ones are not expected."""
    is_subject = Named.SUBJECT.fits(column.name)
    if column.values <= (4 if is_subject else FEW_VALUES):
        return column.filled >= 3 * column.values
    return not is_subject and column.filled >= _ROWS_PER_LEVEL * column.values


def _repeating_identifier(columns: list[ColumnSurvey]) -> str | None:
    """Of several, a subject's comes first, and then the one with the largest groups."""
    found = []
    for column in columns:
        repeated = column.repeated
        if len(column.texts) <= MOST_TEXTS:
            repeated += column.words - len(column.texts)
        repeats = repeated >= 0.05 * column.rows and column.values > 4
        if repeats and _identifies(column) and not _is_category(column):
            found.append((not Named.SUBJECT.fits(column.name), column.values, column.name))
    return min(found)[-1] if found else None


def require_usual_weights(name: str, largest: float) -> None:
    """Curves are fitted in single precision, which has no room for the squares of others."""
    if largest > 0 and not 1e-12 <= largest <= 1e12:
        detail = (
            f"The largest weight in {quote(name)} is {largest:.3g}, and must be from 1e-12 to "
            "1e12. Divide the weights by their average."
        )
        raise Invalid.about(name, "invalid_weights", detail)


def bad_weights(name: str) -> Invalid:
    detail = f"The weights in {quote(name)} must be numbers from 0 up, with none missing."
    return Invalid.about(name, "invalid_weights", detail)
