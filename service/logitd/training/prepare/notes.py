"""Notes on the table: dropped rows, how inputs were read, likely leaks, and their order."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial

import numpy as np
from scipy.special import xlogy

from logitd.arrays import Floats
from logitd.model.inputs import OTHER, AnyInput
from logitd.model.spelling import Vocabulary, fold
from logitd.model.version import Note, Version
from logitd.options import NA_VALUES
from logitd.phrases import counted, listing, quote
from logitd.training.prepare.columns import Roles
from logitd.training.prepare.selection import Dropped, Selection
from logitd.training.prepare.survey import ColumnSurvey, Survey
from logitd.training.recipe import ROLE_OPTIONS, named_in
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


def dropped_notes(dropped: Dropped) -> Iterator[Note]:
    gaps = {}
    for (code, name), count in dropped.items():
        if code == "missing_dropped":
            gaps[name] = count
        else:
            message = f"Dropped {counted(count, 'row')}: {_WHY_DROPPED[code]}."
            yield Note(code=code, column=name, message=message)
    if gaps:
        message = f"Dropped the rows with no value, as missing=drop is set: {_with_rows(gaps)}."
        yield Note.about(list(gaps), "missing_dropped", message)


def copies_notes(rows_per_observation: float) -> Iterator[Note]:
    if rows_per_observation > 1:
        message = (
            f"About {1 - 1 / rows_per_observation:.0%} of the rows are copies of other rows. A row "
            "is held out together with its copies, so that they do not flatter the metrics. If "
            "they are separate observations, give each row once, with its number in counts=."
        )
        yield Note(code="repeated_rows", message=message)


def new_column_notes(names: list[str], roles: Roles, like: Version | None) -> Iterator[Note]:
    """`like` takes a version's inputs, and so passes over a column that its table lacked."""
    if like:
        known = [*roles.candidates, *named_in(roles.options, *ROLE_OPTIONS, "exclude")]
        known += [*(feature.name for feature in like.features), *like.left_out]
        known += [*like.options.get("exclude", []), *(note.column or "" for note in like.notes)]
        known += ["id", "time"] if roles.options.recorded else []  # a record's own
        seen = set(map(fold, known))
        if new := [name for name in names if fold(name) not in seen]:
            message = (
                f"Version {like.version} has no input {listing(new)}, so like= left that out. "
                "To use it, list it in features= beside the other inputs."
            )
            yield Note(code="new_column", column=new[0], message=message)


def input_notes(
    features: Collection[AnyInput], survey: Survey, roles: Roles, seen: dict[str, Vocabulary]
) -> Iterator[Note]:
    """`seen` has each category's levels before any were pooled."""
    if gapped := [survey[feature.name] for feature in features if feature.missing_rate]:
        yield _missing_note(gapped)
    for feature in features:
        name = feature.name
        for code, message in _remarks(feature, survey[name], name in roles.types):
            yield Note(code=code, column=name, message=f"{quote(name)} {message}")
        if name in seen:
            yield from _spelling_notes(name, seen[name])


def _missing_note(columns: list[ColumnSurvey]) -> Note:
    gaps = {column.name: column.rows - column.filled for column in columns}
    message = f"A missing value counts as average, with a term for that: {_with_rows(gaps)}."
    blanks = {blank for column in columns for blank in column.blanks}
    if spellings := sorted(x for x in blanks if x.lower() in _DEFAULT_SPELLINGS):
        message += (
            f" {listing(spellings)} was read as missing. If that is a real value, set "
            "na_values= to the spellings that do mean missing, or to nothing."
        )
    return Note.about(list(gaps), "missing_values", message)


def _with_rows(counts: dict[str, int]) -> str:
    """Such as `'age' is missing in 177 rows, 'port' in 2 rows`."""
    first, *others = sorted(counts, key=lambda name: -counts[name])
    parts = [f"{quote(first)} is missing in {counted(counts[first], 'row')}"]
    parts += [f"{quote(name)} in {counted(counts[name], 'row')}" for name in others[:_MOST_NAMED]]
    more = f", and {len(others) - _MOST_NAMED:,} more" if len(others) > _MOST_NAMED else ""
    return ", ".join(parts) + more


