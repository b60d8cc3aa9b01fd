"""Finding the header among the first rows of a text or a sheet, and checking what is below it."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from logitd.errors import Invalid
from logitd.model.spelling import Missing, fold, read_number, spells_number, unquoted
from logitd.phrases import listing

_FirstRows = Sequence[list[str]]
ROWS_TO_JUDGE = 60
_MOST_DESCRIPTION_ROWS = 3


def usual_width(rows: _FirstRows) -> int:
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
    width = usual_width(rows)
    wide = [
        place
        for place, cells in enumerate(rows[:30])
        if len(cells) >= max(width - 1, min(width, 2))
        and 1 + sum(bool(cell.strip()) for cell in cells[1:]) > width / 2  # the first may be blank
    ]
    names, columns = set(map(fold, known)), list(zip_longest(*set(map(tuple, rows))))

    def known_names(place: int) -> int:
        """A cell that its column repeats is a value, even if it is spelled like a name."""
        cells = zip(rows[place], columns, strict=False)
        named = ((cell, column) for cell, column in cells if _as_name(cell) in names)
        return len({_as_name(cell) for cell, column in named if column.count(cell) == 1})

    return max(wide[:10], key=known_names, default=0)


def trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def require_header(header: list[str], known: Sequence[str]) -> None:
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


def has_row_names(header: list[str], rows: _FirstRows, quoted: bool) -> bool:
    """R writes a name before each row and none above them. Names are distinct, and no measures."""
    if any(len(row) != len(header) + 1 for row in rows) or not any(row[-1].strip() for row in rows):
        return False
    names = [row[0].strip() for row in rows]
    if len(set(names)) < len(names):
        return False
    if all(name.isdecimal() and len(name) < 20 for name in names):
        return quoted or names == sorted(names, key=int)
    return all(read_number(name) is None for name in names)


def count_descriptions(rows: _FirstRows, missing: Missing) -> int:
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
