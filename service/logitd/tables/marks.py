"""Which decimal mark each column uses, which settles what `1,234` and `1.234` mean."""

import re
from collections.abc import Iterator
from itertools import islice

import polars as pl

from logitd.model.spelling import DRESSED_NUMBER, WITH_COMMA, WITH_POINT, Missing
from logitd.options import NA_VALUES
from logitd.tables.numbers import either_way
from logitd.tables.table import Part, Table

_FIRST_ROWS = 1000
_EITHER_WAY = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$"
_TELLING = r"(^|[^0-9])0?M[0-9]|[0-9]{4}M|M([0-9]{1,2}|[0-9]{4,})([^0-9]|$)|[.,][0-9]+M"
_KINDS = [_EITHER_WAY, _TELLING.replace("M", "[.]"), _TELLING.replace("M", ",")]
_MISSING = Missing(NA_VALUES)


def find_marks(table: Table, semicolons: bool) -> dict[str, str]:
    """By a column's own cells, else by the other columns if they agree."""
    names = [name for name in table.names if name not in table.typed]
    if not (names and (semicolons or table.may_have_commas)):
        return {}
    marks, unsettled, doubts = dict[str, str](), list[str](), dict[str, str]()
    for name, texts in _texts(table.parts[0], names):
        if _may_be_numbers(texts.head(_FIRST_ROWS)):
            if mark := _shown_mark(name, _marked(texts.head(_FIRST_ROWS))):
                marks[name] = mark
            else:
                unsettled.append(name)
    for part in table.parts:  # a column's first fraction may come late
        for name, texts in _texts(part, [name for name in unsettled if name not in marks]):
            if mark := _shown_mark(name, marked := _marked(texts)):
                marks[name] = mark
            elif doubt := _doubtful(marked):
                doubts.setdefault(name, doubt)

    if len(shown := set(marks.values())) == 1:
        return dict.fromkeys(names, shown.pop())
    # Where semicolons separate, a point often marks thousands.
    if semicolons and (doubted := [name for name in doubts if name not in marks]):
        raise either_way(doubted[0], doubts[doubted[0]])
    return marks


def unmistakable(number: float) -> str:
    """A number that a file holds as such, spelled so that no decimal mark can change it."""
    text = repr(number)
    return f"{text}0" if text[-4:-3] == "." else text


def _texts(part: Part, names: list[str]) -> Iterator[tuple[str, pl.Series]]:
    for column in part.read(names, names) if names else ():
        if column.dtype == pl.String:
            yield column.name, column.alias("")


def _may_be_numbers(texts: pl.Series) -> bool:
    first = list(islice((text.strip() for text in texts.to_list() if text not in _MISSING), 20))
    return 2 * sum(bool(re.match(DRESSED_NUMBER, text)) for text in first) >= len(first)


def _marked(texts: pl.Series) -> list[str]:
    """Some cells that have a point or a comma: a few of each kind that tells, and of the rest."""
    marked = texts.filter(texts.str.contains("[.,]"))
    kinds = [marked.filter(marked.str.contains(kind)).head(20) for kind in _KINDS if len(marked)]
    return [cell.strip() for cells in kinds for cell in cells.to_list()]


def _doubtful(cells: list[str]) -> str | None:
    return next((cell for cell in cells if re.match(_EITHER_WAY, cell)), None)


def _shown_mark(name: str, cells: list[str]) -> str | None:
    """A column that shows both marks is refused, if it has a cell that needs one."""
    digits = [parts["digits"] for cell in cells if (parts := re.match(DRESSED_NUMBER, cell))]
    fits = {(bool(re.match(WITH_POINT, x)), bool(re.match(WITH_COMMA, x))) for x in digits}
    point, comma = (True, False) in fits, (False, True) in fits
    if point and comma and (cell := _doubtful(cells)):
        raise either_way(name, cell)
    return "." if point else "," if comma else None
