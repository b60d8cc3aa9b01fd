"""A column's cells as numbers and texts, with numbers as people write them.

Only `1,234` and `1.234` can be read in two ways, and the table's decimal mark settles them. Each
cell that can be read in one way only, such as `0,5` or `1,234.5`, is a vote for its mark.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice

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
    spells_number,
)
from logitd.model.version import Note
from logitd.options import NA_VALUES
from logitd.phrases import quote
from logitd.scoring.columns import Column, rounded_codes
from logitd.tables.table import Expectation, Table

_NO_TEXTS, _NO_CODES = pl.Series(dtype=pl.String), np.zeros(0, np.int8)
_FEW_CELLS, _MANY_CELLS = 20, 2000
_PERHAPS_A_NUMBER = rf"^\s*{DRESSED_NUMBER[1:-1]}\s*$|[０-９．，＋－％]"
_OTHER = {".": ",", ",": "."}
_FORMS = {  # M is the mark, and O the other one
    "ambiguous": r"[1-9][0-9]{0,2}M[0-9]{3}",
    "decimal": r"([0-9][0-9'’\s]*)?M[0-9]+([eE][-+]?[0-9]+)?",  # the ambiguous ones too
    "grouped": r"[1-9][0-9]{0,2}(O[0-9]{2,3})+(M[0-9]+|O[0-9]{3})",
}
_PATTERNS = {
    (form, mark): f"^[^0-9.,]*{digits}[^0-9.,]*$".replace("M", f"[{mark}]").replace("O", f"[{o}]")
    for form, digits in _FORMS.items()
    for mark, o in _OTHER.items()
}
_FEW, _ENOUGH_VOTES = 3, 20
_MISSING = Missing(NA_VALUES)
_COMMA_IN_DIGITS = re.compile("[0-9],[0-9]")


@dataclass(frozen=True)
class Cells:
    """A `Column` whose texts stay in polars, where a million distinct ones take little room."""

    numbers: Floats | None
    texts: pl.Series = field(default_factory=_NO_TEXTS.clone)
    codes: Codes = field(default_factory=_NO_CODES.copy)

    @property
    def nbytes(self) -> int:
        numbers = 0 if self.numbers is None else self.numbers.nbytes
        return numbers + int(self.texts.estimated_size()) + self.codes.nbytes

    def floats(self) -> Floats:
        """NaN for each cell that is no number."""
        return np.full(len(self.codes), np.nan) if self.numbers is None else self.numbers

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
    firsts, by_row = ids.arg_unique(), ids.to_numpy()
    codes = np.empty(by_row.max(initial=0) + 1, np.min_scalar_type(-len(firsts) - 2))
    codes[by_row[firsts.to_numpy()]] = np.arange(len(firsts))
    distinct = texts.gather(firsts).alias("")
    if series.dtype.is_float():  # as JSON spells them: polars writes 0.00001 for 1e-05
        distinct = pl.Series([text and spell(float(text)) for text in distinct], dtype=pl.String)
    return Cells(None, distinct, codes.take(by_row))


def find_missing(texts: pl.Series, missing: Missing) -> Mask:
    """Of many texts, only a short one or a number is worth the full test."""
    if len(texts) < _MANY_CELLS or missing.numbers:
        return np.array([text in missing for text in texts.to_list()], np.bool_)
    longest = max(map(len, missing.texts))
    short = texts.str.strip_chars().str.len_chars().to_numpy() <= longest
    found = np.zeros(len(texts), np.bool_)
    indexes = np.flatnonzero(short)
    found[indexes] = [text in missing for text in texts.gather(indexes).to_list()]
    return found


def _are_words(texts: pl.Series) -> bool:
    """Whether none can be a number. A call to polars takes longer than a look at a few texts."""
    if len(texts) > _FEW_CELLS:
        return not texts.str.contains(_PERHAPS_A_NUMBER).any()
    return not any(text and spells_number(text) for text in set(texts.to_list()))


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
        if _are_words(series[:_FEW_CELLS]):
            words = read_texts(series)  # if they all are, only the distinct ones need a look
            if _are_words(words.texts):
                return words
        numbers = _read_plain_numbers(series, mark)
    values = numbers.to_numpy()
    plain = np.isfinite(values)
    if missing.numbers:
        plain &= ~np.isin(values, list(missing.numbers))
    if plain.all():
        return Cells(values)

    others = read_texts(series.filter(pl.Series(~plain)) if plain.any() else series)
    values = np.where(plain, values, np.nan)
    texts, codes = others.texts, others.codes
    if not _are_words(texts):
        formatted = read_numbers(texts, mark).to_numpy()
        is_word = np.isnan(formatted) | np.isin(formatted, list(missing.numbers))
        values[~plain] = np.where(is_word, np.nan, formatted)[codes]
        texts = texts.filter(pl.Series(is_word))
        codes = (np.cumsum(is_word) - 1).astype(codes.dtype)[codes[is_word[codes]]]
    return Cells(values if len(codes) < len(values) else None, texts, codes)


def read_ids(series: pl.Series) -> pl.Series:
    """Ids are texts, whatever type the file gave them, and a blank is null.

    7.0 is `7`, as pandas makes floats of whole numbers that have a gap.
    """
    texts = as_text(series.fill_nan(None) if series.dtype.is_float() else series)
    if series.dtype.is_float():
        texts = texts.str.strip_suffix(".0")
    return texts.replace("", None)


def _read_plain_numbers(texts: pl.Series, mark: str | None) -> pl.Series:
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
            digits.str.replace_all(GROUPING[decimal], "")
            .str.replace(",", ".", literal=True)
            .cast(pl.Float64, strict=False)
        )
        for decimal, pattern in ((".", WITH_POINT), (",", WITH_COMMA))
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


# The decimal mark


class _Votes(Counter[tuple[str, str]]):
    """How many cells have each form with each mark."""

    @property
    def ambiguous(self) -> int:
        return self["ambiguous", "."] + self["ambiguous", ","]

    def of(self, mark: str) -> int:
        return self["decimal", mark] - self["ambiguous", mark] + self["grouped", mark]

    def winner(self, column: "_Votes") -> str | None:
        """The mark with most votes, if they are enough to speak for a column's ambiguous cells."""
        quorum = max(min(column.ambiguous, _FEW), column.ambiguous / 20)
        for mark, other in _OTHER.items():
            votes = self.of(mark)
            if votes > self.of(other) and (votes >= quorum or column["grouped", mark]):
                return mark
        return None

    def mark_of(self, column: "_Votes") -> str | None:
        """A table has one mark. For the other, a column needs a vote for each ambiguous cell."""
        usual, shown = self.winner(column), column.winner(column)
        if usual and shown and shown != usual and column.of(shown) < column.ambiguous:
            return None
        return shown or usual


