"""The first passes over a table: parse it, survey it, choose its columns, convert the slow ones."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from logitd.errors import Invalid
from logitd.gam.shards import Shards
from logitd.model.inputs import DateInput, TextInput
from logitd.model.spelling import Missing
from logitd.tables import dates
from logitd.tables.cells import find_missing
from logitd.tables.table import Part, Table, no_rows
from logitd.training.prepare.columns import (
    Choice,
    bad_weights,
    choose_inputs,
    require_numbers,
    require_usual_weights,
)
from logitd.training.prepare.roles import Roles
from logitd.training.prepare.survey import ColumnSurvey, Parsed, Parser, Survey, survey
from logitd.training.prepare.texts import MOST_WORDS, Worded, count_words, text_input
from logitd.training.recipe import named_in

Scatter = Callable[[Sequence[tuple[int, Part]]], Shards[tuple[int, Part]]]
"""Puts the numbered parts where they will be worked on."""
Spellings = dict[str, str | None]


@dataclass(frozen=True)
class Read:
    parsed: Shards[Parsed]
    survey: Survey
    choice: Choice
    time: str | None
    """The column that was named as the time, or else one that may turn out to be it."""
    dates: list[DateInput]
    """The inputs that are dates, as far as their cells tell."""
    texts: list[TextInput]


def read_table(table: Table, roles: Roles, scatter: Scatter, max_terms: int) -> Read:
    missing = Missing(roles.options.na_values)
    parsed, seen, choice = _parse(table, roles, missing, scatter)
    if roles.weights:
        require_usual_weights(roles.weights, (weights := seen[roles.weights]).high)
        require_numbers(roles.weights, weights)
        if weights.numbers < weights.rows or weights.low < 0:
            raise bad_weights(roles.weights)

    spellings = {
        name: dates.find_spelling(name, seen[name].texts) for name in choice.of_type("date")
    }
    date_inputs = [_date_input(name, spelling, parsed) for name, spelling in spellings.items()]
    if time := roles.options.time:
        spellings = spellings if time in spellings else spellings | _of_time(time, seen[time])
    elif choice.dates:
        with suppress(Invalid):  # dates that cannot be read give no order
            spellings |= _of_time(choice.dates[0], seen[choice.dates[0]])
            time = choice.dates[0]

    worded = choice.of_type("text")
    if spellings or worded:
        parsed = parsed.map(partial(_convert, spellings, worded, missing), release=True)
    most_words = min(MOST_WORDS, max_terms // (len(worded) + 1))
    text_inputs = [
        text_input(name, parsed.sum(partial(count_words, name)), most_words) for name in worded
    ]
    if text_inputs:
        parsed = parsed.map(partial(_in_vocabulary, text_inputs), release=True)
    return Read(parsed, seen, choice, time, date_inputs, text_inputs)


def _parse(
    table: Table, roles: Roles, missing: Missing, scatter: Scatter
) -> tuple[Shards[Parsed], Survey, Choice]:
    """Parse for numbers, and once more if a column that has some turns out to be no number."""
    others = [*named_in(roles.options, "group", "time"), *filter(None, [roles.weights])]
    names = list(dict.fromkeys([*roles.candidates, roles.target, *others, *roles.spare]))

    def parse(types: dict[str, str]) -> tuple[Shards[Parsed], Survey]:
        as_text = {roles.target, *(name for name, kind in types.items() if kind != "number")}
        parser = Parser(names, frozenset(as_text), table.marks, missing)
        parsed = scatter(list(enumerate(table.parts))).map(parser, release=True)
        return parsed, parsed.sum(partial(survey, missing))

    parsed, seen = parse(roles.types)
    if not seen[roles.target].rows:
        raise no_rows()
    choice = choose_inputs(seen, roles)
    if any(seen[name].numbers for name, kind in choice.types.items() if kind != "number"):
        del parsed
        parsed, seen = parse(choice.types)
    return parsed, seen, choice


def _date_input(name: str, spelling: str | None, parsed: Shards[Parsed]) -> DateInput:
    offsets, zone = dates.find_time_zone(parsed.sum(partial(_count_offsets, name, spelling)))
    return DateInput(name=name, spelling=spelling, offsets=offsets, time_zone=zone)


def _count_offsets(name: str, spelling: str | None, parsed: Parsed) -> Counter[str]:
    return dates.count_offsets(parsed.columns[name].texts, spelling)


def _of_time(name: str, column: ColumnSurvey) -> Spellings:
    """Nothing for a column of numbers, which are in order as they are."""
    if column.numbers:
        require_numbers(name, column)
        return {}
    if not column.words:
        raise dates.not_a_date(name, "")
    return {name: dates.find_spelling(name, column.texts)}


def _convert(spellings: Spellings, worded: list[str], missing: Missing, parsed: Parsed) -> Parsed:
    """Read the dates and the texts once, as every later pass needs them."""
    converted: dict[str, Any] = {n: Worded.of(n, parsed.columns[n]) for n in worded}
    for name, spelling in spellings.items():
        cells = parsed.columns[name]
        seconds, blank = dates.to_seconds(cells.texts, spelling), find_missing(cells.texts, missing)
        if (unread := np.isnan(seconds) & ~blank).any():  # past the texts that the survey kept
            raise dates.not_a_date(name, cells.texts[int(unread.argmax())])
        converted[name] = np.where(blank, np.nan, seconds)[cells.codes]
    columns = {name: cells for name, cells in parsed.columns.items() if name not in converted}
    return replace(parsed, columns=columns, converted=converted)


def _in_vocabulary(text_inputs: list[TextInput], parsed: Parsed) -> Parsed:
    matrices = {f.name: parsed.converted[f.name].to_matrix(f) for f in text_inputs}
    return replace(parsed, converted=parsed.converted | matrices)