def _remarks(feature: AnyInput, column: ColumnSurvey, is_named: bool) -> Iterator[tuple[str, str]]:
    """Each note's code, and what it says of the input. `is_named` if an option gave its type."""
    if feature.type == "category" and feature.pooled:
        yield "levels_pooled", "has many levels, so the rare ones were pooled as (other)."
    if feature.type == "category" and feature.retired:
        levels = "some levels" if OTHER in feature.retired else listing(feature.retired)
        lost = f"lacks {levels}, which the earlier version accepts."
        yield "levels_retired", f"{lost} Callers who send such a value get the average."
    few = len(column.few_numbers)
    if feature.type == "number" and column.whole and 2 < few <= min(10, column.numbers / 4):
        used = "has only a few whole values and is used as a number."
        yield "maybe_categorical", f"{used} If they are codes, name it in categorical=."
    if feature.type == "text" and not is_named:
        stored = f"of which {len(feature.words):,} are stored"
        yield "text_used", f"is free text, so it is used by its words, {stored}."


def _spelling_notes(name: str, vocabulary: Vocabulary) -> Iterator[Note]:
    """Spellings that were joined and may differ in meaning, and the other way round."""
    if cased := _alike({text.strip() for text in vocabulary.codes}, str.casefold):
        message = (
            f"In {quote(name)}, values that differ only in letter case are one level: "
            f"{listing(cased)}. If they mean different things, rename them."
        )
        yield Note(code="levels_merged", column=name, message=message)
    if marked := _alike(vocabulary.levels, lambda level: level.rstrip(".,;:!").casefold()):
        message = (
            f"{quote(name)} has levels that differ only in punctuation, and each has its own "
            f"term: {listing(marked)}. If they mean the same, correct the table."
        )
        yield Note(code="similar_levels", column=name, message=message)


def _alike(texts: Collection[str], key: Callable[[str], str]) -> list[str]:
    counts = Counter(map(key, texts))
    return sorted((text for text in texts if counts[key(text)] > 1), key=lambda x: (key(x), x))


# Leaks


def find_separating(selection: Selection, sample: RowSample, numbers: list[str]) -> dict[str, bool]:
    """The numbers whose values for one outcome all lie at or above those for the other.

    Each says whether the separation is complete, so that no value has both outcomes.
    """
    found = _splitting(numbers, [_ranges(numbers, sample.rows)])
    if found and not sample.is_whole:
        return _splitting([*found], selection.gather(partial(_ranges, [*found])))
    return found


def _ranges(names: list[str], rows: Rows) -> Floats:
    """(numbers, outcome, 2): the highest value, and the lowest negated."""
    sides = [np.flatnonzero(rows.response.signs == sign) for sign in (-1, 1)]

    def ends(values: Floats) -> list[float]:
        return [np.fmax.reduce(values, initial=-np.inf), -np.fmin.reduce(values, initial=np.inf)]

    return np.array([[ends(rows.values[name][side]) for side in sides] for name in names])


def _splitting(names: list[str], ranges: list[Floats]) -> dict[str, bool]:
    found = {}
    for name, ends in zip(names, np.max(ranges, axis=0), strict=True):
        overlaps = ends[:, 0] + ends[::-1, 1]
        if np.isfinite(ends).all() and overlaps.min() <= 0 < overlaps.max():
            found[name] = overlaps.min() < 0
    return found


def level_leak_notes(tables: Mapping[str, Floats]) -> Iterator[Note]:
    """`tables` holds each category's observations by level and outcome, before any are pooled."""
    for name, table in tables.items():
        table = table[table.any(axis=1)]
        sizes, outcomes = table.sum(axis=1), table.sum(axis=0)
        if len(table) < 2 or not outcomes.all():
            continue
        # A level of one row has one outcome whatever the column is.
        if not table.all(axis=1).any() and sizes.mean() >= 2:
            yield deciding_note(name)
            continue
        odds = np.maximum(_DECIDING_ODDS, 10 * outcomes / outcomes[::-1])
        decides = (sizes[:, None] >= _COMMON_LEVEL) & (table >= odds * table[:, ::-1])
        # Of an outcome that nearly all rows have, many a level has little else.
        shares = (table * decides).sum(axis=0) / outcomes * (outcomes < 0.6 * outcomes.sum())
        if decides.sum() > 1 and shares.max() > 1 / 3:
            share = sizes[decides.any(axis=1)].sum() / sizes.sum()
            levels = f"{decides.sum():,} levels of {quote(name)}, with {share:.0%} of the rows,"
            yield _leak_note(name, f"{levels} all but decide the target")


def deciding_note(name: str) -> Note:
    return _leak_note(name, f"{quote(name)} decides the target alone")


def _leak_note(name: str, sign: str) -> Note:
    return Note(code="possible_leak", column=name, message=f"{sign}, {_MAY_LEAK}")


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
            yield _leak_note(name, f"Where {quote(name)} is missing, {sign}")
