"""The passes that read a table: parsing it, and then its dates and free texts, which are slow."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np
from scipy import sparse

from logitd.arrays import Codes
from logitd.errors import Invalid
from logitd.gam.blocks import Shards
from logitd.model.inputs import DateInput, TextInput
from logitd.model.inputs.text import LONGEST_TEXT, split_words
from logitd.model.spelling import Missing
from logitd.tables import dates
from logitd.tables.cells import Cells, find_missing
from logitd.tables.table import Part, Table, no_rows
from logitd.training.prepare.columns import Choice, Roles, bad_weights, require_usual_weights
from logitd.training.prepare.survey import ColumnSurvey, Parsed, Survey, parse, survey
from logitd.training.recipe import named_in

Scatter = Callable[[Sequence[tuple[int, Part]]], Shards[tuple[int, Part]]]
"""Puts the numbered parts where they will be worked on."""
_Spellings = dict[str, str | None]
_MOST_WORDS = 100_000
_FEWEST_TEXTS = 3  # a rarer word teaches little, and may be somebody's name
_MOST_COUNTED = 2_000_000


def read_table(
    table: Table, roles: Roles, scatter: Scatter
) -> tuple[Shards[Parsed], Survey, Choice]:
    """Parse for numbers, and once more if a column that has some turns out to be no number."""
    others = [*named_in(roles.options, "group", "time"), *filter(None, [roles.weights])]
    names = list(dict.fromkeys([*roles.candidates, roles.target, *others, *roles.spare]))
    missing = Missing(roles.options.na_values)

    def read(types: dict[str, str]) -> tuple[Shards[Parsed], Survey]:
        as_text = {roles.target, *(name for name, kind in types.items() if kind != "number")}
        parts = scatter(list(enumerate(table.parts)))
        parsed = parts.map(partial(parse, names, as_text, table.marks, missing), release=True)
        return parsed, parsed.sum(partial(survey, missing))

    parsed, seen = read(roles.types)
    if not seen[roles.target].rows:
        raise no_rows()
    choice = Choice(seen, roles)
    if any(seen[name].numbers for name, kind in choice.types.items() if kind != "number"):
        del parsed
        parsed, seen = read(choice.types)
    if roles.weights:
        require_usual_weights(roles.weights, (weights := seen[roles.weights]).high)
        weights.require_numbers()
        if weights.numbers < weights.rows or weights.low < 0:
            raise bad_weights(roles.weights)
    return parsed, seen, choice


# Dates


def read_dates(
    parsed: Shards[Parsed], seen: Survey, choice: Choice, roles: Roles
) -> tuple[Shards[Parsed], list[DateInput], str | None]:
    """Gives the parts with dates as seconds, the inputs that are dates, and the possible time."""
    spellings, inputs = _Spellings(), []
    for name in choice.of_type("date"):
        spellings[name] = spelling = dates.find_spelling(name, seen[name].texts)
        offsets, zone = dates.find_time_zone(parsed.sum(partial(_count_offsets, name, spelling)))
        inputs.append(DateInput(name=name, spelling=spelling, offsets=offsets, time_zone=zone))
    if (time := roles.options.time) and time not in spellings:
        spellings |= _of_time(seen[time])
    elif not time and choice.dates:
        with suppress(Invalid):  # dates that cannot be read give no order
            spellings |= _of_time(seen[choice.dates[0]])
            time = choice.dates[0]
    if spellings:
        missing = Missing(roles.options.na_values)
        parsed = parsed.map(partial(_as_seconds, spellings, missing), release=True)
    return parsed, inputs, time


def _count_offsets(name: str, spelling: str | None, parsed: Parsed) -> Counter[str]:
    return dates.count_offsets(parsed.columns[name].texts, spelling)


def _of_time(column: ColumnSurvey) -> _Spellings:
    """Nothing for a column of numbers, which are in order as they are."""
    if column.numbers:
        column.require_numbers()
        return {}
    if not column.words:
        raise dates.not_a_date(column.name, "")
    return {column.name: dates.find_spelling(column.name, column.texts)}


def _as_seconds(spellings: _Spellings, missing: Missing, parsed: Parsed) -> Parsed:
    columns = dict(parsed.columns)
    for name, spelling in spellings.items():
        cells = parsed.columns[name]
        seconds, blank = dates.to_seconds(cells.texts, spelling), find_missing(cells.texts, missing)
        if (unread := np.isnan(seconds) & ~blank).any():  # past the texts that the survey kept
            raise dates.not_a_date(name, cells.texts[int(unread.argmax())])
        columns[name] = Cells(np.where(blank, np.nan, seconds)[cells.codes])
    return replace(parsed, columns=columns)


# Free text


def read_words(
    parsed: Shards[Parsed], names: list[str], max_terms: int
) -> tuple[Shards[Parsed], list[TextInput]]:
    """Gives the parts with each text as a sparse matrix of words, and the inputs that are texts."""
    if not names:
        return parsed, []
    parsed = parsed.map(partial(_split, names), release=True)
    most = min(_MOST_WORDS, max_terms // (len(names) + 1))
    inputs = [_text_input(name, parsed.sum(partial(_count_words, name)), most) for name in names]
    return parsed.map(partial(_weighted, inputs), release=True), inputs


@dataclass(frozen=True)
class Words:
    """One part's cells of a text column."""

    words: list[str]
    """Those that the part has, until the input's vocabulary takes their place."""
    matrix: sparse.csr_array
    """(distinct texts, words): counts at first, and then TF-IDF weights."""
    codes: Codes
    """Each row's text."""

    @property
    def nbytes(self) -> int:
        return int(2 * self.matrix.data.nbytes + self.codes.nbytes) + 60 * len(self.words)

    def by_row(self) -> sparse.csr_array:
        return sparse.csr_array(self.matrix[self.codes.astype(np.intp)])

    @staticmethod
    def of(name: str, cells: Cells) -> "Words":
        texts = cells.texts.to_list()
        if len(longest := max(texts, key=len, default="")) > LONGEST_TEXT:
            detail = TextInput(name=name, words=[], idf=[]).read_present(longest, "reject").error
            raise Invalid.about(name, "text_too_long", str(detail))
        indexes = defaultdict[str, int](count().__next__)
        columns, starts = array("i"), array("i", [0])
        for text in texts:
            columns.extend(map(indexes.__getitem__, split_words(text)))
            starts.append(len(columns))
        entries = np.ones(len(columns), np.int32), np.array(columns), np.array(starts)
        counts = sparse.csr_array(entries, (len(texts), len(indexes)))
        counts.sum_duplicates()
        return Words(list(indexes), counts, cells.codes)

    def weighted(self, feature: TextInput) -> "Words":
        """With a last column that is empty, like the last cell of the words' effect."""
        codes = np.array([feature.codes.get(word, -1) for word in self.words], np.int32)
        known = np.flatnonzero(codes >= 0)
        counts = sparse.csr_array(self.matrix[:, known])
        codes, texts = codes[known][counts.indices], counts.tocoo().row
        entries = feature.tf_idf(codes, counts.data, texts), codes, counts.indptr
        shape = counts.shape[0], len(feature.words) + 1
        return Words([], sparse.csr_array(entries, shape), self.codes)


