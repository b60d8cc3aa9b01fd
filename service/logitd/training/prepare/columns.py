"""Deciding, from its survey, which type of input a column is, or why it is none."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from logitd.errors import Invalid, Problem, TooLarge
from logitd.model.inputs.date import PARTS
from logitd.model.spelling import EITHER_WAY
from logitd.model.version import Note
from logitd.model.words import split_words
from logitd.phrases import quote
from logitd.tables.cells import either_way
from logitd.training.prepare import naming
from logitd.training.prepare.roles import Roles
from logitd.training.prepare.survey import FEW_VALUES, MOST_TEXTS, ColumnSurvey, Survey
from logitd.training.recipe import NUMBER_OPTIONS, named_in

_ROWS_FOR_A_GUESS = 20
_ROWS_PER_LEVEL = 30  # a store_id with so many rows to a store is a category
_REPEATED_ROWS = 0.02  # an identifier may repeat so often, where a row was entered twice
_FEW_DATES = 50
_AS_NUMBER = "To use it, name it in numeric=."
_AS_CATEGORY = "To use it, name it in categorical=, and set min_level_rows=0 to keep rare levels."
_AS_TEXT = "To use its words, name it in text=."
_LARGEST_NUMBER = 1e100  # its square, summed over any table, stays finite
_SMALLEST_RANGE = 1e-190  # a coefficient for it stays within what a version can hold
_BOUND = re.compile(r"\s*([<>≤≥]=?\s*\d+|\d+\s*(\+|or more))\s*")
# A spreadsheet's days, digits such as 20240131, and Unix time in seconds and in milliseconds.
_DATE_RANGES = [(10_000, 70_000), (19000101, 21001231), (6e8, 3e9), (6e11, 3e12)]
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_MONTH_NAME = "(" + "|".join(f"{name}|{name[:3]}" for name in PARTS["month"].labels) + ")"
"""In English and nothing more, since `Market-12` or `Novel 2021` is no month."""
_YEAR = r"(19|20)\d\d"
_ZONE = r"([a-z]{0,4} ?([-+]\d\d(:?\d\d)?)?)( utc| \([a-z ]+\))?"
_CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?"
_TIME_OF_DAY = rf"{_CLOCK}(z|utc|gmt|[-+]\d\d:?\d\d)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}"
    rf"|([a-z]+,? )?(\d\d?[-. ]*{_MONTH}[-., ]*\d\d(\d\d)?|{_MONTH}\.? \d\d?,? \d{{4}})"
)
_PERIOD = (  # a month, a quarter or a week
    rf"{_YEAR}([-/m](0[1-9]|1[0-2])|-{_MONTH_NAME}|[- ]?q[1-4]|-?w[0-5]\d)"
    rf"|(0[1-9]|1[0-2])[-/]{_YEAR}|q[1-4][-/ ]{_YEAR}|{_MONTH_NAME}(-\d\d|[- ]{_YEAR})"
)
_UNIX_DATE = rf"[a-z]{{3}} {_MONTH} +\d\d? {_CLOCK}{_ZONE} ?{_YEAR}"
_DATE = re.compile(
    rf"({_DAY})([t, ]+{_CLOCK}{_ZONE})?|{_PERIOD}|{_UNIX_DATE}|{_TIME_OF_DAY}", re.IGNORECASE
)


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


@dataclass
class Choice:
    types: dict[str, str] = field(default_factory=dict)
    """The inputs, in the table's order."""
    left_out: dict[str, Reason] = field(default_factory=dict)
    group: str | None = None
    """The column that was named as the group, or else an identifier that repeats."""
    dates: list[str] = field(default_factory=list)
    """The columns of dates that might be the time: the finest first, and dates of birth last."""

    def of_type(self, kind: str) -> list[str]:
        return [name for name, chosen in self.types.items() if chosen == kind]


def no_inputs(left_out: dict[str, Reason]) -> Problem:
    reasons = " ".join(reason.note(name).message for name, reason in list(left_out.items())[:10])
    detail = f"The table has no usable column beside the target. {reasons}"
    return Invalid("no_features", detail.strip())


def choose_inputs(survey: Survey, roles: Roles) -> Choice:
    choice = Choice()
    for name in roles.candidates:
        column = survey[name]
        reason = None if name == roles.options.offset else _why_constant(column)
        if not reason and name not in roles.named:
            reason = _why_by_form(name, column) or _why_by_values(name, column, bool(roles.weights))
        if reason:
            choice.left_out[name] = reason
        else:
            choice.types[name] = roles.types.get(name) or _type(name, column, name in roles.named)
    if not choice.types:
        _use_last_resort(choice, survey)
    elif not roles.named and all(holds_prose(survey[name]) for name in choice.types):
        choice.types = dict.fromkeys(choice.types, "text")
    _check_types(choice, survey, roles)

    others = {name: survey[name] for name in [*choice.left_out, *roles.spare]}
    choice.group = roles.options.group or _repeating_identifier(others)
    dated = [name for name, column in others.items() if holds_dates(name, column)]
    dated += choice.of_type("date")
    dated = [name for name in dated if not holds_clock_times(survey[name])]
    choice.dates = sorted(dated, key=lambda n: (naming.is_birth(n), -_distinct(survey[n]), n))
    return choice


