"""Reading a column of dates: its spelling, the order of its days and months, and its time zone."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import polars as pl

from logitd.arrays import Codes, Floats
from logitd.errors import Invalid
from logitd.model.inputs.date import NO_DATE, PARTS, QUARTERS, ZONED, date_code, read_offset
from logitd.model.spelling import Missing
from logitd.phrases import quote
from logitd.tables.cells import find_missing, read_texts
from logitd.tables.table import Table

_ISO = (
    r"^(\d{4})-?(\d\d)-?(\d\d)"
    r"(?:[T ](\d\d):?(\d\d)(?::?(\d\d)(?:[.,]\d+)?)? ?(?:Z|[-+]\d\d(?::?\d\d)?)?)?$"
)
_ISO_TIMESTAMP = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,9})?)?"
    r"(Z|[-+]([01][0-9]|2[0-3])(:?(00|15|30|45))?)?$"
)
_DAYS = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%y", "%d.%m.%Y",
    "%d/%m/%y", "%m/%d/%y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%y", "%m-%d-%y", "%d-%m-%Y", "%m-%d-%Y",
    "%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%d%b%Y",
    "%d %b %y", "%B %d %Y", "%A, %B %d, %Y", "%a, %b %d, %Y", "%a, %d %b %Y", "%a %b %d %Y",
    "%Y-%m", "%Y/%m", "%YM%m", "%Y-%b", "%m/%Y", "%m-%Y", "%b-%y", "%b-%Y", "%b %Y", "%B %Y",
    "%YQ%m", "%Y-Q%m", "%Y Q%m", "Q%m %Y", "Q%m-%Y", "Q%m/%Y",
]  # fmt: skip
_CLOCKS = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p"]
_DAY_AND_CLOCK = re.compile(r"(.*?)(?:(,? )(\d\d?:.*))?", re.DOTALL)
_EITHER_ORDER = re.compile(r"^(%[dm])([-/])(%[dm])")
"""The start of a spelling that some write with the day first, and others with the month."""
_WITHOUT_CLOCK = len("%d/%m/%Y")
_SAMPLES = 5
_DAYS_TO_OVERRULE = 5  # fewer days that show another order than training's may be slips
_DAY = 86_400
_YEAR_1000 = -970 * 365 * _DAY  # polars would take 13/01/23, among longer years, for the year 23

# What looks like a date, even in a spelling that cannot be read.
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_MONTH_NAME = "(" + "|".join(f"{name}|{name[:3]}" for name in PARTS["month"].labels) + ")"
"""In English and nothing more, since `Market-12` or `Novel 2021` is no month."""
_YEAR = r"(19|20)\d\d"
_ZONE = r"([a-z]{0,4} ?([-+]\d\d(:?\d\d)?)?)( utc| \([a-z ]+\))?"
_CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?"
_TIME_OF_DAY = rf"{_CLOCK}(z|utc|gmt|[-+]\d\d:?\d\d)?"
_ANY_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?|\d\d?\.\d\d?\.\d{4}"
    rf"|([a-z]+,? )?(\d\d?[-. ]*{_MONTH}[-., ]*\d\d(\d\d)?|{_MONTH}\.? \d\d?,? \d{{4}})"
)
_PERIOD = (  # a month, a quarter or a week
    rf"{_YEAR}([-/m](0[1-9]|1[0-2])|-{_MONTH_NAME}|[- ]?q[1-4]|-?w[0-5]\d)"
    rf"|(0[1-9]|1[0-2])[-/]{_YEAR}|q[1-4][-/ ]{_YEAR}|{_MONTH_NAME}(-\d\d|[- ]{_YEAR})"
)
_UNIX_DATE = rf"[a-z]{{3}} {_MONTH} +\d\d? {_CLOCK}{_ZONE} ?{_YEAR}"
LIKE_A_DATE = re.compile(
    rf"({_ANY_DAY})([t, ]+{_CLOCK}{_ZONE})?|{_PERIOD}|{_UNIX_DATE}|{_TIME_OF_DAY}",
    re.IGNORECASE,
)
TIME_OF_DAY = re.compile(_TIME_OF_DAY, re.IGNORECASE)


def find_spelling(name: str, texts: Collection[str]) -> str | None:
    """The `strptime` format that fits all of a column's distinct cells. None for ISO 8601."""
    cells = pl.Series(list(texts), dtype=pl.String)
    is_iso = not np.isnan(to_seconds(cells[:1], None)).any()
    spellings: Sequence[str | None] = [None] if is_iso else _spellings_of(cells[:1])
    readings = {spelling: to_seconds(cells, spelling) for spelling in spellings}
    whole = {spelling: x for spelling, x in readings.items() if not np.isnan(x).any()}
    if not whole:
        unread = sorted(map(np.isnan, readings.values()), key=np.count_nonzero)
        raise not_a_date(name, cells[int(unread[0].argmax()) if unread else 0])
    first, *others = whole.values()
    for other in others:
        if (differ := other != first).any():
            raise _ambiguous(name, cells[int(differ.argmax())], "no cell shows")
    return next(iter(whole))