def _split(names: list[str], parsed: Parsed) -> Parsed:
    columns = {name: cells for name, cells in parsed.columns.items() if name not in names}
    words = {name: Words.of(name, parsed.columns[name]) for name in names}
    return replace(parsed, columns=columns, words=words)


def _weighted(inputs: list[TextInput], parsed: Parsed) -> Parsed:
    return replace(parsed, words={f.name: parsed.words[f.name].weighted(f) for f in inputs})


@dataclass
class WordCounts:
    """Of distinct texts, so that copies of one message do not make its words common."""

    texts: int
    having: Counter[str]
    """How many of them have each word."""

    def __add__(self, other: "WordCounts") -> "WordCounts":
        having = self.having.copy()
        having.update(other.having)
        if len(having) > _MOST_COUNTED:
            having = Counter(dict(having.most_common(_MOST_COUNTED // 2)))
        return WordCounts(self.texts + other.texts, having)


def _count_words(name: str, parsed: Parsed) -> WordCounts:
    part: Words = parsed.words[name]
    having = np.bincount(part.matrix.indices, minlength=len(part.words)).tolist()
    return WordCounts(part.matrix.shape[0], Counter(dict(zip(part.words, having, strict=True))))


def _text_input(name: str, counts: WordCounts, most_words: int) -> TextInput:
    common = sorted((-n, word) for word, n in counts.having.items() if n >= _FEWEST_TEXTS)
    kept = {word: -negated for negated, word in common[:most_words]}
    # Without its own text, a word that only just got in would be unseen too.
    known = sum(n for n in kept.values() if n > _FEWEST_TEXTS)
    return TextInput(
        name=name,
        words=list(kept),
        idf=[round(1 + math.log((1 + counts.texts) / (1 + n)), 4) for n in kept.values()],
        unseen_rate=1 - known / max(counts.having.total(), 1),
    )
