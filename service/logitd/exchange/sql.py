"""A version as one SELECT that SQLite, DuckDB and PostgreSQL all read alike.

The query is a chain of steps. One reads each input's cell as a value, or as NULL if it is refused.
The next finds where the numbers lie among their knots. Then the effects are added up, and a NULL
passes through the sum.

A large table of values is given as rows to join, and not as a CASE: PostgreSQL's JIT compiles every
branch of an expression, which for a model with pairs took over a minute.
"""

import math
import string
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from logitd.exchange import cells
from logitd.exchange.sql_syntax import (
    LONGEST_CASE,
    Steps,
    as_double,
    case,
    column,
    double,
    identifier,
    named,
    number,
    table_name,
    text,
    texts,
    total,
)
from logitd.model.expression import (
    Axis,
    CodeAxis,
    Expression,
    GapAxis,
    Grid,
    KnotAxis,
    Linear,
    Logarithm,
    Multiply,
    Number,
    StepAxis,
)
from logitd.model.inputs import OTHER, AnyInput, CategoryInput, DateInput, NumberInput, Rules
from logitd.model.inputs.date import NO_DATE, PARTS
from logitd.model.points import LARGEST_SCORE, Scale
from logitd.model.spelling import are_numbers_with_fractions, kept_name
from logitd.model.version import Model, Version

# PostgreSQL raises an error where exp() overflows or underflows.
_QUERY = """\
SELECT /* {model}, version {version} */ {kept}probability,
  CAST(probability >= {threshold} AS INTEGER) AS label{further}
FROM (
WITH {tables}
SELECT s.*, 1 / (1 + exp(
  CASE WHEN log_odds < -700 THEN 700 WHEN log_odds > 700 THEN -700 ELSE -log_odds END
)) AS probability
FROM {last_step} AS s
) AS s{order}
"""
MISSING = 1e300
"""Stands for a missing number, as SQLite has no NaN. It lies beyond every number that is scored."""
_UNDERFLOW = 1e-300  # a product that rounds to zero is an error in PostgreSQL
_IS_PRESENT = f"< {number(2 * cells.LARGEST_NUMBER)}"
# Each point of a table, with the rises to its neighbours, for bilinear interpolation.
_SLOPES = """\
SELECT *,
    lead(value, 1, value) OVER along_j - value AS per_j,
    lead(per_i, 1, per_i) OVER along_j - per_i AS per_both
  FROM (
    SELECT *, lead(value, 1, value) OVER (PARTITION BY effect, j ORDER BY i) - value AS per_i
    FROM (SELECT effect, i, j, CAST(value AS DOUBLE PRECISION) AS value FROM {points}) AS p
  ) AS p
  WINDOW along_j AS (PARTITION BY effect, i ORDER BY j)"""


def to_sql(version: Version, table: str, keep: Sequence[str] = (), explain: bool = False) -> str:
    """`keep` names columns of the table to put before `probability`, `label` and any `score`."""
    names = [feature.name for feature in version.features]
    query = Steps(table_name(table), taken=names)
    row, kept = query.free_name("row_number"), [query.free_name("kept") for _ in keep]
    carried = [column(name) for name in (row, *kept)]

    selected = [named(column(x), at) for x, at in zip(keep, kept, strict=True)]
    selected += [named(column(name), name) for name in names]
    query.add("cells", [named("row_number() OVER ()", row), *selected])
    values = [named(_read_input(f, version, query), f.name) for f in version.features]
    query.add("inputs", [*carried, *values])

    scope, scale = version.scope, None if version.points is None else Scale.of(version)
    are_apart = explain or bool(scale and scale.is_scorecard)
    terms = _Contributions(query, are_apart).of([e.expression(scope) for e in version.effects])
    refusals = [f"0 * {column(name)}" for name in names]
    log_odds = total([double(version.baseline), *terms, *refusals])
    query.add("sum", [*carried, *(terms if are_apart else ()), f"{log_odds} AS log_odds"])

    further = {"score": _score(scale, terms)} if scale else {}
    further |= _explanation(version, scale, terms) if explain else {}
    kept = [named(identifier(at), kept_name(x, further)) for x, at in zip(keep, kept, strict=True)]
    return _QUERY.format(
        model=version.model,
        version=version.version,
        kept="".join(f"{item}, " for item in kept),
        threshold=double(version.threshold),
        further="".join(
            ",\n  " + named(f"CASE WHEN log_odds IS NOT NULL THEN {x} END", name)
            for name, x in further.items()
        ),
        tables=",\n".join(query.tables),
        last_step=query.last,
        order=f"\nORDER BY {identifier(row)}" if query.has_joined else "",
    )


