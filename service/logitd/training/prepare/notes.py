"""The notes on dropped rows and on how the inputs were read, and the order of all notes."""

from collections.abc import Iterable, Iterator

from logitd.model.inputs import AnyInput
from logitd.model.version import Note
from logitd.options import NA_VALUES
from logitd.phrases import counted, listing, quote
from logitd.training.prepare.profile import TableProfile
from logitd.training.prepare.survey import ColumnSurvey, Survey

_DEFAULT_SPELLINGS = {spelling.lower() for spelling in NA_VALUES if spelling}
_WHY_DROPPED = {
    "no_target": "the target has no value",
    "other_outcome": "the target is neither the positive nor the negative outcome",
    "zero_weight": "the weight is zero",
}
_MOST_NAMED = 30
_MOST_IMPORTANT_FIRST = (
    # The model or its metrics may mislead.
    *("unseen_values", "possible_leak", "outcome_stops", "group_found", "time_found", "outliers"),
    *("positive_guessed", "ridge_used", "weights_are_counts", "repeated_rows", "few_groups"),
    # The table may not have been read as it was meant. Any other note is of this kind.
    ...,
    *("identifier", "date", "maybe_categorical"),
    # There is nothing to do.
    *("form_chosen", "may_bend", "no_standard_errors", "text_used"),
    *("missing_values", "levels_pooled", "constant", "repeated_terms"),
)


def arranged(notes: list[Note]) -> list[Note]:
    """First what would change the user's next step. Like notes on several columns become one."""
    alike: dict[tuple[str, str], list[Note]] = {}
    for note in notes:
        alike.setdefault((note.code, note.message.replace(quote(note.column), "")), []).append(note)
    ranks = {code: rank for rank, code in enumerate(_MOST_IMPORTANT_FIRST)}
    return sorted(map(_merged, alike.values()), key=lambda note: ranks.get(note.code, ranks[...]))


def _merged(notes: list[Note]) -> Note:
    first, columns = notes[0], [note.column for note in notes if note.column]
    if len(columns) < 2:
        return first
    message = f"{first.message} The same goes for {listing(columns[1:], _MOST_NAMED)}."
    return Note.about(columns, first.code, message)


def dropped_notes(used: TableProfile) -> Iterator[Note]:
    gaps = {}
    for (code, name), count in used.dropped.items():
        if code == "missing_dropped":
            gaps[name] = count
        else:
            message = f"Dropped {counted(count, 'row')}: {_WHY_DROPPED[code]}."
            yield Note(code=code, column=name, message=message)
    if gaps:
        message = f"Dropped the rows with no value, as missing=drop is set: {_with_rows(gaps)}."
        yield Note.about(list(gaps), "missing_dropped", message)


def missing_notes(features: Iterable[AnyInput], survey: Survey) -> Iterator[Note]:
    columns = {feature.name: survey[feature.name] for feature in features if feature.missing_rate}
    if not columns:
        return
    gaps = {name: column.rows - column.numbers - column.words for name, column in columns.items()}
    message = f"A missing value counts as average, with a term for that: {_with_rows(gaps)}."
    blanks = {blank for column in columns.values() for blank in column.blanks}
    if spellings := sorted(x for x in blanks if x.lower() in _DEFAULT_SPELLINGS):
        message += (
            f" {listing(spellings)} was read as missing. If that is a real value, set "
            "na_values= to the spellings that do mean missing, or to nothing."
        )
    yield Note.about(list(gaps), "missing_values", message)


def _with_rows(counts: dict[str, int]) -> str:
    """Such as `'age' is missing in 177 rows, 'port' in 2 rows`."""
    first, *others = sorted(counts, key=lambda name: -counts[name])
    parts = [f"{quote(first)} is missing in {counted(counts[first], 'row')}"]
    parts += [f"{quote(name)} in {counted(counts[name], 'row')}" for name in others[:_MOST_NAMED]]
    more = f", and {len(others) - _MOST_NAMED:,} more" if len(others) > _MOST_NAMED else ""
    return ", ".join(parts) + more


def input_notes(feature: AnyInput, column: ColumnSurvey, is_named: bool) -> Iterator[Note]:
    """`is_named` says whether an option gave the input its type."""

    def note(code: str, message: str) -> Note:
        return Note(code=code, column=feature.name, message=f"{quote(feature.name)} {message}")

    if feature.type == "category" and feature.pooled:
        yield note("levels_pooled", "has many levels, so the rare ones were pooled as (other).")
    if feature.type == "category" and feature.retired:
        lost = f"lacks {listing(feature.retired)}, which the earlier version accepts."
        yield note("levels_retired", f"{lost} Callers who send that get the average.")
    few = len(column.few_numbers)
    if feature.type == "number" and column.whole and 2 < few <= min(10, column.numbers / 4):
        used = "has only a few whole values and is used as a number."
        yield note("maybe_categorical", f"{used} If they are codes, name it in categorical=.")
    if feature.type == "text" and not is_named:
        stored = f"of which {len(feature.words):,} are stored"
        yield note("text_used", f"is free text, so it is used by its words, {stored}.")
