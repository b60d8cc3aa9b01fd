"""Steps, names and literals that all three databases read alike. Users' text stays text."""

import csv
from collections.abc import Iterable
from itertools import count

from logitd.errors import Invalid
from logitd.phrases import quote

LONGEST_CASE = 32
"""A longer list of values is given as rows to join."""
_TERMS_PER_SUM = 50  # SQLite and DuckDB refuse an expression that is 1,000 deep
_JOINS_PER_STEP = 50  # SQLite joins at most 64 tables
# The LIMIT has each column worked out once, and not copied to wherever it is named.
_STEP = """\
{name} AS (
  SELECT {columns}
  FROM {source}
  LIMIT 9223372036854775807 OFFSET 0
)"""


class Steps:
    """The tables of a WITH clause. Each step selects from the one before, which it calls `s`."""

    def __init__(self, table: str, taken: Iterable[str]) -> None:
        self.tables: list[str] = []
        self.last = table
        self.has_joined = False
        """Whether the rows may have lost their order."""
        self._joins: list[str] = []
        self._taken = {name.lower() for name in taken}

    def free_name(self, stem: str) -> str:
        """For a column that must not hide an input."""
        free = next(x for n in count(1) if (x := f"{stem} {n}").lower() not in self._taken)
        self._taken.add(free.lower())
        return free

    @property
    def can_join(self) -> bool:
        return len(self._joins) < _JOINS_PER_STEP

    def join(self, table: str, alias: str, conditions: list[str]) -> None:
        """Give the next step the row of a table that meets the conditions."""
        self._joins.append(f"\n  LEFT JOIN {table} AS {alias} ON {' AND '.join(conditions)}")
        self.has_joined = True

    def add_rows(self, stem: str, columns: str, rows: list[str]) -> str:
        """Put a table of constants first, and give its name."""
        lines = ",\n  ".join(", ".join(rows[at : at + 3]) for at in range(0, len(rows), 3))
        self.tables.insert(0, f"logitd_{stem} ({columns}) AS (VALUES\n  {lines}\n)")
        return f"logitd_{stem}"

    def add(self, stem: str, columns: list[str]) -> None:
        selected, source = ",\n    ".join(columns), "".join([f"{self.last} AS s", *self._joins])
        self.last, self._joins = f"logitd_{stem}", []
        self.tables.append(_STEP.format(name=self.last, columns=selected, source=source))


def case(branches: Iterable[tuple[str, str]], subject: str = "", otherwise: str = "") -> str:
    whens = "".join(f"\n      WHEN {when} THEN {then}" for when, then in branches)
    ending = f"\n      ELSE {otherwise}" if otherwise else ""
    return f"CASE {subject}".rstrip() + f"{whens}{ending} END"


def total(terms: list[str]) -> str:
    if len(terms) <= _TERMS_PER_SUM:
        return "\n    + ".join(terms)
    starts = range(0, len(terms), _TERMS_PER_SUM)
    return total([f"({total(terms[start : start + _TERMS_PER_SUM])})" for start in starts])


def table_name(option: str) -> str:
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
    return ".".join(map(identifier, parts))


def column(spelled: str) -> str:
    """Qualified, since SQLite takes a bare "name" that matches no column for a string."""
    return f"s.{identifier(spelled)}"


def named(expression: str, alias: str) -> str:
    return f"{expression} AS {identifier(alias)}"


def identifier(spelled: str) -> str:
    if not spelled or "\0" in spelled:
        detail = (
            f"SQL cannot name {quote(spelled)}: a name is not empty and holds no NUL. Rename it."
        )
        raise Invalid("invalid_name", detail)
    return '"' + spelled.replace('"', '""') + '"'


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