def _score(scale: Scale, terms: list[str]) -> str:
    if scale.is_scorecard:
        return total([_baseline_points(scale), *(_points(scale, term) for term in terms)])
    exact = f"{double(scale.at_even_odds)} + {number(scale.per_log_odds)} * log_odds"
    ends = [
        (f"{exact} {sign} {x}", str(x)) for sign, x in ((">", LARGEST_SCORE), ("<", -LARGEST_SCORE))
    ]
    return case(ends, otherwise=_rounded(exact))


def _explanation(version: Version, scale: Scale | None, terms: list[str]) -> dict[str, str]:
    """Named columns that add up to the log-odds, or to the score before it is rounded."""
    columns = {"baseline": _baseline_points(scale) if scale else double(version.baseline)}
    for group in version.effects_by_inputs():
        name = f"{'points' if scale else 'log_odds'}_{':'.join(version.effects[group[0]].inputs)}"
        columns[name] = total([_points(scale, terms[at]) if scale else terms[at] for at in group])
    return columns


def _baseline_points(scale: Scale) -> str:
    return (str if scale.is_scorecard else double)(scale.baseline_points)


def _points(scale: Scale, contribution: str) -> str:
    exact = f"{number(scale.per_log_odds)} * {contribution}"
    return _rounded(exact) if scale.is_scorecard else exact


def _rounded(points: str) -> str:
    return f"CAST(floor({points} + 0.5e0) AS INTEGER)"


# Reading a cell: the value that its input gives, or NULL where it is refused


def _read_input(feature: AnyInput, model: Model, query: Steps) -> str:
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


# Expressions, over the columns that hold the inputs' values