def with_marks(
    table: Table,
    expected: Expectation,
    texts: Sequence[str],
    separator: str = ",",
    possible: Collection[str] = (".", ","),
) -> Table:
    """`texts` are the columns to look at, and `possible` the marks that ambiguous cells may have.

    A format that has no separator follows the rules of comma-separated text.
    """
    if expected.mark:
        return replace(table, marks=dict.fromkeys(table.names, expected.mark))
    if "," not in possible and not (possible and separator == ";"):
        return table
    readable = table.readable
    names = [name for name in texts if name in readable]
    everywhere, columns, examples = _count_votes(table, names, possible)
    marks, faults, notes = dict[str, str](), {}, list[Note]()
    for name, votes in columns.items():
        mark = everywhere.mark_of(votes)
        # `1.234` is taken for thousands only between semicolons, or among many like `1.234,5`.
        mostly_grouped = votes["grouped", ","] >= votes["ambiguous", "."]
        in_doubt = not mark if separator == ";" else mark == "," and not mostly_grouped
        in_doubt &= name in examples
        is_weak = not votes.winner(votes) and everywhere["grouped", ","] < _FEW
        if in_doubt and is_weak and separator == ",":
            notes.append(_mixed_marks(name, examples[name]))
        elif in_doubt:
            faults[name] = either_way(name, examples[name])
        elif mark:
            marks[name] = mark
    return Table(table.columns | faults, table.readers, marks, table.notes + notes[:1])


def _count_votes(
    table: Table, names: list[str], possible: Collection[str]
) -> tuple[_Votes, dict[str, _Votes], dict[str, str]]:
    """The table's votes, those of each column of numbers, and its first cell like `1.234`."""
    everywhere, columns, examples = _Votes(), {name: _Votes() for name in names}, dict[str, str]()
    for index, part in enumerate(table.parts):
        if not names:
            break
        for name, series in zip(names, part.read(names, names), strict=True):
            texts = pl.Series(dtype=pl.String) if series.dtype.is_numeric() else as_text(series)
            if not index and not _may_be_numbers(texts.head(1000)):
                del columns[name]
                continue
            marked = texts.filter(texts.alias("").str.contains("[.,]")).alias("")
            for key, pattern in _PATTERNS.items() if len(marked) else ():
                matches = marked.str.contains(pattern)
                columns[name][key] += (count := int(matches.sum()))
                everywhere[key] += count
                if key == ("ambiguous", ".") and count:
                    examples.setdefault(name, marked.filter(matches)[0].strip())
        names = [n for n, votes in columns.items() if not _is_settled(votes, everywhere, possible)]
    return everywhere, columns, examples


def _is_settled(votes: _Votes, everywhere: _Votes, possible: Collection[str]) -> bool:
    """Whether the rest of a column need not be read. Its first fraction may come late."""
    if not (mark := everywhere.mark_of(votes)):
        return False
    if _OTHER[mark] in possible:
        return mark == "." and votes.of(mark) >= _ENOUGH_VOTES
    return everywhere.of(mark) >= _ENOUGH_VOTES


def _may_be_numbers(texts: pl.Series) -> bool:
    first = list(islice((text for text in texts.to_list() if text not in _MISSING), 20))
    return 2 * sum(map(spells_number, first)) >= len(first)


def _mixed_marks(name: str, cell: str) -> Note:
    message = (
        f"In {quote(name)}, {quote(cell)} was read with a decimal point, though other columns have "
        "decimal commas. If the point marks thousands, set decimal=comma."
    )
    return Note(code="mixed_decimal_marks", column=name, message=message)


def guarded(numbers: pl.Series, texts: Iterable[str], mark: str | None) -> pl.Series:
    """A column's numbers, as text that is safe beside its other `texts` and their decimal commas.

    There the number 1.125 becomes `1.1250`, which no one takes for a thousand and more.
    """
    if mark != "," and not _COMMA_IN_DIGITS.search(" ".join(texts)):
        return numbers
    return numbers.str.replace(r"\.[0-9]{3}$", "${0}0")
