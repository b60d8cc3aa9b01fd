"""Keeping count of what each version is sent, in the bins of its training data.

Workers add their counts to a file for each version, hour and kind of traffic. Only counts reach
the disk. Files are counted apart from live traffic, so that one of them cannot hide it.
"""

import struct
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
from numpy.typing import NDArray

from logitd.arrays import Codes, Floats
from logitd.disk import locked, replace_file
from logitd.model.inputs import CategoryInput, DateInput, NumberInput, TextInput
from logitd.model.inputs.date import NO_DATE
from logitd.model.version import Version
from logitd.options import DRIFT_HOURS
from logitd.scoring.batch import Batch
from logitd.scoring.scorer import Score, Scorer
from logitd.settings import Settings

Traffic = Literal["live", "files"]
Totals = NDArray[np.int64]
"""The same as `Counts`, but as a matrix, whose rows are padded before their last three."""
Counts = list[list[int]]
"""[rows], the score's bins, then for each input its bins and [missing, unknown, out of range].

A date's bins are its 24 hours, then 12 months of 7 weekdays. A text's are its distinct words that
the vocabulary has, and those that it lacks.
"""

_MISSING, _UNKNOWN, _OUT_OF_RANGE = -3, -2, -1
_MOST_LEVELS = 20
_COMPARISONS_AT_ONCE = 2**21
_MOST_LIVE_ROWS = 1000
_CELLS_TO_HOLD = 2**15
_BLOCK_COST = 16  # in rows
_TEXTS_TO_HOLD = 32
_VERSIONS_TO_HOLD = 128


def level_bins(feature: CategoryInput) -> NDArray[np.int8]:
    """Each level's bin. Many levels share few bins, the commonest first, to keep chance small."""
    if len(feature.levels) <= _MOST_LEVELS:
        return np.arange(len(feature.levels), dtype=np.int8)
    shares = np.array(feature.shares)
    order = np.argsort(-shares, kind="stable")
    before = (np.cumsum(shares[order]) - shares[order]) * _MOST_LEVELS
    bins = np.empty(len(shares), np.int8)
    bins[order] = np.unique(before.astype(np.intp).clip(max=_MOST_LEVELS), return_inverse=True)[1]
    return bins


def counted_cells(batch: Batch, rows: Codes | slice) -> tuple[list[Any], list[int]]:
    """What `Bins.count` takes, for some rows of a batch."""
    log_odds = batch.log_odds
    if batch.succeeded < len(batch):
        log_odds = np.where(batch.failed, np.nan, log_odds)
    states = (column.in_state("unknown") for column in batch.columns)
    unknown = [0 if found is None else int(np.count_nonzero(found[rows])) for found in states]
    return [values[rows] for values in (log_odds, *batch.values.values())], unknown


class Bins:
    """Counts a version's scores and inputs. It holds nothing large, and so may outlast the version.

    Numbers are compared with all their edges at once, and a category of any size has few bins, so
    counts are small and quick to make. They add up over batches.
    """

    def __init__(self, version: Version) -> None:
        edges = {0: version.score_histogram.edges if version.score_histogram else []}
        ranges = [(-np.inf, np.inf)]
        self._sizes = [len(edges[0]) + 1]
        self._worded: dict[int, Callable[[Any], Totals]] = {}
        """Each gives the bins of an input that is no number, and then the rows with no value."""
        for at, feature in enumerate(version.features, 1):
            if isinstance(feature, NumberInput):
                edges[at] = feature.histogram.edges if feature.histogram else []
                ranges.append(feature.usual_range)
                size = len(edges[at]) + 1
            elif isinstance(feature, CategoryInput):
                size = int((bins := level_bins(feature)).max()) + 1
                by_code = np.append(bins, np.full(2, size, np.int8))  # two codes have no level
                self._worded[at] = partial(_count_levels, by_code)
            elif isinstance(feature, DateInput):
                size, self._worded[at] = 24 + 12 * 7, _count_dates
            else:
                size, self._worded[at] = 2, _count_words
            self._sizes.append(size)
        self._numbers = list(edges)
        self._edges = np.full((len(edges), max(map(len, edges.values())) + 3), np.inf)
        """For the score and each number: its edges, infinity, and its usual range."""
        for row, own, (low, high) in zip(self._edges, edges.values(), ranges, strict=True):
            row[: len(own)], row[-2:] = own, (np.nextafter(low, -np.inf), high)

    def zeros(self) -> Totals:
        return np.zeros((len(self._sizes) + 1, max(self._sizes) + 3), np.int64)

    def count(self, columns: Sequence[Any], unknown: Sequence[int]) -> Totals:
        """`columns` are the log-odds, NaN for a row that failed, and then each input's values.

        `unknown` is how many of each input's cells were not understood.
        """
        totals = self.zeros()
        rows = totals[0, 0] = len(columns[0])
        by_column = totals[1:]
        below = _at_or_below([columns[at] for at in self._numbers], self._edges)
        under, up_to_high, present = below[:, -2], below[:, -1], below[:, -3]
        by_column[self._numbers, : below.shape[1] - 2] = np.diff(below[:, :-2], prepend=0)
        by_column[self._numbers, _MISSING] = rows - present
        by_column[self._numbers, _OUT_OF_RANGE] = under + present - up_to_high
        for at, count in self._worded.items():
            counts = count(columns[at])
            by_column[at, : self._sizes[at]], by_column[at, _MISSING] = counts[:-1], counts[-1]
        by_column[1:, _UNKNOWN] = np.minimum(unknown, by_column[1:, _MISSING])
        by_column[:, _MISSING] -= by_column[:, _UNKNOWN]
        return totals

    def counts(self, totals: Totals) -> Counts:
        (rows, *_), scores, *inputs = totals.tolist()
        bins = [row[:n] + row[_MISSING:] for row, n in zip(inputs, self._sizes[1:], strict=True)]
        return [[rows], scores[: self._sizes[0]], *bins]


