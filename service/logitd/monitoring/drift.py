"""Keeping count of what each version is sent, in the bins of its training data.

Workers add their counts to a file for each version, hour and kind of traffic. Only counts reach
the disk. Files are counted apart from live traffic, so that one of them cannot hide it.
"""

import struct
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from logitd.arrays import Codes, Floats
from logitd.disk import locked, replace_file
from logitd.model.inputs import CategoryInput, DateInput, Input, NumberInput, TextInput
from logitd.model.inputs.date import NO_DATE
from logitd.model.version import Version
from logitd.options import DRIFT_HOURS
from logitd.scoring.batch import Batch
from logitd.scoring.scorer import Score, Scorer
from logitd.settings import Settings

Totals = NDArray[np.int64]
Counts = list[list[int]]
"""[rows], the score's bins, then for each input its bins and [missing, unknown, out of range].

A date's bins are its 24 hours, then 12 months of 7 weekdays. A text's are its distinct words that
the vocabulary has, and those that it lacks.
"""

_MOST_LEVELS = 20
_COMPARISONS_AT_ONCE = 2**21
Traffic = Literal["live", "files"]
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


def counted_cells(batch: Batch, rows: Codes | slice) -> tuple[list[Any], list[int], Floats]:
    """What `Bins.count` takes, for some rows of a batch."""
    log_odds = batch.log_odds
    if batch.succeeded < len(batch):
        log_odds = np.where(batch.failed, np.nan, log_odds)
    states = (column.in_state("unknown") for column in batch.columns)
    unknown = [0 if found is None else int(np.count_nonzero(found[rows])) for found in states]
    return [values[rows] for values in batch.values.values()], unknown, log_odds[rows]


class Bins:
    """It holds nothing large of the version, and so may outlast it."""

    def __init__(self, version: Version) -> None:
        features = version.features
        numbers = {at: f for at, f in enumerate(features) if isinstance(f, NumberInput)}
        histograms = [*(f.histogram for f in numbers.values()), version.score_histogram]
        edges = [histogram.edges if histogram else [] for histogram in histograms]
        self._number_places = list(numbers)
        self._number_bins = [len(own) + 1 for own in edges]
        self._edges = np.full((len(edges), max(self._number_bins) + 2), np.inf)
        """For each number and then the score: its edges, infinity, and its usual range."""
        for place, own in enumerate(edges):
            self._edges[place, : len(own)] = own
        for place, number in enumerate(numbers.values()):
            low, high = number.usual_range
            self._edges[place, -2:] = np.nextafter(low, -np.inf), high
        self._others = {at: _counter(f) for at, f in enumerate(features) if at not in numbers}
        self._inputs = len(features)

    def count(self, values: Sequence[Any], unknown: Sequence[int], log_odds: Floats) -> Totals:
        """Of each input's values, how many of its cells were not understood, and the scores.

        The log-odds of a row that failed are NaN.
        """
        numbers = [*(values[place] for place in self._number_places), log_odds]
        parts: list[Any] = [[len(log_odds)], unknown, _at_or_below(numbers, self._edges).ravel()]
        parts += [counter.count(values[place]) for place, counter in self._others.items()]
        return np.concatenate(parts)

    def counts(self, totals: Totals | None) -> Counts:
        """A sum of what `count` gave, by input. None stands for no rows."""
        sizes = [1, self._inputs, self._edges.size, *(c.size + 1 for c in self._others.values())]
        flat = [0] * sum(sizes) if totals is None else totals.tolist()
        (rows,), unknown, below, *others = (flat[a:b] for a, b in pairwise(accumulate([0, *sizes])))
        width, by_place = self._edges.shape[1], {}
        for at, place in enumerate([*self._number_places, -1]):
            *steps, under, up_to_high = below[at * width : (at + 1) * width]
            bins = [b - a for a, b in pairwise([0, *steps[: self._number_bins[at]]])]
            by_place[place] = bins, rows - steps[-1], under + steps[-1] - up_to_high
        for place, (*bins, absent) in zip(self._others, others, strict=True):
            by_place[place] = bins, absent, 0
        counts = [[rows], by_place[-1][0]]
        for place, not_understood in enumerate(unknown):
            bins, absent, out_of_range = by_place[place]
            not_understood = min(not_understood, absent)
            counts.append([*bins, absent - not_understood, not_understood, out_of_range])
        return counts


