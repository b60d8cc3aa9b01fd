"""One column of one part as numbers and codes, with numbers as people write them."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from logitd.arrays import Codes, Floats, Mask
from logitd.errors import Invalid
from logitd.model.spelling import (
    DRESSED_NUMBER,
    EITHER_WAY,
    FULL_WIDTH,
    GROUPING,
    WITH_COMMA,
    WITH_POINT,
    Missing,
    spell,
)
from logitd.phrases import quote
from logitd.scoring.columns import Column, rounded_codes

_NO_TEXTS = pl.Series(dtype=pl.String)
_MANY_CELLS = 2000
_PERHAPS_A_NUMBER = r"^[^a-z0-9]*[0-9０-９][^a-df-z]*$"


@dataclass(frozen=True)
class Cells:
    """A `Column` whose texts stay in polars, where a million distinct ones take little room."""

    numbers: Floats | None
    texts: pl.Series
    codes: Codes

    def column(self) -> Column:
        """A file's blank is a null."""
        return Column(self.numbers, [text or None for text in self.texts.to_list()], self.codes)


def null_texts(rows: int) -> pl.Series:
    return _NO_TEXTS.clear(rows)


def as_text(series: pl.Series) -> pl.Series:
    """Any column as it would be written in a CSV."""
    if series.dtype == pl.String:
        return series
    if isinstance(series.dtype, pl.BaseExtension):  # pandas' periods and intervals
        return as_text(series.ext.storage().alias("stored").to_frame().to_struct())
    if series.dtype.is_nested():
        return series.alias("").to_frame().select(pl.struct(v=pl.nth(0)).struct.json_encode())[:, 0]
    if isinstance(kind := series.dtype, pl.Datetime) and ":" in (zone := kind.time_zone or ""):
        in_utc = series.to_physical().cast(pl.Datetime(kind.time_unit))  # polars knows no +05:30
        return (in_utc + datetime.strptime(zone, "%z").utcoffset()).cast(pl.String) + zone
    if series.dtype == pl.Binary:
        return _decoded(series)
    if series.dtype == pl.Duration:
        return series.dt.total_seconds(fractional=True).cast(pl.String)
    return series.cast(pl.String)


def _decoded(series: pl.Series) -> pl.Series:
    """Parquet from Impala or an old Spark holds its texts as bytes. Other bytes become hex."""
    try:
        return series.cast(pl.String)
    except pl.exceptions.PolarsError:
        cells = [None if cell is None else _text_or_hex(cell) for cell in series]
        return pl.Series(series.name, cells, pl.String)


def _text_or_hex(cell: bytes) -> str:
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell.hex()


def read_texts(series: pl.Series) -> Cells:
    """Every cell as text. A null is a blank."""
    texts = as_text(series)
    if texts.has_nulls():
        texts = texts.alias("").fill_null("")
    ids = texts.cast(pl.Categorical(pl.Categories.random())).to_physical()
    firsts, places = ids.arg_unique(), ids.to_numpy()
    codes = np.empty(places.max(initial=0) + 1, np.min_scalar_type(-len(firsts) - 2))
    codes[places[firsts.to_numpy()]] = np.arange(len(firsts))
    distinct = texts.gather(firsts).alias("")
    if series.dtype.is_float():  # as JSON spells them: polars writes 0.00001 for 1e-05
        distinct = pl.Series([text and spell(float(text)) for text in distinct], dtype=pl.String)
    return Cells(None, distinct, codes.take(places))


def find_missing(texts: pl.Series, missing: Missing) -> Mask:
    """Of many texts, only a short one or a number is worth the full test."""
    if len(texts) < _MANY_CELLS or missing.numbers:
        return np.array([text in missing for text in texts.to_list()], np.bool_)
    longest = max(map(len, missing.texts))
    short = texts.str.strip_chars().str.len_chars().to_numpy() <= longest
    found = np.zeros(len(texts), np.bool_)
    places = np.flatnonzero(short)
    found[places] = [text in missing for text in texts.gather(places).to_list()]
    return found


def _are_words(texts: pl.Series, mark: str | None) -> bool:
    plain = read_plain_numbers(texts, mark).count()
    return not plain and not texts.str.contains(_PERHAPS_A_NUMBER).any()


def read_cells(series: pl.Series, mark: str | None, missing: Missing) -> Cells:
    """Each cell that spells a finite number as that number, and the others as text."""
    series = series.alias("")
    if series.dtype.is_numeric():
        if series.dtype in (pl.Float32, pl.Float16) and missing.numbers:
            codes_sent = rounded_codes(missing, "f4" if series.dtype == pl.Float32 else "f2")
            series = series.cast(pl.Float64).replace(codes_sent)
        numbers = series.cast(pl.Float64)
    elif series.dtype == pl.Duration:
        numbers = as_text(series).cast(pl.Float64)
    else:
        series = as_text(series)
        if len(series) > _MANY_CELLS and _are_words(series.head(20), mark):
            words = read_texts(series)  # if they all are, only the distinct ones need a look
            if _are_words(words.texts, mark):
                return words
        numbers = read_plain_numbers(series, mark)
    values = numbers.to_numpy()
    plain = np.isfinite(values)
    if missing.numbers:
        plain &= ~np.isin(values, list(missing.numbers))
    if plain.all():
        return Cells(values, _NO_TEXTS, np.zeros(0, np.int8))

    others = read_texts(series.filter(pl.Series(~plain)) if plain.any() else series)
    values = np.where(plain, values, np.nan)
    texts, codes = others.texts, others.codes
    if texts.str.contains(_PERHAPS_A_NUMBER).any():
        dressed = read_numbers(texts, mark).to_numpy()
        worded = np.isnan(dressed) | np.isin(dressed, list(missing.numbers))
        values[~plain] = np.where(worded, np.nan, dressed)[codes]
        texts = texts.filter(pl.Series(worded))
        codes = (np.cumsum(worded) - 1).astype(codes.dtype)[codes[worded[codes]]]
    return Cells(values if len(codes) < len(values) else None, texts, codes)


def read_ids(series: pl.Series) -> pl.Series:
    """Ids are texts, whatever type the file gave them, and a blank is null.

    7.0 is `7`, as pandas makes floats of whole numbers that have a gap.
    """
    texts = as_text(series.fill_nan(None) if series.dtype.is_float() else series)
    if series.dtype.is_float():
        texts = texts.str.strip_suffix(".0")
    return texts.replace("", None)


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
