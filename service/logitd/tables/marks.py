"""Each column's decimal mark, which settles what the ambiguous `1,234` and `1.234` mean.

Cells such as `0,5` or `1,234.5` can be read in one way only, so each is a vote for its mark. A
column's own votes decide, or else the whole table's. A few stray cells decide nothing.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import islice

import polars as pl

from logitd.model.spelling import Missing, spells_number
from logitd.model.version import Note
from logitd.options import NA_VALUES
from logitd.phrases import quote
from logitd.tables.cells import as_text, either_way
from logitd.tables.dialect import Dialect, may_hold_separator
from logitd.tables.table import Expectation, Table

_OTHER = {".": ",", ",": "."}
_FORMS = {  # M is the mark, and O the other one
    "ambiguous": r"[1-9][0-9]{0,2}M[0-9]{3}",
    "decimal": r"([0-9][0-9'’\s]*)?M[0-9]+([eE][-+]?[0-9]+)?",  # the ambiguous ones too
    "grouped": r"[1-9][0-9]{0,2}(O[0-9]{2,3})+(M[0-9]+|O[0-9]{3})",
}
_PATTERNS = {
    (form, mark): f"^[^0-9.,]*{digits}[^0-9.,]*$".replace("M", f"[{mark}]").replace("O", f"[{o}]")
    for form, digits in _FORMS.items()
    for mark, o in _OTHER.items()
}
_FEW, _ENOUGH_VOTES = 3, 20
_MISSING = Missing(NA_VALUES)
_COMMA_IN_DIGITS = re.compile("[0-9],[0-9]")

_Forms = Counter[tuple[str, str]]
"""How many cells have each form with each mark."""


def with_marks(
    table: Table,
    expected: Expectation,
    texts: Sequence[str],
    separator: str = ",",
    possible: Collection[str] = (".", ","),
) -> Table:
    """`texts` are the columns to look at, and `possible` the marks that ambiguous cells may have.

    A format that has no separator follows the rules of comma-separated text.
    """
    if expected.mark:
        return replace(table, marks=dict.fromkeys(table.names, expected.mark))
    if "," not in possible and separator != ";":
        return table
    columns, examples = _count(table, [n for n in texts if n not in table.faults], possible)
    everywhere = sum(columns.values(), _Forms())
    marks, faults, notes = dict[str, str](), dict(table.faults), list[Note]()
    for name, own in columns.items():
        by_column = _elected(own, own)
        mark = by_column or _elected(everywhere, own)
        # `1.234` is taken for thousands only between semicolons, or among many like `1.234,5`.
        mostly_grouped = own["grouped", ","] >= own["ambiguous", "."]
        in_doubt = not mark if separator == ";" else mark == "," and not mostly_grouped
        in_doubt &= name in examples
        if in_doubt and separator == "," and not by_column and everywhere["grouped", ","] < _FEW:
            notes.append(_mixed_marks(name, examples[name]))
        elif in_doubt:
            faults[name] = either_way(name, examples[name])
        elif mark:
            marks[name] = mark
    return replace(table, marks=marks, faults=faults, notes=table.notes + notes[:1])


def possible_marks(rows: bytes, dialect: Dialect, found: frozenset[str]) -> frozenset[str]:
    """What was `found` in earlier rows, with a comma if these have one between digits, and a
    point if they may have a cell like `1.234`."""
    if dialect.separator != ",":
        commas = "," in found or _has(rows, ",", "[0-9],[0-9]")
    else:
        in_quotes = rf"{dialect.quote}[^{dialect.quote},\r\n]*[0-9],[0-9]"
        commas = "," in found or (may_hold_separator(rows, dialect) and _has(rows, ",", in_quotes))
    # Points matter only beside commas or semicolons, so most files are spared the search.
    search = "." not in found and (commas or dialect.separator == ";")
    points = _has(rows, ".", r"[0-9]\.[0-9]{3}([^0-9]|$)") if search else b"." in rows
    return found | {mark for mark, seen in ((",", commas), (".", points)) if seen}


def _has(rows: bytes, mark: str, pattern: str) -> bool:
    return ord(mark) in rows and pl.Series([rows.decode("latin-1")]).str.contains(pattern)[0]


def _count(
    table: Table, names: list[str], possible: Collection[str]
) -> tuple[dict[str, _Forms], dict[str, str]]:
    """The counts of each column of numbers, and its first cell like `1.234` if it has one."""
    columns, examples = {name: _Forms() for name in names}, dict[str, str]()
    for place, part in enumerate(table.parts):
        if not names:
            break
        for name, series in zip(names, part.read(names, names), strict=True):
            texts = pl.Series(dtype=pl.String) if series.dtype.is_numeric() else as_text(series)
            if not place and not _may_be_numbers(texts.head(1000)):
                del columns[name]
                continue
            marked = texts.filter(texts.alias("").str.contains("[.,]")).alias("")
            for key, pattern in _PATTERNS.items() if len(marked) else ():
                matches = marked.str.contains(pattern)
                columns[name][key] += int(matches.sum())
                if key == ("ambiguous", ".") and matches.any():
                    examples.setdefault(name, marked.filter(matches)[0].strip())
        everywhere = sum(columns.values(), _Forms())
        names = [n for n, own in columns.items() if not _is_settled(own, everywhere, possible)]
    return columns, examples


def _is_settled(own: _Forms, everywhere: _Forms, possible: Collection[str]) -> bool:
    """Whether the rest of a column need not be read. Its first fraction may come late."""
    mark = _elected(own, own) or _elected(everywhere, own)
    if not mark:
        return not possible
    if _OTHER[mark] in possible:
        return mark == "." and _votes(own, mark) >= _ENOUGH_VOTES
    return _votes(everywhere, mark) >= _ENOUGH_VOTES


def _votes(counts: _Forms, mark: str) -> int:
    return counts["decimal", mark] - counts["ambiguous", mark] + counts["grouped", mark]


def _elected(voters: _Forms, column: _Forms) -> str | None:
    """The mark with most votes, if they are enough to speak for the column's ambiguous cells."""
    ambiguous = column["ambiguous", "."] + column["ambiguous", ","]
    quorum = max(min(ambiguous, _FEW), ambiguous / 20)
    for mark, other in _OTHER.items():
        votes = _votes(voters, mark)
        if votes > _votes(voters, other) and (votes >= quorum or column["grouped", mark]):
            return mark
    return None


def _may_be_numbers(texts: pl.Series) -> bool:
    first = list(islice((text for text in texts.to_list() if text not in _MISSING), 20))
    return 2 * sum(map(spells_number, first)) >= len(first)


def _mixed_marks(name: str, cell: str) -> Note:
    message = (
        f"In {quote(name)}, {quote(cell)} was read with a decimal point, though other columns have "
        "decimal commas. If the point marks thousands, set decimal=comma."
    )
    return Note(code="mixed_decimal_marks", column=name, message=message)


def guarded(numbers: pl.Series, texts: Iterable[str], mark: str | None) -> pl.Series:
    """A column's numbers, as text that is safe beside its other `texts` and their decimal commas.

    There the number 1.125 becomes `1.1250`, which no one takes for a thousand and more.
    """
    if mark != "," and not _COMMA_IN_DIGITS.search(" ".join(texts)):
        return numbers
    return numbers.str.replace(r"\.[0-9]{3}$", "${0}0")