def _type(name: str, column: ColumnSurvey, is_named: bool) -> str:
    if holds_numbers(column):
        return "category" if not is_named and _identifies(name, column) else "number"
    if is_named and len(column.texts) > _FEW_DATES and holds_dates(name, column):
        return "date"
    is_prose = len(column.texts) > column.words / 2 and holds_prose(column)
    return "text" if is_named and is_prose else "category"


def _use_last_resort(choice: Choice, survey: Survey) -> None:
    """Free text is used if nothing else can be, and a guess never removes the last input."""
    guessed = [name for name, reason in choice.left_out.items() if reason.is_guess]
    if not guessed:
        raise no_inputs(choice.left_out)
    prose = [name for name in guessed if holds_prose(survey[name])]
    for name in prose or guessed[-1:]:
        choice.types[name] = "text" if prose else _type(name, survey[name], False)
        del choice.left_out[name]


def _check_types(choice: Choice, survey: Survey, roles: Roles) -> None:
    for option in NUMBER_OPTIONS:
        for name in named_in(roles.options, option):
            if (kind := choice.types.get(name, "number")) != "number":
                detail = f"{quote(name)} is a {kind}, and {option}= takes only numbers."
                raise Invalid.about(name, "invalid_option", detail)
    for name in choice.of_type("number"):
        require_numbers(name, survey[name])
    for name in choice.of_type("category"):
        if len(survey[name].texts) > MOST_TEXTS:
            detail = f"Column {quote(name)} has over {MOST_TEXTS:,} distinct texts. Exclude it."
            raise TooLarge("too_many_terms", detail)


def _why_constant(column: ColumnSurvey) -> Reason | None:
    if not (filled := column.numbers + column.words):
        return Reason("constant", "it has no values")
    if filled == column.rows and len(column.few_numbers) + len(column.texts) == 1:
        return Reason("constant", "it has one value throughout")
    return None


def _why_by_form(name: str, column: ColumnSurvey) -> Reason | None:
    """Where the column's name, or the form of its cells, says that it is no input."""
    if holds_dates(name, column):
        if holds_clock_times(column):
            advice = "To use it, join it to its date, and name that column in dates=."
            return Reason("date", "it holds times of day", advice)
        advice = "Name it in time= to hold out the latest rows"
        if column.words or 19e6 < column.low < 22e6:  # a count of days or seconds has no clock
            advice += ", or in dates= to use its hour, weekday and month"
        return Reason("date", "it holds dates or times", f"{advice}.")
    if not column.numbers and holds_lists(column):
        return Reason("nested", "it holds lists or objects, not single values")
    if naming.is_row_index(name) and _counts_rows(name, column):
        return Reason("identifier", "it is an index of the rows", _AS_NUMBER)
    if _identifies(name, column) and not _is_category(name, column):
        advice = _AS_CATEGORY if column.words else _AS_NUMBER
        return Reason("identifier", "it is named like an identifier", advice)
    if naming.is_person(name) and column.words and len(column.texts) == column.words:
        return Reason("identifier", "it names each row")
    return None


def _why_by_values(name: str, column: ColumnSurvey, is_weighted: bool) -> Reason | None:
    """Where the column is probably no input, by a guess from its values."""
    if column.rows < _ROWS_FOR_A_GUESS:
        return None
    if holds_numbers(column):
        is_dense = column.high - column.low < 1.2 * column.rows and column.numbers == column.rows
        counts = column.rising or column.falling or column.low in (0, 1)
        if column.whole and not column.repeated and is_dense and counts:
            return Reason("identifier", "it numbers the rows", _AS_NUMBER, True)
        is_distinct = column.whole and column.repeated <= _REPEATED_ROWS * column.numbers
        if is_distinct and naming.may_be_identifier(name):
            why = "it is named like an identifier, and its values are distinct"
            return Reason("identifier", why, _AS_NUMBER, True)
        return None
    if len(column.texts) > MOST_TEXTS:
        return Reason("identifier", f"it has over {MOST_TEXTS:,} distinct texts", _AS_TEXT, True)
    distinct = len({text.strip().casefold() for text in column.texts}) + column.distinct
    if distinct <= (column.words + column.numbers) / 2:
        return None
    if holds_prose(column):
        return Reason("identifier", "it is free text", _AS_TEXT, True)
    if is_weighted:  # a row may stand for many
        return None
    return Reason("identifier", "over half of its texts are distinct", _AS_CATEGORY, True)


def _counts_rows(name: str, column: ColumnSurvey) -> bool:
    """An index starts again in each of several tables that were joined, and so repeats.

    A few values under a word such as `index` may well be a rating.
    """
    is_unnamed = name.lower().startswith(("(column", "unnamed"))
    counts = column.whole and column.numbers == column.rows and column.low in (0, 1)
    return counts and (is_unnamed or column.high > FEW_VALUES)


