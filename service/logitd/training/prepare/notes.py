"""The notes on rows that were dropped, and on how the inputs were read."""

from collections.abc import Iterator

from logitd.model.inputs import AnyInput
from logitd.model.version import Note
from logitd.options import NA_VALUES
from logitd.phrases import counted, listing, quote
from logitd.training.prepare.profile import TableProfile
from logitd.training.prepare.survey import ColumnSurvey

_DEFAULT_SPELLINGS = {spelling.lower() for spelling in NA_VALUES if spelling}
_WHY_DROPPED = {
    "no_target": "the target has no value",
    "other_outcome": "the target is neither the positive nor the negative outcome",
    "zero_weight": "the weight is zero",
    "missing_dropped": "{column} has no value, and missing=drop is set",
}


def dropped_notes(used: TableProfile) -> Iterator[Note]:
    for (code, name), count in used.dropped.items():
        why = _WHY_DROPPED[code].format(column=quote(name))
        message = f"Dropped {counted(count, 'row')}: {why}."
        yield Note(code=code, column=name, message=message)


def input_notes(feature: AnyInput, column: ColumnSurvey, is_named: bool) -> Iterator[Note]:
    """`is_named` says whether an option gave the input its type."""

    def note(code: str, message: str) -> Note:
        return Note(code=code, column=feature.name, message=f"{quote(feature.name)} {message}")

    if feature.missing_rate:
        blank = counted(column.rows - column.numbers - column.words, "row")
        message = f"is missing in {blank}. There it counts as average, with a term for that."
        if spellings := sorted(x for x in column.blanks if x.lower() in _DEFAULT_SPELLINGS):
            message += (
                f" {listing(spellings)} was read as missing. If that is a real value, set "
                "na_values= to the spellings that do mean missing, or to nothing."
            )
        yield note("missing_values", message)
    if feature.type == "category" and feature.pooled:
        yield note("levels_pooled", "has many levels, so the rare ones were pooled as (other).")
    if feature.type == "category" and feature.retired:
        lost = f"lacks {listing(feature.retired)}, which the earlier version accepts."
        yield note("levels_retired", f"{lost} Callers who send that get the average.")
    few = len(column.few_numbers)
    if feature.type == "number" and column.whole and 2 < few <= min(10, column.numbers / 4):
        used = f"has only {few} whole values and is used as a number."
        yield note("maybe_categorical", f"{used} If they are codes, name it in categorical=.")
    if feature.type == "text" and not is_named:
        stored = f"of which {len(feature.words):,} are stored"
        yield note("text_used", f"is free text, so it is used by its words, {stored}.")


def weights_notes(name: str | None, used: TableProfile) -> Iterator[Note]:
    if name and not 0.5 <= (mean := used.weights.sum() / used.rows.sum()) <= 1.5:
        message = (
            f"The weights in {quote(name)} average {mean:.3g}. As in R, standard errors take a "
            "weight for a number of observations. If it is one, name the column in counts=. If "
            "they are sampling weights, divide them by their average."
        )
        yield Note(code="weights_are_counts", column=name, message=message)
