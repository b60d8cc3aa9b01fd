"""Keeping count of what each version is sent.

Workers add their counts to a file for each version, hour and kind of traffic. Only counts reach
the disk. Files are counted apart from live traffic, so that one of them cannot hide it.
"""

import struct
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from logitd.arrays import Floats
from logitd.disk import locked, replace_file
from logitd.model.inputs import CategoryInput, TextInput
from logitd.model.version import Version
from logitd.monitoring.bins import Bins, Counts, Totals, counted_cells, level_bins
from logitd.options import DRIFT_HOURS
from logitd.scoring.batch import Batch
from logitd.scoring.scorer import Score, Scorer
from logitd.settings import Settings

Traffic = Literal["live", "files"]
_MOST_LIVE_ROWS = 1000
_CELLS_TO_HOLD = 2**15
_BLOCK_COST = 16  # in rows
_TEXTS_TO_HOLD = 32
_VERSIONS_TO_HOLD = 128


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
