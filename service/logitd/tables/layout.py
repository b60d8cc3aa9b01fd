"""How a delimited text is laid out: its separator, its header, and where its rows begin."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from logitd.errors import Invalid, Unreadable, listing, quote
from logitd.model.spelling import fold, read_number
from logitd.tables.files import not_text
from logitd.tables.table import PART_BYTES, Expectation, checked_names, no_rows

SEPARATORS = (
    "\t;|, "  # of two that fit equally, the earlier is the less likely to be there by chance
)
ONE_COLUMN = "\x1f"
_ROWS_TO_JUDGE = 60
csv.field_size_limit(PART_BYTES)


class Record(NamedTuple):
    cells: list[str]
    first_line: int
    next_line: int


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    width: int
    """The fields of a usual row: more than the names where rows end in a separator."""
    start: int
    """The byte at which the rows begin."""


def records(lines: Sequence[str], separator: str, strict: bool = False) -> Iterator[Record]:
    """Each record with its lines, counted from 0. A `csv.Error` holds the line where it began."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    first = 0
    try:
        for cells in reader:
            yield Record(cells, first, reader.line_num)
            first = reader.line_num
    except csv.Error as error:
        raise csv.Error(str(error), first) from None


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def find_layout(head: bytes, expected: Expectation) -> Layout:
    """`head` is the file's first whole lines, in UTF-8."""
    if b"\0" in head:
        line = head.count(b"\n", 0, head.index(b"\0")) + 1
        raise not_text(f"Line {line} has a NUL character. ")
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    raw = head[start:].splitlines(keepends=True)[:2000]
    lines = [line.decode(errors="replace") for line in raw]
    if declared := re.match(r'"?sep=([ -!#-~\t])"?[,;\t]*\s*$', lines[0] if lines else "", re.I):
        start += len(raw.pop(0))
        del lines[0]
    separator = declared[1] if declared else _find_separator(lines, expected)
    sample = _sample(lines, separator)
    if not sample:
        raise no_rows("The body is blank.")

    width = _usual_width(sample)
    place = _find_header(sample, width, expected.options.columns or expected.names)
    header, rows = _trimmed(sample[place].cells), [record.cells for record in sample[place + 1 :]]
    first_line = sample[place].next_line
    if given := expected.options.columns:
        if len(header) > len(given) or len(given) > width:
            detail = f"columns gives {len(given)} names, and the rows have {width} fields."
            raise Invalid("invalid_option", f"{detail} Give one name for each.")
        if list(map(fold, header)) != list(map(fold, given)):
            first_line = sample[place].first_line
        header = given
    elif not rows:
        if len(header) > 1 and lines[first_line - 1].endswith(("\n", "\r")):
            raise no_rows("It has only a header.")
        raise _only_a_header(header, separator)
    else:
        _require_header(header, expected.names)
        if _has_row_names(header, rows, quoted=lines[sample[-1].first_line].startswith('"')):
            header = ["", *header]
        else:  # a last column that has values keeps its place, even with a blank name
            filled = max(len(_trimmed(row)) for row in rows)
            header = sample[place].cells[: max(len(header), filled)]
    names = checked_names(header, expected.max_columns)
    return Layout(separator, names, max(width, len(names)), start + sum(map(len, raw[:first_line])))


def _sample(lines: list[str], separator: str) -> list[Record]:
    """The first records that are not blank, or that stand alone in quotes as a missing value."""
    filled = (r for r in records(lines, separator) if not is_blank(r.cells) or r.cells == [""])
    try:
        return list(islice(filled, _ROWS_TO_JUDGE))
    except csv.Error:
        raise not_text() from None


def _usual_width(sample: list[Record]) -> int:
    """The commonest number of fields. Of equals the larger, as titles are short."""
    widths = Counter(len(record.cells) for record in sample)
    return max(widths, key=lambda width: (widths[width], width))


def _find_separator(lines: list[str], expected: Expectation) -> str:
    """The separator that shows most of the known names, and then gives the most even rows."""
    known = set(map(fold, expected.options.columns or expected.names))
    fits = {}
    for separator in SEPARATORS:
        sample = _sample(lines, separator)
        if not sample or (width := _usual_width(sample)) < 2:
            continue
        header, *rows = sample[_find_header(sample, width, list(known)) :]
        named = len(known & set(map(fold, header.cells))) if len(header.cells) > 1 else 0
        even = sum(len(row.cells) == width for row in rows) + (len(header.cells) == width)
        fits[separator] = (named, even, separator != " ")
    best = max(fits, key=fits.__getitem__, default=ONE_COLUMN)
    if len(expected.options.columns) == 1 or best == ONE_COLUMN:
        return ONE_COLUMN
    # A lone column may have decimal commas or spaces in its cells.
    alone = len(known) == 1 and any(fold(line.strip().strip('"')) in known for line in lines[:5])
    return ONE_COLUMN if alone and not fits[best][0] else best


def _find_header(sample: list[Record], width: int, known: Sequence[str]) -> int:
    """The first record that is about as wide as the rows, preferring one with the known names."""
    wanted = set(map(fold, known))
    wide = [
        place
        for place, (cells, *_) in enumerate(sample[:30])
        if len(cells) >= max(width - 1, min(width, 2))
        and sum(bool(cell.strip()) for cell in [*cells[1:], "the first may be blank"]) > width / 2
    ]
    if not wide:
        return 0
    named = [len(wanted & set(map(fold, sample[place].cells))) for place in wide[:10]]
    return wide[named.index(max(named))]


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _require_header(header: list[str], known: Sequence[str]) -> None:
    numbers = [cell for cell in header if read_number(cell) is not None]
    words = {fold(cell) for cell in header} - set(map(fold, numbers))
    counted = [cell for cell in header if cell] == [str(n) for n in range(len(numbers))]
    if numbers and not words & set(map(fold, known)) and not (counted and len(numbers) > 2):
        if known and len(numbers) <= len(header) / 4:
            return  # names such as 2024: the absent column will be reported as that
        raise Invalid(
            "no_header",
            f"The table seems to have no header: its first row holds {listing(header, 8)}. "
            f"Add a header, or name its {len(header)} columns with columns=a,b,c.",
        )


def _has_row_names(header: list[str], rows: list[list[str]], quoted: bool) -> bool:
    """R writes a name before each row and none above them. Names are distinct, and no measures."""
    if any(len(row) != len(header) + 1 for row in rows) or not any(row[-1].strip() for row in rows):
        return False
    names = [row[0].strip() for row in rows]
    if len(set(names)) < len(names):
        return False
    if all(name.isdecimal() and len(name) < 20 for name in names):
        return quoted or names == sorted(names, key=int)
    return all(read_number(name) is None for name in names)


def _only_a_header(header: list[str], separator: str) -> Invalid | Unreadable:
    advice = "If curl -d @file sent it, the line ends were stripped: use --data-binary @file."
    if len(header) > 1 and separator != " ":
        return no_rows(f"The body is a single line. {advice}")
    detail = f"The body is neither JSON nor a table: it is the one line {quote(' '.join(header))}."
    return Unreadable("unreadable_table", f"{detail} {advice}")