def _at_or_below(numbers: Sequence[Floats], edges: Floats) -> Totals:
    """(numbers, edges): how many of each number's values are at or below each of its edges."""
    totals, rows = np.zeros(edges.shape, np.int64), len(numbers[0])
    step = max(_COMPARISONS_AT_ONCE // edges.size, 64)
    for start in range(0, rows, step):
        block = np.array([column[start : start + step] for column in numbers])
        bits = np.packbits(block[:, None, :] <= edges[:, :, None], axis=-1)
        totals += np.bitwise_count(bits).sum(axis=-1, dtype=np.uint32)
    return totals


def _count_levels(bins: NDArray[np.int8], codes: Codes) -> Totals:
    return np.bincount(bins.take(codes), minlength=bins[-1] + 1)


def _count_dates(codes: Codes) -> Totals:
    counts = np.bincount(codes, minlength=NO_DATE + 1)
    by_day = counts[:-1].reshape(-1, 24)
    return np.concatenate([by_day.sum(axis=0), by_day.sum(axis=1), counts[-1:]])


def _count_words(bags: Any) -> Totals:
    return np.array([sum(len(bag.codes) for bag in bags), sum(bag.unseen for bag in bags), 0])


class Recent(NamedTuple):
    live: Counts
    files: Counts
    hours: int


class _Held:
    """Live rows that wait to be counted together, which costs each far less."""

    def __init__(self, scorer: Scorer, cells: int) -> None:
        inputs = scorer.inputs
        has_text = any(isinstance(feature, TextInput) for feature in inputs)
        self.room = min(cells, _TEXTS_TO_HOLD if has_text else max(cells // len(inputs), 16))
        self.unknown = [0] * len(inputs)
        self.pack = None if has_text else struct.Struct(f"{len(inputs) + 1}d").pack
        self.packed = bytearray()
        """Single rows of numbers and codes: the log-odds, then each input's value."""
        self.blocks: list[list[Any]] = []
        """Other rows, as a column for each of the same."""

    def columns(self, scorer: Scorer) -> list[Any]:
        if self.packed:
            columns = list(np.frombuffer(self.packed).reshape(-1, len(self.unknown) + 1).T)
            for place in scorer.worded_places:
                columns[place + 1] = columns[place + 1].astype(np.intp)
            self.blocks.append(columns)
        return list(map(np.concatenate, zip(*self.blocks, strict=True)))


class Drift:
    def __init__(self, settings: Settings) -> None:
        self._root = settings.state_dir / "drift"
        self._lock = threading.Lock()
        self._held: dict[Scorer, _Held] = {}
        self._totals: dict[tuple[str, Traffic], tuple[Bins, Totals]] = {}
        self._bins = WeakKeyDictionary[Scorer, Bins]()

    def observe_row(self, scorer: Scorer, score: Score) -> None:
        """A row that was refused has NaN for its log-odds."""
        with self._lock:
            held = self._held.get(scorer) or self._hold(scorer)
            if held.pack:
                held.packed += held.pack(score.log_odds, *score.values)
            else:
                values = zip(scorer.inputs, score.values, strict=True)
                held.blocks.append([[score.log_odds], *(f.column([x]) for f, x in values)])
            if score.readings:
                for place, reading in enumerate(score.readings):
                    held.unknown[place] += reading.state == "unknown"
            held.room -= 1
            if held.room > 0:
                return
            del self._held[scorer]
        self._count(scorer, "live", held.columns(scorer), held.unknown)

    def observe_batch(self, batch: Batch, is_file: bool) -> None:
        """A request of very many rows counts as a file."""
        scorer, (columns, unknown) = batch.scorer, counted_cells(batch, slice(None))
        if is_file or len(batch) > _MOST_LIVE_ROWS:
            return self._count(scorer, "files", columns, unknown)
        with self._lock:
            held = self._held.get(scorer) or self._hold(scorer)
            held.blocks.append(columns)
            held.unknown = list(map(int.__add__, held.unknown, unknown))
            held.room -= len(batch) + _BLOCK_COST
            if held.room > 0:
                return None
            del self._held[scorer]
        return self._count(scorer, "live", held.columns(scorer), held.unknown)

    def flush(self) -> None:
        with self._lock:
            waiting, self._held = self._held, {}
        for scorer, held in waiting.items():
            self._count(scorer, "live", held.columns(scorer), held.unknown)
        with self._lock:
            pending, self._totals = self._totals, {}
        for (key, traffic), (bins, totals) in pending.items():
            add_to_file(self._root / key / f"{_hour()}.{traffic}.json", bins.counts(totals))

    def recent(self, version: Version, hours: int) -> Recent:
        """The counts of all workers, in this hour and so many before it."""
        self.flush()
        bins = Bins(version)
        live = files = bins.counts(bins.zeros())
        for path in (self._root / _key(version)).glob("[0-9]*.json"):
            hour, kind = path.name.split(".")[:2]
            if int(hour) >= _hour() - hours and (counts := read_counts(path)):
                if kind == "files":
                    files = _add(files, counts)
                else:
                    live = _add(live, counts if kind == "live" else _from_0_1(version, counts))
        return Recent(live, files, hours)

    def active(self, hours: int) -> list[tuple[str, int]]:
        """The models and numbers of the versions that were sent something in those hours."""
        self.flush()
        keys = [
            directory.name.split(".")
            for directory in self._root.glob("*.*.*")
            if directory.stat().st_mtime >= (_hour() - hours) * 3600
        ]
        return sorted({(model, int(number)) for model, number, _ in keys})

    def tidy(self) -> None:
        for path in self._root.glob("*/[0-9]*.json"):
            if int(path.name.partition(".")[0]) < _hour() - DRIFT_HOURS:
                path.unlink(missing_ok=True)

    def _hold(self, scorer: Scorer) -> _Held:
        """A held row keeps its version in memory, so of very many versions none are held."""
        cells = _CELLS_TO_HOLD if len(self._held) < _VERSIONS_TO_HOLD else 1
        return self._held.setdefault(scorer, _Held(scorer, cells))

    def _count(self, scorer: Scorer, traffic: Traffic, columns: Any, unknown: list[int]) -> None:
        bins = self._bins.get(scorer) or self._bins.setdefault(scorer, Bins(scorer.version))
        key, totals = (_key(scorer.version), traffic), bins.count(columns, unknown)
        with self._lock:
            self._totals[key] = bins, totals + self._totals.get(key, (bins, 0))[1]


def _key(version: Version) -> str:
    created = "".join(filter(str.isdigit, version.created_at))
    return f"{version.model}.{version.version}.{created}"


def _hour() -> int:
    return int(time.time() // 3600)


def add_to_file(path: Path, counts: Counts) -> None:
    """Add to the counts that all workers keep there. If the disk refuses, these are lost."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(path.with_name(".lock")):
            replace_file(path, msgspec.json.encode(_add(counts, read_counts(path))))


def read_counts(path: Path) -> Counts | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Counts)
    except (OSError, msgspec.DecodeError):
        return None


def _add(counts: Counts, more: Counts | None) -> Counts:
    if more is None or list(map(len, more)) != list(map(len, counts)):
        return counts
    return [list(map(int.__add__, a, b)) for a, b in zip(counts, more, strict=True)]


def _from_0_1(version: Version, counts: Counts) -> Counts:
    """Release 0.1.0 counted every level, put the score last, and did not tell files apart."""
    *by_input, scores = counts
    upgraded = [[sum(by_input[0])], scores]
    for feature, (*bins, missing, unknown) in zip(version.features, by_input, strict=False):
        if isinstance(feature, CategoryInput) and len(bins) == len(feature.levels):
            bins = np.bincount(level_bins(feature), bins).astype(int).tolist()
        upgraded.append([*bins, missing, unknown, 0])
    return upgraded
