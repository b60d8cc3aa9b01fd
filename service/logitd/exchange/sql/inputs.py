"""Reading a cell in SQL: the value that its input gives, or NULL where it cannot be scored."""

import string

import numpy as np

from logitd.exchange import cells
from logitd.exchange.sql.syntax import (
    LONGEST_CASE,
    Steps,
    as_double,
    case,
    column,
    double,
    text,
    texts,
)
from logitd.model.inputs import OTHER, AnyInput, CategoryInput, DateInput, NumberInput, Rules
from logitd.model.model import Model
from logitd.model.spelling import are_numbers_with_fractions

MISSING = 1e300
"""Stands for a missing number, as SQLite has no NaN. It lies beyond every number that is scored."""


def read_input(feature: AnyInput, model: Model, query: Steps) -> str:
    match feature:
        case NumberInput():
            return _number(feature, model.na_values, model.rules())
        case CategoryInput():
            return _category(feature, model.na_values, model.rules(), query)
        case DateInput():
            return _date(feature, model.na_values, model.rules())
    raise cells.no_export(feature, "SQL")


def _as_text(cell: str) -> str:
    return f"coalesce(CAST({cell} AS TEXT), '')"


def _has_only(cell: str, characters: str) -> str:
    return f"ltrim({cell}, {text(characters)}) = ''"


def _is_blank(cell: str, na_values: list[str]) -> str:
    blanks = {"", *na_values} - {"NaN"}  # which is also how a float NaN prints
    return f"trim({_as_text(cell)}) IN ({texts(sorted(blanks))})"


def _number(feature: NumberInput, na_values: list[str], rules: Rules) -> str:
    """Comparing with a CAST makes SQLite read a numeral in a text, and rank other text above it."""
    cell = value = column(feature.name)
    missing = double(MISSING) if feature.accepts_null(rules) else "NULL"
    if feature.flag:  # PostgreSQL turns a boolean into a number only by way of text
        printed = _as_text(cell)
        is_numeral = f"{printed} <> '' AND {_has_only(printed, '-.' + string.digits)}"
        truths = [(f"{printed} = 'true'", "1"), (f"{printed} = 'false'", "0")]
        value = case([*truths, (is_numeral, as_double(printed))])
    markers = {x for n in rules.missing.numbers if abs(n) < 1e38 for x in (n, float(np.float32(n)))}
    branches = [(f"{value} = {double(marker)}", missing) for marker in sorted(markers)]
    limits = f"{double(-cells.LARGEST_NUMBER)} AND {double(cells.LARGEST_NUMBER)}"
    branches.append((f"{value} BETWEEN {limits}", as_double(value)))
    return case([*branches, (_is_blank(cell, na_values), missing)])


def _category(feature: CategoryInput, na_values: list[str], rules: Rules, query: Steps) -> str:
    cell = _as_text(column(feature.name))
    if are_numbers_with_fractions(level for level in feature.levels if level != OTHER):
        cell = _without_padding(column(feature.name), cell)
    codes = cells.exact_codes(feature, na_values, rules)
    branches = [(text(level), str(code)) for level, code in codes.items() if "\0" not in level]
    otherwise = "CAST(NULL AS INTEGER)"
    if rule := cells.unseen(feature, rules):
        plain = " OR ".join(_has_only(cell, alphabet) for alphabet in rule.alphabets)
        lookalikes = texts(key.replace(" ", "").lstrip("0") for key in rule.lookalikes)
        unlike = f"ltrim(replace(lower({cell}), ' ', ''), '0') NOT IN ({lookalikes})"
        otherwise = f"CASE WHEN ({plain}) AND {unlike} THEN {rule.code} END"
    if len(branches) > LONGEST_CASE and query.can_join:
        rows = [f"({level}, {code})" for level, code in branches]
        found = f"levels_{len(query.tables)}"
        query.join(query.add_rows(found, "level, code", rows), found, [f"{found}.level = {cell}"])
        return f"coalesce({found}.code, {otherwise})"
    return case(branches, cell, otherwise) if branches else otherwise


def _without_padding(cell: str, printed: str) -> str:
    """A NUMERIC(4, 2) column prints 2.5 as 2.50, but in a text column 2.50 is another level.

    Only a text column keeps '00' as it is when that is given the column's type.
    """
    is_numeric = f"{_in_type_of(cell, '00')} <> '00'"
    has_point = f"{printed} <> replace({printed}, '.', '')"
    trimmed = f"rtrim(rtrim({printed}, '0'), '.')"
    return f"CASE WHEN {is_numeric} AND {has_point} THEN {trimmed} ELSE {printed} END"


def _in_type_of(cell: str, constant: str) -> str:
    """How a constant prints once it has the cell's type, which so shows that type."""
    return f"CAST(coalesce(nullif({cell}, {cell}), {text(constant)}) AS TEXT)"


def _date(feature: DateInput, na_values: list[str], rules: Rules) -> str:
    """From the first characters of the cell as ISO 8601 prints it: 2024-01-31T17."""
    cell = column(feature.name)
    padded = f"({_as_text(cell)} || 'T00')"
    fields = [f"substr({padded}, {at}, {size})" for at, size in ((1, 4), (6, 2), (9, 2), (12, 2))]
    marks = " || ".join(f"substr({padded}, {at}, 1)" for at in (5, 8, 11))
    _, month, day, hour = fields
    is_iso = (
        f"{marks} IN ('--T', '-- ') AND {_has_only(' || '.join(fields), string.digits)} AND "
        f"{month} BETWEEN '01' AND '12' AND {day} >= '01' AND {hour} <= '23'"
    )
    if zones := cells.unmoved_zones(feature):
        is_iso += f" AND ltrim(substr({_as_text(cell)}, 14), ':.0123456789') IN ({texts(zones)})"
    if len(feature.offsets) != 1 or feature.time_zone:
        # A timestamptz prints at the connection's offset, which may be any of training's.
        is_iso += f" AND length({_in_type_of(cell, '2000-01-01')}) <= {len('2000-01-01 00:00:00')}"
    code, days_left = cells.date_arithmetic(_floor, *map(as_double, fields))
    missing = str(feature.missing_value) if feature.accepts_null(rules) else "NULL"
    dated = f"CASE WHEN {days_left} >= 0 THEN {code} END"
    return case([(_is_blank(cell, na_values), missing), (is_iso, dated)])


def _floor(*terms: tuple[int, str], plus: int = 0, over: int = 1) -> str:
    summed = " + ".join(
        [*(x if k == 1 else f"{k} * {x}" for k, x in terms), *[str(plus)] * bool(plus)]
    )
    return f"({summed})" if over == 1 else f"floor(({summed}) / {over})"
