"""Names and literals in a form that all three databases read alike. Users' text stays text."""

import csv
from collections.abc import Iterable

from logitd.errors import Invalid
from logitd.phrases import quote

_TERMS_PER_SUM = 50  # SQLite and DuckDB refuse an expression that is 1,000 deep


def case(branches: Iterable[tuple[str, str]], subject: str = "", otherwise: str = "") -> str:
    whens = "".join(f"\n          WHEN {when} THEN {then}" for when, then in branches)
    ending = f"\n          ELSE {otherwise}" if otherwise else ""
    return f"CASE {subject}".rstrip() + f"{whens}{ending} END"


def total(terms: list[str]) -> str:
    if len(terms) <= _TERMS_PER_SUM:
        return "\n      + ".join(terms)
    starts = range(0, len(terms), _TERMS_PER_SUM)
    return total([f"({total(terms[start : start + _TERMS_PER_SUM])})" for start in starts])


def table(option: str) -> str:
    try:
        parts = next(csv.reader([option], delimiter=".", strict=True))
    except csv.Error:
        parts = []
    if not 1 <= len(parts) <= 3 or not all(parts):
        detail = (
            f"Option table is {quote(option)}. Write it as name or schema.name, with double quotes "
            "around a part that holds a dot."
        )
        raise Invalid.about("table", "invalid_option", detail)
    return ".".join(map(name, parts))


def column(own: str) -> str:
    """Qualified, since SQLite takes a bare "name" that matches no column for a string."""
    return f"t.{name(own)}"


def name(own: str) -> str:
    if not own or "\0" in own:
        detail = f"SQL cannot name {quote(own)}: a name is not empty and holds no NUL. Rename it."
        raise Invalid("invalid_name", detail)
    return '"' + own.replace('"', '""') + '"'


def text(value: str) -> str:
    """Right whether or not two backslashes, or two percent signs, are read as one.

    PostgreSQL does the first with standard_conforming_strings off, and psycopg the second.
    """
    marks = [mark for mark in "\\%" if mark in value]
    for mark in marks:
        value = value.replace(mark, 2 * mark)
    literal = "'" + value.replace("'", "''") + "'"
    for mark in marks:
        literal = f"replace({literal}, '{2 * mark}', substr('{2 * mark}', 1, 1))"
    return literal


def texts(values: Iterable[str]) -> str:
    return ", ".join(text(value) for value in values if "\0" not in value)


def number(value: float) -> str:
    """With an exponent, or DuckDB would read a DECIMAL."""
    digits = repr(float(value))
    return digits if "e" in digits else f"{digits}e0"


def double(value: float) -> str:
    return as_double(number(value))


def as_double(expression: str) -> str:
    return f"CAST({expression} AS DOUBLE PRECISION)"
