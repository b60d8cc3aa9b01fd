"""Deciding, from its survey, whether a column is a number, a category, or no input at all."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice

from logitd.errors import Invalid, Problem, TooLarge, quote
from logitd.model.spelling import EITHER_WAY
from logitd.model.version import Note
from logitd.tables.numbers import either_way
from logitd.training.levels import Vocabulary, spelling_notes
from logitd.training.survey import FEW_VALUES, MOST_TEXTS, ColumnSurvey, Survey

ROWS_FOR_A_GUESS = 20
_MOST_LABELS = 2000  # a store_id may be a category; a customer_id that repeats is not
_LARGEST_NUMBER = 1e100  # its square, summed over any table, stays finite

# Names are matched as lower-case words: "PassengerId" is "passenger id".
_OWNERS = (
    "customer|cust|client|user|account|order|invoice|member|patient|passenger|employee|student"
    "|person|subject|record|row|case|transaction|loan|session|serial|product|item|phone"
)
_ID_NAME = re.compile(
    rf"(.* )?(id|uuid|guid|(?:{_OWNERS}) ?(?:id|no|nr|num|number|key))( [0-9]+)?|id .*"
    r"|index|idx|unnamed [0-9]+|index level [0-9]+"
)
_PERSON_NAME = re.compile(r"(.* )?(name|surname|e ?mail)")
_POSTAL_NAME = re.compile(r"(.* )?(zip|zip ?code|postal|postal ?code|post ?code|plz|cep)( 5)?")
_DATE_NAME = re.compile(r"(?!.*\bto date)(.* )?(date|datetime|timestamp|time stamp|at|ts)|date .*")
# A spreadsheet's days, digits such as 20240131, and Unix time in seconds and in milliseconds.
_DATE_RANGES = [(10_000, 70_000), (19000101, 21001231), (6e8, 3e9), (6e11, 3e12)]
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|gmt|[-+]\d\d:?\d\d)?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{{4}}"
    rf"|(19|20)\d\d-(0[1-9]|1[0-2])|\d\d?[-. ]*{_MONTH}[-., ]*\d\d(\d\d)?"
    rf"|([a-z]+, )?{_MONTH}\.? \d\d?,? \d{{4}})([t, ]+{_CLOCK})?|{_CLOCK}",
    re.IGNORECASE,
)


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced)).lower()


def is_postal(name: str) -> bool:
    return bool(_POSTAL_NAME.fullmatch(_words(name)))


def needs_text(column: ColumnSurvey) -> bool:
    """Whether a column that was parsed for numbers is a category, whose spellings matter."""
    mixed = column.numbers and column.words and not _has_strays(column)
    return bool(mixed) or (column.padded and column.whole)


def _has_strays(column: ColumnSurvey) -> bool:
    """Whether a column is numbers but for slips: a tenth at most, one cell, or a few codes."""
    doubtful = sum(count for text, count in _some_texts(column) if re.match(EITHER_WAY, text))
    seen = sum(count for _, count in _some_texts(column))
    numbers = column.numbers + column.words * doubtful / max(seen, 1)
    return column.words > 0 and (
        numbers >= 0.9 * (column.numbers + column.words)
        or (column.words == 1 and numbers >= 3)
        or (len(column.texts) <= 3 and len(column.few_numbers) > FEW_VALUES)
    )


def _some_texts(column: ColumnSurvey) -> list[tuple[str, int]]:
    return list(islice(column.texts.items(), 200))


def require_numbers(name: str, column: ColumnSurvey) -> None:
    if column.first_word:
        row, text = column.first_word
        if re.match(EITHER_WAY, text):
            raise either_way(name, text)
        more = f" and {column.words - 1:,} more such cells" if column.words > 1 else ""
        detail = (
            f"Column {quote(name)} holds numbers, but has {quote(text)} in row {row + 1:,}{more}. "
            "Correct it, list it in na_values= if it means missing, or name the column in "
            "categorical= or exclude=."
        )
        raise Invalid("not_a_number", detail, [{"row": row, "column": name, "message": detail}])
    if column.numbers and max(-column.low, column.high) > _LARGEST_NUMBER:
        detail = f"Column {quote(name)} has a number beyond {_LARGEST_NUMBER:g}. Rescale it."
        raise Invalid("not_a_number", detail, [{"column": name, "message": detail}])


def bad_weights(name: str) -> Invalid:
    detail = f"The weights in {quote(name)} must be numbers from 0 up, with none missing."
    return Invalid("invalid_weights", detail, [{"column": name, "message": detail}])


@dataclass
class Choice:
    """The inputs, in the table's order. A number has no vocabulary."""

    inputs: dict[str, Vocabulary | None] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)


def left_out(name: str, code: str, reason: str, can_be_named: bool = True) -> Note:
    advice = " Name it in features= to use it." if can_be_named else ""
    return Note(code=code, column=name, message=f"{quote(name)} was left out: {reason}.{advice}")