def file_spelling(table: Table, name: str, trained: str | None, missing: Missing) -> str | None:
    """How most of a column's dates are spelled, in a file that is to be scored.

    A cell that is spelled otherwise is read as it would be alone, or fails alone.
    """

    def parts() -> Iterator[pl.Series]:
        for part in table.parts:
            distinct = read_texts(part.read([name], [name]).to_series()).texts
            yield distinct.filter(~find_missing(distinct, missing)).str.strip_chars()

    first = next(filter(len, parts()), pl.Series(dtype=pl.String))
    unread = first.filter(np.isnan(to_seconds(first, None)))
    is_iso = len(unread) <= len(first) / 2
    samples = unread.clear() if is_iso else unread.gather_every(len(unread) // _SAMPLES + 1)
    spelling = min(
        _spellings_of(samples), key=lambda s: np.isnan(to_seconds(unread, s)).sum(), default=trained
    )
    if spelling and _EITHER_ORDER.match(spelling):
        return _in_order(name, parts(), spelling, trained)
    return spelling


def _spellings_of(texts: pl.Series) -> list[str]:
    """The formats that fit any of a few texts."""
    found = []
    for text in _without_zones(texts):
        parts = _DAY_AND_CLOCK.fullmatch(text)
        assert parts
        day, gap, clock = parts.groups()
        endings = [gap + form for form in _CLOCKS if _fits(clock, form)] if clock else [""]
        found += [form + ending for form in _DAYS if _fits(day, form) for ending in endings]
    return list(dict.fromkeys(found))


def _fits(text: str, spelling: str) -> bool:
    try:
        datetime.strptime(text, spelling)
    except ValueError:
        return False
    return True


def _in_order(name: str, parts: Iterator[pl.Series], spelling: str, trained: str | None) -> str:
    """The spelling, or that with day and month swapped: whichever the file clearly shows.

    Each distinct day above the 12th is a vote. Training's order stands unless it is outvoted.
    """
    orders = [spelling, _EITHER_ORDER.sub(r"\3\2\1", spelling)]
    votes, open_cell = {order: set[float]() for order in orders}, None
    for texts in parts:
        dates = texts.str.extract("^([^ ,]*)").unique(maintain_order=True)
        days = [to_seconds(dates, order[:_WITHOUT_CLOCK]) // _DAY for order in orders]
        for order, read, rival in zip(orders, days, reversed(days), strict=True):
            votes[order].update(np.unique(read[np.isnan(rival) & ~np.isnan(read)]).tolist())
        if (either := np.abs(days[0] - days[1]) > 0).any():
            open_cell = open_cell or dates[int(either.argmax())]

    usual = next((order for order in orders if trained and order[:5] == trained[:5]), None)
    winner, loser = sorted(orders, key=lambda o: (len(votes[o]), o == usual), reverse=True)
    needed = 3 * len(votes[loser]) + (_DAYS_TO_OVERRULE if usual else 1)
    if winner == usual or not open_cell or len(votes[winner]) >= needed:
        return winner
    if not votes[winner]:
        raise _ambiguous(name, open_cell, "no cell shows")
    odd = datetime(1970, 1, 1) + timedelta(min(votes[winner]))
    shown = quote(odd.strftime(winner[:_WITHOUT_CLOCK]))
    raise _ambiguous(name, open_cell, f"{shown}, which may be a slip, leaves it in doubt")


def _ambiguous(name: str, text: str, doubt: str) -> Invalid:
    detail = (
        f"Column {quote(name)} has {quote(text)}, and {doubt} whether the day or the month comes "
        "first. Write its dates as 2024-01-31."
    )
    return Invalid.about(name, "ambiguous_date", detail)


def not_a_date(name: str, text: str) -> Invalid:
    detail = (
        f"Column {quote(name)} has {quote(text)}, which is no date, or is not written like the "
        "others. Write them all alike, such as 2024-01-31 or 2024-01-31T17:30."
    )
    if re.fullmatch(r"[0-9]{5}([.,][0-9]+)?", text):
        detail += " If it is a spreadsheet's count of days, give the column a date format."
    return Invalid.about(name, "not_a_date", detail)


def _without_zones(texts: pl.Series) -> pl.Series:
    """What a spelling describes: no zone, and for a quarter its first month."""
    return texts.str.strip_chars().str.replace(ZONED, "$1").str.replace_many(QUARTERS)


def to_seconds(texts: pl.Series, spelling: str | None) -> Floats:
    """From the start of 1970 to the clock time that is written. NaN for a text that is no date."""
    texts, earliest = _without_zones(texts), -np.inf if spelling is None else _YEAR_1000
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
    return (written + _offsets(texts).fill_null("")).fill_null(texts).alias(texts.name)


def rounded_down(texts: pl.Series) -> pl.Series:
    """Timestamps without what no effect uses, so that few distinct ones are left to be read.

    One with an offset keeps its quarter of an hour, as it may be moved by some.
    """
    text = pl.col("text")
    hour, minute = text.str.slice(0, len("2024-01-31T17:")), text.str.slice(14, 2)
    quarter = (minute.cast(pl.UInt8, strict=False) // 15 * 15).cast(pl.String).str.zfill(2)
    zone = text.str.slice(len("2024-01-31T17:30")).str.strip_chars_start(":.0123456789")
    rounded = pl.when(zone == "").then(hour + "00").otherwise(hour + quarter + zone)
    chosen = pl.when(text.str.contains(_ISO_TIMESTAMP)).then(rounded).otherwise(text)
    return texts.to_frame("text").select(chosen).to_series()


def to_codes(seconds: Floats) -> Codes:
    known = np.nan_to_num(seconds).astype(np.int64)
    days = known // _DAY
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    weekdays = (days + 3) % 7 + 1  # 1970 began on a Thursday
    codes = date_code(months, weekdays, known % _DAY // 3600)
    return np.where(np.isnan(seconds), NO_DATE, codes).astype(np.int16)


def _offsets(texts: pl.Series) -> pl.Series:
    """Each text's offset from UTC, as +05:30. Null where it has none."""
    zones = texts.str.strip_chars().str.extract(ZONED, 2)
    offsets = {zone: read_offset(zone) for zone in zones.drop_nulls().unique()}
    return zones.replace(offsets)


def count_offsets(texts: pl.Series, spelling: str | None) -> Counter[str]:
    """How many of the texts have each offset on each day, under the first such in ISO 8601."""
    frame = pl.DataFrame({"text": texts, "offset": _offsets(texts)}).drop_nulls()
    seconds = pl.Series(to_seconds(frame["text"], spelling), nan_to_null=True).cast(pl.Int64)
    clock = pl.from_epoch(seconds).alias("clock")
    days = frame.with_columns(clock).drop_nulls().group_by("offset", pl.col("clock").dt.date())
    counted = days.agg(first=pl.col("clock").min(), count=pl.len())
    return Counter({at.isoformat() + offset: n for offset, _, at, n in counted.iter_rows()})


def find_time_zone(times: Counter[str]) -> tuple[list[str], ZoneInfo | None]:
    """A date input's `offsets` and `time_zone`, from what `count_offsets` gave."""
    counts = Counter[str]()
    for time, count in sorted(times.items()):
        counts[time[-len("+00:00") :]] += count
    offsets = [offset for offset, _ in counts.most_common()]
    if len(offsets) > 1:
        moments = list(map(datetime.fromisoformat, times))
        for zone in map(ZoneInfo, sorted(name for name in available_timezones() if "/" in name)):
            if all(moment.astimezone(zone).utcoffset() == moment.utcoffset() for moment in moments):
                # UTC is London's winter time, and yet callers send it all year.
                return [offset for offset in offsets if offset != "+00:00"], zone
    return offsets, None
