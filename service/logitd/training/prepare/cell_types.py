"""What the form of a column's cells says of it: numbers, numbers with slips, dates or prose."""

import re

from logitd.errors import Invalid
from logitd.model.inputs.date import PARTS
from logitd.model.spelling import EITHER_WAY
from logitd.model.words import split_words
from logitd.phrases import quote
from logitd.tables.numbers import either_way
from logitd.training.prepare import naming
from logitd.training.prepare.survey import FEW_VALUES, ColumnSurvey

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
