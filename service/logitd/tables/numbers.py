"""Numbers as people write them, a column at a time, and the decimal mark that a table uses."""

import re
from collections.abc import Iterable

import polars as pl

from logitd.errors import Invalid, quote
from logitd.scoring.spelling import DRESSED_NUMBER, EITHER_WAY, GROUPING, WITH_COMMA, WITH_POINT


def read_plain_numbers(texts: pl.Series, mark: str | None) -> pl.Series:
    """The quick reading: digits and a decimal mark. Null for anything else."""
    if mark == ",":
        texts = texts.str.replace_many([",", "."], [".", "no plain number"])
    return texts.cast(pl.Float64, strict=False)


def read_numbers(texts: pl.Series, mark: str | None) -> pl.Series:
    """`spelling.read_number` over a column, with the mark to settle `1,234` and `1.234`."""
    parts = texts.str.strip_chars().str.extract_groups(DRESSED_NUMBER).struct.unnest()
    digits = pl.col("digits")
    point, comma = (
        pl.when(digits.str.contains(pattern)).then(
            digits.str.replace_all(GROUPING[own], "")
            .str.replace(",", ".", literal=True)
            .cast(pl.Float64, strict=False)
        )
        for own, pattern in ((".", WITH_POINT), (",", WITH_COMMA))
    )
    size = pl.coalesce(comma, point) if mark == "," else pl.coalesce(point, comma)
    negative = (pl.col("open") != "") | (pl.col("inner_sign") != "")
    negative |= pl.col("sign").is_in(["-", "−"])
    sound = size.is_finite() & ((pl.col("open") == "") == (pl.col("close") == ""))
    if mark is None:
        sound &= ~digits.str.contains(EITHER_WAY)
    return parts.select(pl.when(sound).then(pl.when(negative).then(-size).otherwise(size)))[:, 0]


def find_marks(sample: dict[str, list[str]], semicolons: bool) -> dict[str, str]:
    """Each column's decimal mark: by its own cells, else by the other columns if they agree."""
    if not semicolons and not any("," in "".join(cells) for cells in sample.values()):
        return {}
    numeric = {
        name: cells
        for name, cells in sample.items()
        if 2 * len(list(_digits(cells[:20]))) > len(cells[:20])
    }
    marks = {name: mark for name, cells in numeric.items() if (mark := _shown_mark(cells))}
    if len(shown := set(marks.values())) == 1:
        return dict.fromkeys(sample, shown.pop()) | marks
    if semicolons and not marks:  # where semicolons separate, a point often marks thousands
        for name, cells in numeric.items():
            if dotted := next((cell for cell in cells if re.search(r"[0-9]\.[0-9]", cell)), None):
                raise either_way(name, dotted)
    return marks


def either_way(column: str, cell: str) -> Invalid:
    detail = (
        f"Column {quote(column)} has {quote(cell)}, and nothing in the table shows whether that "
        "marks thousands or decimals. Set decimal=point or decimal=comma."
    )
    return Invalid("ambiguous_number", detail, [{"column": column, "message": detail}])


def _digits(cells: list[str]) -> Iterable[str]:
    return (parts["digits"] for cell in cells if (parts := re.match(DRESSED_NUMBER, cell.strip())))


def _shown_mark(cells: list[str]) -> str | None:
    for digits in _digits([cell for cell in cells if "." in cell or "," in cell]):
        point, comma = (bool(re.match(pattern, digits)) for pattern in (WITH_POINT, WITH_COMMA))
        if point != comma:
            return "." if point else ","
    return None
