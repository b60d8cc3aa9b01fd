"""Notes on the table: dropped rows, how inputs were read, likely leaks, and their order."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np
from scipy.special import xlogy

from logitd.arrays import Floats
from logitd.gam.shards import Shards
from logitd.model.inputs import AnyInput
from logitd.model.version import Note
from logitd.options import NA_VALUES
from logitd.phrases import counted, listing, quote
from logitd.training.prepare.profile import TableProfile
from logitd.training.prepare.selection import Selector
from logitd.training.prepare.survey import ColumnSurvey, Parsed, Survey
from logitd.training.rows import Rows, RowSample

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
_COMMON_LEVEL = 20  # observations
_DECIDING_ODDS = 19
"""A level all but decides the target at such odds, if they are ten times the table's too."""
_MAY_LEAK = (
    "so it may be a leak: a fact that is not known until the outcome is. If so, name it in "
    "exclude=."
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


def find_leaks(
    parsed: Shards[Parsed],
    select: Selector,
    sample: RowSample,
    numbers: list[str],
    tables: Mapping[str, Floats],
) -> tuple[list[str], list[Note]]:
    """The columns that are seen to separate the outcomes, and a note on each number that does.

    `tables` holds each category's weights by level and outcome.
    """
    deciding = _splitting(numbers, _ranges(numbers, sample.rows))
    if deciding and not sample.is_whole:
        deciding = _splitting(deciding, parsed.sum(partial(_part_ranges, deciding, select)))
    one_sided = [name for name, table in tables.items() if len(table) > 2 and not table[:-1].all()]
    return [*deciding, *one_sided], list(map(_deciding_note, deciding))


def level_leak_notes(tables: Mapping[str, Floats]) -> Iterator[Note]:
    """`tables` holds each category's observations by level and outcome, before any are pooled."""
    for name, table in tables.items():
        table = table[table.any(axis=1)]
        sizes, outcomes = table.sum(axis=1), table.sum(axis=0)
        if len(table) < 2 or not outcomes.all():
            continue
        # A level of one row has one outcome whatever the column is.
        if not table.all(axis=1).any() and sizes.mean() >= 2:
            yield _deciding_note(name)
            continue
        odds = np.maximum(_DECIDING_ODDS, 10 * outcomes / outcomes[::-1])
        decides = (sizes[:, None] >= _COMMON_LEVEL) & (table >= odds * table[:, ::-1])
        # Of an outcome that nearly all rows have, many a level has little else.
        shares = (table * decides).sum(axis=0) / outcomes * (outcomes < 0.6 * outcomes.sum())
        if decides.sum() > 1 and shares.max() > 1 / 3:
            share = sizes[decides.any(axis=1)].sum() / sizes.sum()
            levels = f"{decides.sum():,} levels of {quote(name)}, with {share:.0%} of the rows,"
            yield _note(name, f"{levels} all but decide the target")


def _deciding_note(name: str) -> Note:
    return _note(name, f"{quote(name)} decides the target alone")


def _note(name: str, sign: str) -> Note:
    return Note(code="possible_leak", column=name, message=f"{sign}, {_MAY_LEAK}")


def _part_ranges(names: list[str], select: Selector, parsed: Parsed) -> list[Floats]:
    return _ranges(names, select(parsed).rows)


def _ranges(names: list[str], rows: Rows) -> list[Floats]:
    """(numbers, outcome, 2): the highest value, and the lowest negated."""
    sides = [np.flatnonzero(rows.response.signs == sign) for sign in (-1, 1)]

    def ends(values: Floats) -> list[float]:
        return [np.fmax.reduce(values, initial=-np.inf), -np.fmin.reduce(values, initial=np.inf)]

    return [np.array([[ends(rows.values[name][side]) for side in sides] for name in names])]


def _splitting(names: list[str], ranges: list[Floats]) -> list[str]:
    return [
        name
        for name, ends in zip(names, np.max(ranges, axis=0), strict=True)
        if np.isfinite(ends).all() and (ends[0, 0] < -ends[1, 1] or ends[1, 0] < -ends[0, 1])
    ]


def blank_leak_notes(missing: Mapping[str, Floats], outcomes: Floats) -> Iterator[Note]:
    """Where being blank multiplies the odds over sevenfold, well beyond chance.

    Both arguments count observations of each outcome: those with a blank, and all.
    """
    for name, blank in missing.items():
        table = np.array([blank, np.maximum(outcomes - blank, 0)])
        if not table.sum(axis=1).all():
            continue
        expected = np.outer(table.sum(axis=1), outcomes) / outcomes.sum()
        (a, b), (c, d) = table + 0.5
        if abs(math.log(a * d / (b * c))) > 2 and 2 * xlogy(table, table / expected).sum() > 15:
            there, elsewhere = table[:, 1] / table.sum(axis=1)
            sign = f"{there:.0%} of the rows are positive, against {elsewhere:.0%} elsewhere"
            yield _note(name, f"Where {quote(name)} is missing, {sign}")