def _at_or_below(numbers: Sequence[Floats], edges: Floats) -> Totals:
    """(numbers, edges): how many of each number's values are at or below each of its edges."""
    totals, rows = np.zeros(edges.shape, np.int64), len(numbers[0])
    step = max(_COMPARISONS_AT_ONCE // edges.size, 64)
    for start in range(0, rows, step):
        block = np.array([column[start : start + step] for column in numbers])
        bits = np.packbits(block[:, None, :] <= edges[:, :, None], axis=-1)
        totals += np.bitwise_count(bits).sum(axis=-1, dtype=np.uint32)
    return totals


class _LevelCounter:
    """Like the next two, it counts `size` bins and then the rows with no value."""

    def __init__(self, feature: CategoryInput) -> None:
        bins = level_bins(feature)
        self.size = int(bins.max()) + 1
        self._bins = np.append(bins, np.full(2, self.size, np.int8))

    def count(self, codes: Any) -> Totals:
        return np.bincount(self._bins.take(codes), minlength=self.size + 1)


class _DateCounter:
    size = 24 + 12 * 7

    def count(self, codes: Any) -> Totals:
        counts = np.bincount(codes, minlength=NO_DATE + 1)
        by_day = counts[:-1].reshape(-1, 24)
        return np.concatenate([by_day.sum(axis=0), by_day.sum(axis=1), counts[-1:]])


class _WordCounter:
    size = 2

    def count(self, bags: Any) -> Totals:
        return np.array([sum(len(bag.codes) for bag in bags), sum(bag.unseen for bag in bags), 0])


def _counter(feature: Input) -> _LevelCounter | _DateCounter | _WordCounter:
    if isinstance(feature, CategoryInput):
        return _LevelCounter(feature)
    assert isinstance(feature, DateInput | TextInput)
    return _DateCounter() if isinstance(feature, DateInput) else _WordCounter()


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
        """Single rows of numbers and codes: each input's value, then the log-odds."""
        self.blocks: list[list[Any]] = []
        """Other rows, as a column for each of the same."""

    def columns(self, scorer: Scorer) -> list[Any]:
        if self.packed:
            columns = list(np.frombuffer(self.packed).reshape(-1, len(self.unknown) + 1).T)
            for place in scorer.worded_places:
                columns[place] = columns[place].astype(np.intp)
            self.blocks.append(columns)
        return list(map(np.concatenate, zip(*self.blocks, strict=True)))


class Drift:
    def __init__(self, settings: Settings) -> None:
        self._root = settings.state_dir / "drift"
        self._lock = threading.Lock()
        self._held: dict[Scorer, _Held] = {}
        self._totals: dict[tuple[str, Traffic], tuple[Bins, Totals]] = {}
        self._bins: dict[str, Bins] = {}
        self._most_bins = settings.cached_versions

    def observe_row(self, scorer: Scorer, score: Score) -> None:
        """A row that was refused has NaN for its log-odds."""
        with self._lock:
            held = self._held.get(scorer) or self._hold(scorer)
            if held.pack:
                held.packed += held.pack(*score.values, score.log_odds)
            else:
                values = zip(scorer.inputs, score.values, strict=True)
                held.blocks.append([*(f.column([x]) for f, x in values), [score.log_odds]])
            if score.readings:
                for place, reading in enumerate(score.readings):
                    held.unknown[place] += reading.state == "unknown"
            held.room -= 1
            if held.room > 0:
                return
            del self._held[scorer]
        self._count_held(scorer, held)

    def observe_batch(self, batch: Batch, is_file: bool) -> None:
        """A request of very many rows counts as a file."""
        scorer, (values, unknown, log_odds) = batch.scorer, counted_cells(batch, slice(None))
        if is_file or len(batch) > _MOST_LIVE_ROWS:
            return self._count(scorer.version, "files", values, unknown, log_odds)
        with self._lock:
            held = self._held.get(scorer) or self._hold(scorer)
            held.blocks.append([*values, log_odds])
            held.unknown = list(map(int.__add__, held.unknown, unknown))
            held.room -= len(batch) + _BLOCK_COST
            if held.room > 0:
                return None
            del self._held[scorer]
        return self._count_held(scorer, held)

    def flush(self) -> None:
        with self._lock:
            waiting, self._held = self._held, {}
        for scorer, held in waiting.items():
            self._count_held(scorer, held)
        with self._lock:
            pending, self._totals = self._totals, {}
        for (key, traffic), (bins, totals) in pending.items():
            directory = self._root / key
            with suppress(OSError):
                directory.mkdir(parents=True, exist_ok=True)
                with locked(directory / ".lock"):
                    path = directory / f"{_hour()}.{traffic}.json"
                    replace_file(path, msgspec.json.encode(_add(bins.counts(totals), _read(path))))

    def recent(self, version: Version, hours: int) -> Recent:
        """The counts of all workers, in this hour and so many before it."""
        self.flush()
        live = files = self._bins_of(version).counts(None)
        for path in (self._root / _key(version)).glob("[0-9]*.json"):
            hour, kind = path.name.split(".")[:2]
            if int(hour) >= _hour() - hours and (counts := _read(path)):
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

    def _count_held(self, scorer: Scorer, held: _Held) -> None:
        *values, log_odds = held.columns(scorer)
        self._count(scorer.version, "live", values, held.unknown, log_odds)

    def _count(
        self, version: Version, traffic: Traffic, values: Any, unknown: list[int], log_odds: Floats
    ) -> None:
        bins, key = self._bins_of(version), (_key(version), traffic)
        totals = bins.count(values, unknown, log_odds)
        with self._lock:
            self._totals[key] = bins, totals + self._totals.get(key, (bins, 0))[1]

    def _bins_of(self, version: Version) -> Bins:
        if (bins := self._bins.get(key := _key(version))) is None:
            if len(self._bins) >= self._most_bins:
                self._bins.clear()
            bins = self._bins[key] = Bins(version)
        return bins


def _key(version: Version) -> str:
    created = "".join(filter(str.isdigit, version.created_at))
    return f"{version.model}.{version.version}.{created}"


def _hour() -> int:
    return int(time.time() // 3600)


def _read(path: Path) -> Counts | None:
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