class _Contributions:
    """Writes the effects' contributions, and adds to the query the steps that they need."""

    def __init__(self, query: Steps, are_apart: bool) -> None:
        """With `are_apart`, each gets a column. A database allows too few for every model."""
        self._query, self._are_apart = query, are_apart
        self._positions: dict[KnotAxis, str] = {}
        self._points: list[str] = []
        self._effect = 0

    def of(self, expressions: Sequence[Expression]) -> list[str]:
        """The terms of their sum."""
        query, sums, terms = self._query, list[str](), list[str]()
        axes = dict.fromkeys(axis for x in expressions for axis in _knot_axes(x))
        self._positions = {axis: query.free_name(f"{axis.input[:12]} position") for axis in axes}
        if positions := [named(_position(axis), name) for axis, name in self._positions.items()]:
            query.add("positions", ["s.*", *positions])
        for expression in expressions:
            if not query.can_join:
                sums, terms = sums + self._as_columns(terms), []
            self._effect += 1
            terms.append(self._text(expression))
        if self._points:
            points = query.add_rows("points", "effect, i, j, value", self._points)
            query.tables.insert(1, f"logitd_slopes AS (\n  {_SLOPES.format(points=points)}\n)")
        return sums + (self._as_columns(terms) if self._are_apart else terms)

    def _as_columns(self, terms: list[str]) -> list[str]:
        """Add a step that works out some terms, or their sum."""
        parts = terms if self._are_apart else [total(terms)]
        names = [self._query.free_name("part") for _ in parts]
        columns = map(named, map(as_double, parts), names)
        self._query.add(f"parts_{len(self._query.tables)}", ["s.*", *columns])
        return list(map(column, names))

    def _text(self, expression: Expression) -> str:
        match expression:
            case Number(name, fill):
                x = column(name)
                return f"CASE WHEN {x} {_IS_PRESENT} THEN {x} ELSE {double(fill)} END"
            case Logarithm(of):
                inner = self._text(of)
                return f"CASE WHEN {inner} > 0 THEN ln({inner}) END"
            case Multiply(left, right):
                return f"({self._text(left)} * {self._text(right)})"
            case Linear(of, centre, coefficient):
                distance = f"({self._text(of)} - {number(centre)})"
                if 0 < abs(coefficient) < _UNDERFLOW / math.ulp(centre):
                    near = double(_UNDERFLOW / abs(coefficient))
                    distance = f"CASE WHEN abs({distance}) < {near} THEN 0 ELSE {distance} END"
                return f"({number(coefficient)} * {distance})"
            case Grid():
                return self._look_up(expression)
        raise TypeError(f"SQL has no form of {type(expression).__name__}")

    def _look_up(self, grid: Grid) -> str:
        indexes, points = zip(*map(self._index, grid.axes), strict=True)
        table = grid.values[np.ix_(*points)]
        between = {
            letter: column(self._positions[axis])
            for letter, axis in zip("ij", grid.axes, strict=False)
            if isinstance(axis, KnotAxis)
        }
        if not between and table.ndim == 1 and table.size <= LONGEST_CASE:
            return case(((str(i), number(x)) for i, x in enumerate(table)), indexes[0])

        effect, found = self._effect, f"effect_{self._effect}"
        for (i, j), value in np.ndenumerate(table.reshape(len(table), -1)):
            self._points.append(f"({effect}, {i}, {j}, {number(value)})")
        keys = [f"{found}.{letter} = {at}" for letter, at in zip("ij", indexes, strict=False)]
        self._query.join("logitd_slopes", found, [f"{found}.effect = {effect}", *keys])
        fractions = {letter: f"({at} - {found}.{letter})" for letter, at in between.items()}
        if len(fractions) == 2:
            fractions["both"] = " * ".join(fractions.values())
        rises = "".join(f"\n      + {found}.per_{key} * {x}" for key, x in fractions.items())
        return f"({found}.value{rises})"

    def _index(self, axis: Axis) -> tuple[str, NDArray[np.intp]]:
        """A row's index along an axis, and the point that each index stands for."""
        x = column(axis.input)
        match axis:
            case KnotAxis():
                return f"floor({column(self._positions[axis])})", np.arange(axis.size)
            case GapAxis():
                return f"CAST({x} {_IS_PRESENT} AS INTEGER)", np.arange(axis.size)
            case StepAxis():
                exact = [
                    (f"{x} = {number(value)}", str(at)) for value, at in axis.exceptions.items()
                ]
                ends = [*(f"< {number(cut)}" for cut in axis.cuts), _IS_PRESENT]
                steps = [(f"{x} {end}", str(at)) for at, end in enumerate(ends)]
                return case(exact + steps, otherwise=str(axis.size - 1)), np.arange(axis.size)
            case CodeAxis():
                return _part_of_date(x, axis.points) or (x, axis.points)


def _knot_axes(expression: Expression) -> list[KnotAxis]:
    match expression:
        case Grid(axes):
            return [axis for axis in axes if isinstance(axis, KnotAxis)]
        case Logarithm(of) | Linear(of):
            return _knot_axes(of)
        case Multiply(left, right):
            return _knot_axes(left) + _knot_axes(right)
    return []


def _position(axis: KnotAxis) -> str:
    """2.5 is halfway from knot 2 to knot 3. A missing value comes after the last knot."""
    x, knots = column(axis.input), axis.knots
    segments = [
        (f"{x} < {number(high)}", f"{at} + ({x} - {number(low)}) / {number(high - low)}")
        for at, (low, high) in enumerate(pairwise(knots))
    ]
    below, above = (f"{x} <= {number(knots[0])}", "0"), (f"{x} {_IS_PRESENT}", str(len(knots) - 1))
    return case([below, *segments, above], otherwise=str(len(knots)))


def _part_of_date(x: str, points: NDArray[np.intp]) -> tuple[str, NDArray[np.intp]] | None:
    """Where the points follow a date's hour, weekday or month, that spares 2,017 rows."""
    for part in PARTS.values() if len(points) == NO_DATE + 1 else ():
        stride, size = part.stride, len(part.labels)
        by_label = np.append(points[: stride * size : stride], points[-1])
        if np.array_equal(by_label[part.place(np.arange(NO_DATE))], points[:-1]):
            label = f"floor({x} / {stride}e0) - {size} * floor({x} / {stride * size}e0)"
            return f"CASE WHEN {x} < {NO_DATE} THEN {label} ELSE {size} END", by_label
    return None
