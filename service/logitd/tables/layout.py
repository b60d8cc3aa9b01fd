"""How a delimited text is laid out: its dialect, its header, and where its rows begin."""

import codecs
import csv
import re
from dataclasses import dataclass
from itertools import islice

from logitd.errors import Invalid, Unreadable
from logitd.model.spelling import Missing, fold, unquoted
from logitd.options import TrainOptions
from logitd.phrases import listing, quote
from logitd.tables import header as headers
from logitd.tables.dialect import STRIPPED_BY_CURL, Dialect, Record, is_blank, row_too_long
from logitd.tables.encodings import not_text
from logitd.tables.table import Expectation, checked_names, no_rows

_SEPARATORS = "\t;|, "
"""Of two that fit equally, the earlier is the less likely to be there by chance."""
_ONE_COLUMN = "\x1f"


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: list[str]
    width: int
    """The fields of a usual row: more than the names where rows end in a separator."""
    start: int
    """The byte at which the rows begin."""
    header_line: bytes
    """Without its line end. Empty if the file has no header."""


def find_layout(head: bytes, expected: Expectation, dialect: Dialect | None = None) -> Layout:
    """`head` is the file's first whole lines, in UTF-8."""
    if b"\0" in head:
        line = head.count(b"\n", 0, head.index(b"\0")) + 1
        raise not_text(f"Line {line} has a NUL character. ")
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    raw = head[start:].splitlines(keepends=True)[:2000]
    lines = [line.decode(errors="replace") for line in raw]
    if lines and (declared := re.match(r'"?sep=([ !#-&(-~\t])"?[,;\t]*\s*$', lines[0], re.I)):
        lines[0] = "\n"
        dialect = dialect or Dialect.of(lines, declared[1])
    dialect = dialect or _find_dialect(lines, expected)
    sample = _sample(lines, dialect)
    if not sample:
        raise no_rows("The body is blank.")

    cells = [record.cells for record in sample]
    width, given = headers.usual_width(cells), expected.options.columns
    place = headers.find_header(cells, given or expected.names)
    if given and headers.names_in(cells[place], given) < len(given):
        place = headers.find_header(cells, [])
    top = [cell if cell in expected.names else unquoted(cell.strip()) for cell in cells[place]]
    header, rows, first_line = headers.trimmed(top), cells[place + 1 :], sample[place].next_line
    if given:
        if len(header) > len(given) or len(given) > width:
            detail = f"columns gives {len(given)} names, and the rows have {width} fields."
            raise Invalid("invalid_option", f"{detail} Give one name for each.")
        if list(map(fold, header)) != list(map(fold, given)):
            first_line = sample[place].first_line
        header = given
    elif not rows:
        if len(header) > 1 and lines[first_line - 1].endswith(("\n", "\r")):
            raise no_rows("It has only a header.")
        raise _only_a_header(header, dialect.separator)
    else:
        headers.require_header(header, expected.names)
        if headers.has_row_names(header, rows, lines[sample[-1].first_line].startswith('"')):
            header = ["", *header]
        else:  # a last column that has values keeps its place, even with a blank name
            header = top[: max(len(header), *(len(headers.trimmed(row)) for row in rows))]
    if isinstance(expected.options, TrainOptions):  # in scoring, such a row fails by itself
        _refuse_descriptions(sample[place + 1 :], Missing(expected.options.na_values))
    names = checked_names(header, expected.max_columns)
    header_line = b"".join(raw[sample[place].first_line : first_line]).rstrip(b"\r\n")
    start += sum(map(len, raw[:first_line]))
    return Layout(dialect, names, max(width, len(names)), start, header_line)


def _sample(lines: list[str], dialect: Dialect) -> list[Record]:
    """The first records that are not blank, or that stand alone in quotes as a missing value."""
    filled = (r for r in dialect.records(lines) if not is_blank(r.cells) or r.cells == [""])
    try:
        return list(islice(filled, headers.ROWS_TO_JUDGE))
    except csv.Error as error:
        raise row_too_long(error.args[1] + 1) from None


def _find_dialect(lines: list[str], expected: Expectation) -> Dialect:
    """The one that shows most of the known names, and then gives the most even rows."""
    known = expected.options.columns or expected.names
    fits = {}
    for separator in _SEPARATORS:
        dialect = Dialect.of(lines, separator)
        cells = [record.cells for record in _sample(lines, dialect)]
        if not cells or (width := headers.usual_width(cells)) < 2:
            continue
        rows = cells[headers.find_header(cells, known) :]
        named = headers.names_in(rows[0], known) if len(rows[0]) > 1 else 0
        fits[dialect] = (named, sum(len(row) == width for row in rows), separator != " ")
    best = max(fits, key=fits.__getitem__, default=None)
    # A lone column may have decimal commas or spaces in its cells.
    alone = len(known) == 1 and headers.names_in(lines[:5], known)
    if not best or len(expected.options.columns) == 1 or (alone and not fits[best][0]):
        return Dialect.of(lines, _ONE_COLUMN)
    return best


def _refuse_descriptions(records: list[Record], missing: Missing) -> None:
    if count := headers.count_descriptions([record.cells for record in records], missing):
        first, last = records[0].first_line + 1, records[count - 1].next_line
        lines = f"line {first}" if first == last else f"lines {first} to {last}"
        raise Invalid(
            "invalid_row",
            f"The row on line {first} describes the columns, and holds no values: "
            f"{listing(records[0].cells, 5)}. Delete {lines}, so that values follow the header.",
        )


def _only_a_header(header: list[str], separator: str) -> Invalid | Unreadable:
    if len(header) > 1 and separator != " ":
        return no_rows(f"The body is a single line. {STRIPPED_BY_CURL}")
    detail = f"The body is neither JSON nor a table: it is the one line {quote(' '.join(header))}."
    return Unreadable("unreadable_table", f"{detail} {STRIPPED_BY_CURL}")
