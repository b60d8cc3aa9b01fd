"""Counting the inputs and scores that a version meets, by the bins of its training data.

Workers add their counts to one file per version and hour. Only counts reach the disk.
"""

import json
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from logitd.disk import locked, replace_file
from logitd.errors import Invalid
from logitd.model.arrays import Mask
from logitd.model.expression import Floats
from logitd.model.inputs import AnyInput, Histogram
from logitd.model.version import Version
from logitd.scoring.batch import Batch, ReadColumn
from logitd.scoring.scorer import Row, Scorer
from logitd.settings import Settings

KEPT_HOURS = 7 * 24
_CELLS_TO_HOLD = 4096

Counts = list[list[int]]
"""For each input its bins or levels, then missing, then unknown. Last come the score's bins."""


class Drift:
    def __init__(self, settings: Settings) -> None:
        self._root = settings.state_dir / "drift"
        self._most_versions = settings.cached_versions  # a held row keeps its version in memory
        self._lock = threading.Lock()
        self._rows: dict[Scorer, list[Row]] = {}
        self._counts: dict[Path, Counts] = {}

    def observe_row(self, scorer: Scorer, row: Row) -> None:
        """Rows are held for up to a second and counted together, which costs each far less."""
        with self._lock:
            rows = self._rows.setdefault(scorer, [])
            rows.append(row)
            if len(self._rows) > self._most_versions:
                scorer = next(iter(self._rows))
            elif len(rows) < 32 or len(rows) * len(row) < _CELLS_TO_HOLD:
                return
            rows = self._rows.pop(scorer)
        self._observe_rows(scorer, rows)

    def observe_batch(self, batch: Batch) -> None:
        directory, counts = self._directory(batch.scorer.version), _count(batch)
        with self._lock:
            self._counts[directory] = _add(counts, self._counts.get(directory))

    def flush(self) -> None:
        with self._lock:
            held, self._rows = self._rows, {}
        for scorer, rows in held.items():
            self._observe_rows(scorer, rows)
        with self._lock:
            pending, self._counts = self._counts, {}
        for directory, counts in pending.items():
            with suppress(OSError):
                directory.mkdir(parents=True, exist_ok=True)
                with locked(directory / ".lock"):
                    path = directory / f"{_hour()}.json"
                    replace_file(path, json.dumps(_add(counts, _read(path))).encode())

    def recent(self, version: Version, hours: int) -> Counts:
        """The counts of all workers, in this hour and so many before it."""
        self.flush()
        total = [[0] * (_size(feature) + 2) for feature in version.features]
        total.append([0] * (len(version.score_histogram.shares) if version.score_histogram else 1))
        for hour in range(_hour() - hours, _hour() + 1):
            total = _add(total, _read(self._directory(version) / f"{hour}.json"))
        return total

    def tidy(self) -> None:
        for path in self._root.glob("*/[0-9]*.json"):
            if int(path.stem) < _hour() - KEPT_HOURS:
                path.unlink(missing_ok=True)

    def _observe_rows(self, scorer: Scorer, rows: list[Row]) -> None:
        with suppress(Invalid):  # not one of them had every input
            self.observe_batch(Batch.of_rows(scorer, rows, scorer.version.on_unknown))

    def _directory(self, version: Version) -> Path:
        created = "".join(filter(str.isdigit, version.created_at))
        return self._root / f"{version.model}.{version.version}.{created}"


def _hour() -> int:
    return int(time.time() // 3600)


def _read(path: Path) -> Counts | None:
    try:
        counts: Counts = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return counts


def _add(counts: Counts, more: Counts | None) -> Counts:
    if more is None or list(map(len, more)) != list(map(len, counts)):
        return counts
    return [list(map(sum, zip(a, b, strict=True))) for a, b in zip(counts, more, strict=True)]


def _size(feature: AnyInput) -> int:
    if feature.type == "category":
        return len(feature.levels)
    return len(feature.histogram.shares) if feature.type == "number" and feature.histogram else 1


def _count(batch: Batch) -> Counts:
    version = batch.scorer.version
    sound: Mask | slice = slice(None)
    if batch.malformed:
        sound = ~np.isin(np.arange(len(batch)), list(batch.malformed))
    counts = [
        _count_column(feature, column, sound)
        for feature, column in zip(version.features, batch.columns, strict=True)
    ]
    return [*counts, _bin(batch.log_odds[~batch.failed], version.score_histogram)]


def _count_column(feature: AnyInput, column: ReadColumn, rows: Mask | slice) -> list[int]:
    counts, values = {"known": 0, "missing": 0, "unknown": 0}, column.values[rows]
    if column.codes is not None:
        for reading, count in zip(
            column.readings, np.bincount(column.codes[rows]).tolist(), strict=False
        ):
            counts[reading.state] += count
    known = [counts.pop("known")]
    if feature.type == "category":
        known = np.bincount(values, minlength=len(feature.levels))[: len(feature.levels)].tolist()
    elif feature.type == "number":
        known = _bin(values, feature.histogram)
    return [*known, *counts.values()]


def _bin(values: Floats, histogram: Histogram | None) -> list[int]:
    """NaN falls in no bin."""
    edges = [*(histogram.edges if histogram else ()), np.inf]
    below = np.searchsorted(np.sort(values), edges, side="right").tolist()
    return [upto - before for before, upto in zip([0, *below], below, strict=False)]
