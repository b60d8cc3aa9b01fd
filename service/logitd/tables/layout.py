"""How a table is laid out: its header, and in a text its dialect and where its rows start."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import NamedTuple

from logitd.errors import Invalid, TooLarge, Unreadable
from logitd.model.spelling import Missing, fold, read_number, spells_number, unquoted
from logitd.options import TrainOptions
from logitd.phrases import listing, quote
from logitd.tables.files import not_text
from logitd.tables.table import PART_BYTES, Expectation, checked_names, no_rows

_SEPARATORS = "\t;|, "
"""Of two that fit equally, the earlier is the less likely to be there by chance."""
_ONE_COLUMN = "\x1f"
_FirstRows = Sequence[list[str]]
ROWS_TO_JUDGE = 60
_MOST_DESCRIPTION_ROWS = 3
STRIPPED_BY_CURL = "If curl -d @file sent it, the line ends were stripped: use --data-binary @file."


class Record(NamedTuple):
    cells: list[str]
    first_line: int
    next_line: int


class Dialect(NamedTuple):
    separator: str
    quote: str = '"'

    @staticmethod
    def of(lines: Sequence[str], separator: str) -> "Dialect":
        """Single quotes are the quote marks if each is closed, and they outnumber double ones."""
        if "'" not in (text := "".join(lines)):
            return Dialect(separator)
        border = re.escape(separator) + r"\r\n"
        opening = rf"(?<![^{border}]) *+"
        singles = re.findall(rf"{opening}'((?:[^'\r\n]|'')*+' *(?![^{border}]))?", text)
        doubles = re.findall(f'{opening}"', "".join(lines[1:]))  # OpenML quotes the header so
        return Dialect(separator, "'" if all(singles) and len(singles) > len(doubles) else '"')

    def records(self, lines: Sequence[str], strict: bool = False) -> Iterator[Record]:
        """Each record with its lines, counted from 0. A `csv.Error` holds the record's line."""
        csv.field_size_limit(PART_BYTES)
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            skipinitialspace=True,
            strict=strict,
        )
        first = 0
        try:
            for cells in reader:
                yield Record(cells, first, reader.line_num)
                first = reader.line_num
        except csv.Error as error:
            raise csv.Error(str(error), first) from None


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def row_too_long(line: int) -> TooLarge:
    advice = STRIPPED_BY_CURL if line == 1 else "Look there for a quote that is never closed."
    detail = f"The row on line {line:,} is over {PART_BYTES:,} bytes long."
    return TooLarge("row_too_long", f"{detail} {advice}")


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
    width, given = _usual_width(cells), expected.options.columns
    index = find_header(cells, given or expected.names)
    if given and names_in(cells[index], given) < len(given):
        index = find_header(cells, [])
    top = [cell if cell in expected.names else unquoted(cell.strip()) for cell in cells[index]]
    header, rows, first_line = _trimmed(top), cells[index + 1 :], sample[index].next_line
    if given:
        if len(header) > len(given) or len(given) > width:
            detail = f"columns gives {len(given)} names, and the rows have {width} fields."
            raise Invalid("invalid_option", f"{detail} Give one name for each.")
        if list(map(fold, header)) != list(map(fold, given)):
            first_line = sample[index].first_line
        header = given
    elif not rows:
        if len(header) > 1 and lines[first_line - 1].endswith(("\n", "\r")):
            raise no_rows("It has only a header.")
        raise _only_a_header(header, dialect.separator)
    else:
        _require_header(header, expected.names or _possible_names(header, rows))
        if _has_row_names(header, rows, lines[sample[-1].first_line].startswith('"')):
            header = ["", *header]
        else:  # a last column that has values is kept, even with a blank name
            header = top[: max(len(header), *(len(_trimmed(row)) for row in rows))]
    if isinstance(expected.options, TrainOptions):  # in scoring, such a row fails by itself
        _refuse_descriptions(sample[index + 1 :], Missing(expected.options.na_values))
    names = checked_names(header, expected.max_columns)
    header_line = b"".join(raw[sample[index].first_line : first_line]).rstrip(b"\r\n")
    start += sum(map(len, raw[:first_line]))
    return Layout(dialect, names, max(width, len(names)), start, header_line)


def _sample(lines: list[str], dialect: Dialect) -> list[Record]:
    """The first records that are not blank, or that stand alone in quotes as a missing value."""
    filled = (r for r in dialect.records(lines) if not is_blank(r.cells) or r.cells == [""])
    try:
        return list(islice(filled, ROWS_TO_JUDGE))
    except csv.Error as error:
        raise row_too_long(error.args[1] + 1) from None