def no_inputs(notes: list[Note]) -> Problem:
    reasons = " ".join(note.message for note in notes[:10] if "left out" in note.message)
    detail = f"The table has no usable column beside the target. {reasons}"
    return Invalid("no_features", detail.strip())


def choose_inputs(
    candidates: Survey,
    named: Collection[str],
    numbers: Collection[str],
    categories: Collection[str],
    copies: float,
) -> Choice:
    """`named` columns are used whatever they look like. `numbers` and `categories` fix types.

    `copies` is how many rows a row stands for, on average.
    """
    choice, suspects = Choice(), {}
    for name, column in candidates.items():
        note = _empty_or_constant(name, column) or (
            None if name in named else _by_kind(name, column)
        )
        if note:
            choice.notes.append(note)
            continue
        if name in numbers or (name not in categories and (column.numbers or _has_strays(column))):
            require_numbers(name, column)
        choice.inputs[name] = None
        if name not in named and (note := _by_values(name, column, copies)):
            suspects[name] = note
    if suspects and len(suspects) == len(choice.inputs):
        del suspects[next(reversed(suspects))]  # a guess never removes the last input
    for name, note in suspects.items():
        del choice.inputs[name]
        choice.notes.append(note)
    if not choice.inputs:
        raise no_inputs(choice.notes)

    for name in choice.inputs:
        column = candidates[name]
        if len(column.texts) > MOST_TEXTS:
            detail = f"Column {quote(name)} has over {MOST_TEXTS:,} distinct texts. Exclude it."
            raise TooLarge("too_many_terms", detail)
        if column.words:
            choice.inputs[name] = vocabulary = Vocabulary.of(column.texts)
            choice.notes += spelling_notes(name, vocabulary)
        elif column.whole and 2 < len(column.few_numbers) <= min(10, column.numbers / 4):
            message = (
                f"{quote(name)} has only {len(column.few_numbers)} whole values and is used as a "
                "number. If they are codes, name it in categorical=."
            )
            choice.notes.append(Note(code="maybe_categorical", column=name, message=message))
    return choice


def _empty_or_constant(name: str, column: ColumnSurvey) -> Note | None:
    if not column.numbers + column.words:
        return left_out(name, "constant", "it has no values", can_be_named=False)
    if (
        column.numbers + column.words == column.rows
        and len(column.few_numbers) + len(column.texts) == 1
    ):
        return left_out(name, "constant", "it has one value throughout", can_be_named=False)
    return None


def _by_kind(name: str, column: ColumnSurvey) -> Note | None:
    """Why a column is no input, where its name or the form of its cells says so."""
    words, texts = _words(name), _some_texts(column)
    unnamed = name == "(column 1)"
    if column.numbers > column.words:
        if column.whole and (unnamed or _ID_NAME.fullmatch(words)):
            return left_out(name, "identifier", "it is named like an identifier")
        dated = any(low <= column.low and column.high <= high for low, high in _DATE_RANGES)
        if dated and _DATE_NAME.fullmatch(words):
            return left_out(name, "date", "it holds dates")
        return None
    if sum(bool(_DATE.fullmatch(text.strip())) for text, _ in texts) >= 0.9 * len(texts):
        return left_out(name, "date", "it holds dates or times")
    if all(text[0] + text[-1] in ("{}", "[]") for text, _ in texts):
        return left_out(name, "nested", "it holds lists or objects, not single values")
    labelled = unnamed or _ID_NAME.fullmatch(words) or _PERSON_NAME.fullmatch(words)
    if labelled and len(column.texts) == column.words:
        return left_out(name, "identifier", "it names each row")
    if labelled and len(column.texts) > _MOST_LABELS:
        return left_out(name, "identifier", "it is named like an identifier, and has many values")
    return None


def _by_values(name: str, column: ColumnSurvey, copies: float) -> Note | None:
    """Why a column is probably no input, by a guess from its values."""
    if column.rows < ROWS_FOR_A_GUESS:
        return None
    if column.words:
        distinct = len({text.strip().casefold() for text in column.texts})
        if len(column.texts) > MOST_TEXTS:
            return left_out(name, "identifier", f"it has over {MOST_TEXTS:,} distinct texts", False)
        if distinct > column.words * copies / 2:
            return left_out(name, "identifier", "over half of its texts are distinct")
        return None
    n, first = column.rows, column.low
    counts_up = column.whole and first in (0, 1) and column.high - first + 1 == column.numbers == n
    mean, variance = first + (n - 1) / 2, (n * n - 1) / 12
    if (
        counts_up
        and column.total == n * mean
        and abs(column.squares / n / (variance + mean**2) - 1) < 1e-9
    ):
        return left_out(name, "identifier", "it numbers the rows")
    return None
