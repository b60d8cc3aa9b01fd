"""Columns that separate the outcomes on their own, which may be the target in disguise."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
from scipy.special import xlogy

from logitd.model.expression import Floats
from logitd.model.version import Note
from logitd.phrases import quote
from logitd.training.prepare.selection import Selector
from logitd.training.prepare.survey import Parsed
from logitd.training.rows import Rows, RowSample
from logitd.training.shards.local import Shards

_COMMON_LEVEL = 20  # observations
_DECIDING_ODDS = 19
"""A level all but decides the target at such odds, if they are ten times the table's too."""
_MAY_LEAK = (
    "so it may be a leak: a fact that is not known until the outcome is. If so, name it in "
    "exclude=."
)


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
        for name, own in zip(names, np.max(ranges, axis=0), strict=True)
        if np.isfinite(own).all() and (own[0, 0] < -own[1, 1] or own[1, 0] < -own[0, 1])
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