def _find_dialect(lines: list[str], expected: Expectation) -> Dialect:
    """The one that shows most of the known names, and then gives the most even rows."""
    known = expected.options.columns or expected.names
    fits, text = {}, "".join(lines)
    for separator in filter(text.__contains__, _SEPARATORS):
        dialect = Dialect.of(lines, separator)
        cells = [record.cells for record in _sample(lines, dialect)]
        if not cells or (width := _usual_width(cells)) < 2:
            continue
        rows = cells[find_header(cells, known) :]
        named = names_in(rows[0], known) if len(rows[0]) > 1 else 0
        fits[dialect] = (named, sum(len(row) == width for row in rows), separator != " ")
    best = max(fits, key=fits.__getitem__, default=None)
    # A lone column may have decimal commas or spaces in its cells.
    alone = len(known) == 1 and names_in(lines[:5], known)
    if not best or len(expected.options.columns) == 1 or (alone and not fits[best][0]):
        return Dialect.of(lines, _ONE_COLUMN)
    return best


def _refuse_descriptions(records: list[Record], missing: Missing) -> None:
    if count := _count_descriptions([record.cells for record in records], missing):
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


# The header, among the first rows of a text or a sheet


def _usual_width(rows: _FirstRows) -> int:
    """The commonest number of fields. Of equals the larger, as titles are short."""
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width))


def names_in(cells: list[str], known: Sequence[str]) -> int:
    """How many of the known names the cells have."""
    return len(set(map(fold, known)) & set(map(_as_name, cells)))


def _as_name(cell: str) -> str:
    return fold(unquoted(cell.strip()))


def find_header(rows: _FirstRows, known: Sequence[str]) -> int:
    """The first row that is about as wide as the others, preferring one with the known names."""
    width = _usual_width(rows)
    wide = [
        index
        for index, cells in enumerate(rows[:30])
        if len(cells) >= max(width - 1, min(width, 2))
        and 1 + sum(bool(cell.strip()) for cell in cells[1:]) > width / 2  # the first may be blank
    ]
    names, columns = set(map(fold, known)), list(zip_longest(*set(map(tuple, rows))))

    def known_names(index: int) -> int:
        """A cell that its column repeats is a value, even if it is spelled like a name."""
        cells = zip(rows[index], columns, strict=False)
        named = ((cell, column) for cell, column in cells if _as_name(cell) in names)
        return len({_as_name(cell) for cell, column in named if column.count(cell) == 1})

    if wide and known_names(wide[0]) == len(names):
        return wide[0]
    return max(wide[:10], key=known_names, default=0)


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _possible_names(header: list[str], rows: _FirstRows) -> list[str]:
    """Before a target is chosen, any word may be it. A word that its column repeats is a value."""
    words = {at: cell for at, cell in enumerate(header) if cell and read_number(cell) is None}
    repeats = any(words.get(at) == cell.strip() for row in rows for at, cell in enumerate(row))
    return [] if repeats else list(words.values())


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


def _has_row_names(header: list[str], rows: _FirstRows, quoted: bool) -> bool:
    """R writes a name before each row and none above them. Names are distinct, and no measures."""
    if any(len(row) != len(header) + 1 for row in rows) or not any(row[-1].strip() for row in rows):
        return False
    names = [row[0].strip() for row in rows]
    if len(set(names)) < len(names):
        return False
    if all(name.isdecimal() and len(name) < 20 for name in names):
        return quoted or names == sorted(names, key=int)
    return all(read_number(name) is None for name in names)


def _count_descriptions(rows: _FirstRows, missing: Missing) -> int:
    """How many of the first rows describe the columns, as a survey's questions or units do."""
    count = 0
    while count < min(_MOST_DESCRIPTION_ROWS, len(rows)) and _is_prose(rows[count], missing):
        words = {(at, fold(cell)) for at, cell in enumerate(rows[count]) if cell not in missing}
        later = rows[_MOST_DESCRIPTION_ROWS:]
        if any(cell in words for row in later for cell in enumerate(map(fold, row))):
            break  # a value that comes again is a level
        count += 1
    if not count or len(rows) < count + 5:
        return 0
    for top, *below in zip(rows[0], *rows[count:], strict=False):
        values = [cell for cell in below if cell not in missing]
        if top not in missing and values and all(map(spells_number, values)):
            return count  # words above numbers
    return 0


def _is_prose(cells: list[str], missing: Missing) -> bool:
    values = [cell for cell in cells if cell not in missing]
    return len(values) > 1 and not any(map(spells_number, values))