def _identifies(name: str, column: ColumnSurvey) -> bool:
    if naming.is_bare_subject(name):
        return column.whole and _distinct(column) > FEW_VALUES and holds_codes(column)
    return column.whole and naming.is_identifier(name)


def _distinct(column: ColumnSurvey) -> int:
    return column.distinct + len(column.texts)


def _is_category(name: str, column: ColumnSurvey) -> bool:
    """Whether an identifier has so few values that it is a code, and new ones are not expected."""
    distinct, filled = _distinct(column), column.numbers + column.words
    if distinct <= (4 if naming.is_subject(name) else FEW_VALUES):
        return filled >= 3 * distinct
    return not naming.is_subject(name) and filled >= _ROWS_PER_LEVEL * distinct


def _repeating_identifier(columns: dict[str, ColumnSurvey]) -> str | None:
    """Of several, a subject's comes first, and then the one with the largest groups."""
    found = []
    for name, column in columns.items():
        repeated = column.repeated
        if len(column.texts) <= MOST_TEXTS:
            repeated += column.words - len(column.texts)
        repeats = repeated >= 0.05 * column.rows and _distinct(column) > 4
        if repeats and _identifies(name, column) and not _is_category(name, column):
            found.append((not naming.is_subject(name), _distinct(column), name))
    return min(found)[-1] if found else None


def holds_numbers(column: ColumnSurvey) -> bool:
    """Perhaps with slips. Codes with leading zeros are no numbers."""
    if column.padded and column.whole:
        return False
    return _has_slips(column) if column.words else column.numbers > 0


def _has_slips(column: ColumnSurvey) -> bool:
    """Whether the cells that are no numbers are a tenth at most, one cell, or a few codes."""
    texts = column.some_texts()
    doubtful = sum(count for text, count in texts if re.match(EITHER_WAY, text))
    are_levels = not doubtful and all(n >= 3 or _BOUND.fullmatch(text) for text, n in texts)
    if are_levels and len(column.few_numbers) <= FEW_VALUES:  # such as 0, 1, 2 and 3+
        return False
    numbers = column.numbers + column.words * doubtful / sum(count for _, count in texts)
    return (
        numbers >= 0.9 * (column.numbers + column.words)
        or (column.words == 1 and numbers >= 3)
        or (len(column.texts) <= 3 and len(column.few_numbers) > FEW_VALUES)
    )


def holds_dates(name: str, column: ColumnSurvey) -> bool:
    if column.numbers > column.words:
        in_range = any(low <= column.low and column.high <= high for low, high in _DATE_RANGES)
        return in_range and naming.is_date(name)
    return _mostly([bool(_DATE.fullmatch(text.strip())) for text, _ in column.some_texts()], 0.9)


def holds_clock_times(column: ColumnSurvey) -> bool:
    """Times of day, with no date."""
    texts = (text.strip().lower() for text, _ in column.some_texts())
    return _mostly([bool(re.fullmatch(_TIME_OF_DAY, text)) for text in texts], 0.9)


def holds_codes(column: ColumnSurvey) -> bool:
    """Whether the cells are numbers, or single words with a digit such as P017."""
    codes = [bool(re.fullmatch(r"\s*(?=\S*\d)\S+\s*", text)) for text, _ in column.some_texts()]
    return column.numbers > column.words or _mostly(codes, 0.9)


def holds_lists(column: ColumnSurvey) -> bool:
    return _mostly([text[0] + text[-1] in ("{}", "[]") for text, _ in column.some_texts()], 1)


def holds_prose(column: ColumnSurvey) -> bool:
    """Whether the cells have several words each, and are seldom the same."""
    if len(column.texts) <= min(50, column.words / 2):
        return False
    return _mostly([len(split_words(text[:200])) >= 3 for text, _ in column.some_texts()], 0.5)


def _mostly(answers: list[bool], share: float) -> bool:
    return bool(answers) and sum(answers) >= share * len(answers)


def require_numbers(name: str, column: ColumnSurvey) -> None:
    if column.first_word:
        row, text = column.first_word
        if re.match(EITHER_WAY, text):
            raise either_way(name, text)
        more = f" and {column.words - 1:,} more such cells" if column.words > 1 else ""
        detail = (
            f"Column {quote(name)} holds numbers, but has {quote(text)} in row {row + 1:,}{more}. "
            "Correct it, list it in na_values= if it means missing, or name the column in "
            "categorical= or exclude=. If a total or another table starts there, delete that."
        )
        raise Invalid.about(name, "not_a_number", detail, row)
    if column.numbers and max(-column.low, column.high) > _LARGEST_NUMBER:
        detail = f"Column {quote(name)} has a number beyond {_LARGEST_NUMBER:g}. Rescale it."
        raise Invalid.about(name, "not_a_number", detail)
    if 0 < column.high - column.low < _SMALLEST_RANGE:
        detail = f"Column {quote(name)} varies by less than {_SMALLEST_RANGE:g}. Rescale it."
        raise Invalid.about(name, "not_a_number", detail)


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
