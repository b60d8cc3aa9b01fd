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
    """The columns that are seen to separate the outcomes, and a note on each that decides them.

    `tables` holds each category's weights by level and outcome.
    """
    deciding = _splitting(numbers, _ranges(numbers, sample.rows))
    if deciding and not sample.is_whole:
        deciding = _splitting(deciding, parsed.sum(partial(_part_ranges, deciding, select)))
    separating = list(deciding)
    for name, table in tables.items():
        one_sided = ~table[:-1].all(axis=1)
        if len(table) > 2 and one_sided.any():
            separating.append(name)
            deciding += [name] * bool(one_sided.all())
    return separating, [_note(name, f"{quote(name)} decides the target alone") for name in deciding]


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
