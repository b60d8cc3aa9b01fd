"""A version as one SELECT that SQLite, DuckDB and PostgreSQL all read alike.

Each input is a CASE that gives its share of the log-odds, or NULL, which the sum passes on.
"""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence

from logitd.errors import Invalid, quote
from logitd.exchange.cells import DIGITS, Unseen, exact_texts, log_odds_of, scorable_range, unseen
from logitd.model.version import Version
from logitd.scoring.answers import kept_name
from logitd.scoring.readers import CategoryReader, NumberReader, make_readers

_TERMS_PER_SUM = 50  # SQLite and DuckDB refuse an expression that is 1,000 deep
_UNDERFLOW = 1e-300

# PostgreSQL raises an error where exp() overflows or underflows. The LIMIT is there so that the
# log-odds are worked out once, and not copied to each place that names them.
_QUERY = """\
SELECT /* {model}, version {version} */ {kept_out}probability,
  CAST(probability >= {threshold} AS INTEGER) AS label
FROM (
  SELECT {kept}1 / (1 + exp(
    CASE WHEN log_odds < -700 THEN 700 WHEN log_odds > 700 THEN -700 ELSE -log_odds END
  )) AS probability
  FROM (
    SELECT {kept_in}{log_odds} AS log_odds
    FROM {table} AS t
    LIMIT 9223372036854775807 OFFSET 0
  ) AS summed
) AS scored
"""


def to_sql(version: Version, table: str, keep: Sequence[str] = ()) -> str:
    """`keep` names columns of the table to put before `probability` and `label`."""
    shares = [
        _case(_number(r, version)) if isinstance(r, NumberReader) else _category(r, version)
        for r in make_readers(version)
    ]
    kept = {f"kept_{place}": name for place, name in enumerate(keep, 1)}
    return _QUERY.format(
        model=version.model,
        version=version.version,
        threshold=_double(version.threshold),
        log_odds=_sum([_double(version.baseline), *shares]),
        table=_table(table),
        kept_in="".join(f"{_column(name)} AS {alias}, " for alias, name in kept.items()),
        kept="".join(f"{alias}, " for alias in kept),
        kept_out="".join(f"{alias} AS {_name(kept_name(name))}, " for alias, name in kept.items()),
    )


def _number(reader: NumberReader, version: Version) -> Iterator[tuple[str, str]]:
    column, missing = _column(reader.name), log_odds_of(reader, None, version.on_unknown)
    distance = f"CAST({column} AS DOUBLE PRECISION) - {_literal(reader.mean)}"
    for marker in sorted(reader.missing.numbers):
        yield f"{column} = {_double(marker)}", _literal(missing)
    if 0 < abs(reader.weight) < _UNDERFLOW / math.ulp(reader.mean):  # an error in PostgreSQL
        near = _UNDERFLOW / abs(reader.weight)
        yield _between(column, reader.mean - near, reader.mean + near), "0"
    yield _between(column, *scorable_range(reader)), f"{_literal(reader.weight)} * ({distance})"
    if missing is not None:
        blanks = {"", *version.na_values} - {"NaN"}  # which is also how a float NaN prints
        yield f"trim({_as_text(column)}) IN ({_texts(sorted(blanks))})", _literal(missing)


def _between(column: str, low: float, high: float) -> str:
    """Comparing with a CAST makes SQLite read a numeral in a text, and rank other text above it."""
    return f"{column} BETWEEN {_double(low)} AND {_double(high)}"


def _category(reader: CategoryReader, version: Version) -> str:
    cell = _as_text(_column(reader.name))
    shares = exact_texts(reader, version.na_values, version.on_unknown)
    branches = [
        (_text(text), _literal(share)) for text, share in shares.items() if "\0" not in text
    ]
    otherwise = "NULL"
    if rule := unseen(reader, version.on_unknown):
        otherwise = f"CASE WHEN {_is_unseen(cell, rule)} THEN {_literal(rule.log_odds)} END"
    otherwise = f"CAST({otherwise} AS DOUBLE PRECISION)"
    return _case(branches, f" {cell}", f"\n        ELSE {otherwise}") if branches else otherwise


def _is_unseen(cell: str, rule: Unseen) -> str:
    bare = f"replace(lower({cell}), ' ', '')"

    def only(characters: str) -> str:
        return f"ltrim({bare}, {_text(characters)}) = ''"

    tests = [f"ltrim({bare}, '0') NOT IN ({_texts(rule.lookalikes)})", only(rule.alphabet)]
    if marks := rule.number_marks:
        tests.append(f"({only(DIGITS)} OR {only(marks)} OR NOT {only(DIGITS + marks)})")
    return "\n          AND ".join(tests)


def _case(branches: Iterable[tuple[str, str]], subject: str = "", otherwise: str = "") -> str:
    lines = "".join(f"\n        WHEN {when} THEN {then}" for when, then in branches)
    return f"CASE{subject}{lines}{otherwise}\n      END"


def _sum(terms: list[str]) -> str:
    if len(terms) <= _TERMS_PER_SUM:
        return "\n      + ".join(terms)
    starts = range(0, len(terms), _TERMS_PER_SUM)
    return _sum([f"({_sum(terms[start : start + _TERMS_PER_SUM])})" for start in starts])


def _table(table: str) -> str:
    try:
        parts = next(csv.reader([table], delimiter=".", strict=True))
    except csv.Error:
        parts = []
    if not 1 <= len(parts) <= 3 or not all(parts):
        detail = (
            f"Option table is {quote(table)}. Write it as name or schema.name, with double quotes "
            "around a part that holds a dot."
        )
        raise Invalid("invalid_option", detail, [{"column": "table", "message": detail}])
    return ".".join(map(_name, parts))


def _column(name: str) -> str:
    """Qualified, since SQLite takes a bare "name" that matches no column for a string."""
    return f"t.{_name(name)}"


def _name(name: str) -> str:
    if not name or "\0" in name:
        detail = f"SQL cannot name {quote(name)}: a name is not empty and holds no NUL. Rename it."
        raise Invalid("invalid_name", detail)
    return '"' + name.replace('"', '""') + '"'


def _as_text(column: str) -> str:
    return f"coalesce(CAST({column} AS TEXT), '')"


def _text(text: str) -> str:
    """Right whether or not a backslash escapes, as with standard_conforming_strings off."""
    quoted = "'" + text.replace("'", "''").replace("\\", "\\\\") + "'"
    return rf"replace({quoted}, '\\', substr('\\', 1, 1))" if "\\" in text else quoted


def _texts(texts: Iterable[str]) -> str:
    return ", ".join(_text(text) for text in texts if "\0" not in text)


def _literal(number: float | None) -> str:
    """With an exponent, or DuckDB would read a DECIMAL."""
    if number is None:
        return "NULL"
    digits = repr(float(number))
    return digits if "e" in digits else f"{digits}e0"


def _double(number: float) -> str:
    return f"CAST({_literal(number)} AS DOUBLE PRECISION)"
