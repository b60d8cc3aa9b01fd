"""Reading a column of dates in the one spelling that fits all of its cells."""

import re
from collections.abc import Collection
from datetime import datetime

import numpy as np
import polars as pl

from logitd.errors import Invalid
from logitd.model.arrays import Codes
from logitd.model.expression import Floats
from logitd.model.inputs.date import NO_DATE, date_code
from logitd.model.spelling import Missing
from logitd.phrases import quote
from logitd.tables.cells import find_missing, read_texts
from logitd.tables.table import Table

_ISO = (
    r"^(\d{4})-?(\d\d)-?(\d\d)"
    r"(?:[T ](\d\d):?(\d\d)(?::?(\d\d)(?:[.,]\d+)?)? ?(?:Z|[-+]\d\d(?::?\d\d)?)?)?$"
)
_DAYS = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", "%d.%m.%y", "%d.%m.%Y",
    "%d/%m/%y", "%m/%d/%y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%y", "%m-%d-%y", "%d-%m-%Y", "%m-%d-%Y",
    "%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%d%b%Y",
    "%d %b %y", "%B %d %Y", "%A, %B %d, %Y", "%a, %b %d, %Y",
]  # fmt: skip
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", " %I:%M%p", " %H:%M:%S UTC"]
_DAY = 86_400
_YEAR_1000 = -970 * 365 * _DAY  # polars would take 13/01/23, among longer years, for the year 23


def find_spelling(name: str, texts: Collection[str]) -> str | None:
    """The `strptime` format of a column's distinct cells. None for ISO 8601."""
    cells = pl.Series(list(texts), dtype=pl.String)
    spellings: list[str | None] = [None]
    if np.isnan(to_seconds(cells[:1], None)).any():
        spellings = [
            day + clock for day in _DAYS for clock in _CLOCKS if _fits(cells[0], day + clock)
        ]
    readings = {spelling: to_seconds(cells, spelling) for spelling in spellings}
    whole = {spelling: x for spelling, x in readings.items() if not np.isnan(x).any()}
    if not whole:
        unread = sorted(map(np.isnan, readings.values()), key=np.count_nonzero)
        raise not_a_date(name, cells[int(unread[0].argmax()) if unread else 0])
    first, *others = whole.values()
    for other in others:
        if (differ := other != first).any():
            detail = (
                f"Column {quote(name)} has {quote(cells[int(differ.argmax())])}, and no cell shows "
                "whether the day or the month comes first. Write its dates as 2024-01-31."
            )
            raise Invalid.about(name, "ambiguous_date", detail)
    return next(iter(whole))


def file_spelling(table: Table, name: str, usual: str | None, missing: Missing) -> str | None:
    """How a file that is to be scored spells a column's dates. `usual` is training's spelling.

    That stands wherever the file does not show another, and the cells that fit neither fail alone.
    """
    texts, doubt = dict[str, None](), None
    for part in table.parts:
        distinct = read_texts(part.read([name], [name]).to_series()).texts
        texts |= dict.fromkeys(distinct.filter(~find_missing(distinct, missing)))
        if texts and re.match(_ISO, next(iter(texts)).strip()):
            return usual
        try:
            if texts:
                return find_spelling(name, texts)
        except Invalid as problem:
            if problem.code != "ambiguous_date":
                return usual
            doubt = problem
    if doubt and not (usual and _fits(next(iter(texts)), usual)):
        raise doubt
    return usual


def _fits(text: str, spelling: str) -> bool:
    try:
        datetime.strptime(text.strip(), spelling)
    except ValueError:
        return False
    return True


def not_a_date(name: str, text: str) -> Invalid:
    detail = (
        f"Column {quote(name)} has {quote(text)}, which is no date, or is not written like the "
        "others. Write them all alike, such as 2024-01-31 or 2024-01-31T17:30."
    )
    return Invalid.about(name, "not_a_date", detail)


def to_seconds(texts: pl.Series, spelling: str | None) -> Floats:
    """From the start of 1970 to the clock time that is written. NaN for a text that is no date."""
    texts, earliest = texts.str.strip_chars(), -np.inf if spelling is None else _YEAR_1000
    if spelling is None:
        parts = texts.str.extract_groups(_ISO).struct.unnest()
        spaced = pl.concat_str(pl.nth(0, 1, 2), pl.nth(3, 4, 5).fill_null("00"), separator=" ")
        texts, spelling = parts.select(spaced).to_series(), "%Y %m %d %H %M %S"
    moments = texts.str.to_datetime(spelling, strict=False, time_unit="ms", cache=False)
    seconds: Floats = moments.to_physical().cast(pl.Float64).to_numpy() / 1000
    return np.where(seconds < earliest, np.nan, seconds)


def to_iso(texts: pl.Series, spelling: str) -> pl.Series:
    """The texts that have this spelling in ISO 8601, and the others as they are."""
    milliseconds = pl.Series(to_seconds(texts, spelling) * 1000, nan_to_null=True).cast(pl.Int64)
    written = milliseconds.cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%S")
    return written.fill_null(texts).alias(texts.name)


def to_codes(seconds: Floats) -> Codes:
    known = np.nan_to_num(seconds).astype(np.int64)
    days = known // _DAY
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    weekdays = (days + 3) % 7 + 1  # 1970 began on a Thursday
    codes = date_code(months, weekdays, known % _DAY // 3600)
    return np.where(np.isnan(seconds), NO_DATE, codes).astype(np.int16)
