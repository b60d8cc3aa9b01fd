"""Numbers as people write them, a column at a time."""

import polars as pl

from logitd.errors import Invalid
from logitd.model.spelling import (
    DRESSED_NUMBER,
    EITHER_WAY,
    FULL_WIDTH,
    GROUPING,
    WITH_COMMA,
    WITH_POINT,
)
from logitd.phrases import quote


def read_plain_numbers(texts: pl.Series, mark: str | None) -> pl.Series:
    """The quick reading: digits and a decimal mark. Null for anything else."""
    if mark == ",":
        texts = texts.str.replace_many([",", "."], [".", "no plain number"])
    return texts.cast(pl.Float64, strict=False)


def read_numbers(texts: pl.Series, mark: str | None) -> pl.Series:
    """`spelling.read_number` over a column, with the mark to settle `1,234` and `1.234`."""
    texts = texts.str.replace_many(FULL_WIDTH)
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
    negative = (pl.col("open") != "") | (pl.col("inner_sign") != "") | (pl.col("last_sign") != "")
    negative |= pl.col("sign").is_in(["-", "−"])
    sound = size.is_finite() & ((pl.col("open") == "") == (pl.col("close") == ""))
    if mark is None:
        sound &= ~digits.str.contains(EITHER_WAY)
    return parts.select(pl.when(sound).then(pl.when(negative).then(-size).otherwise(size)))[:, 0]


def either_way(column: str, cell: str) -> Invalid:
    detail = (
        f"Column {quote(column)} has {quote(cell)}, and the table does not settle whether that "
        "marks thousands or decimals. Set decimal=point or decimal=comma."
    )
    return Invalid.about(column, "ambiguous_number", detail)
