"""Writing predictions to the inbox as they are made. Failing to never fails a prediction."""

import errno
import itertools
import logging
import os
import secrets
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from logitd.arrays import Mask
from logitd.model.inputs import DateInput, Input, NumberInput
from logitd.model.spelling import spell
from logitd.model.version import Version
from logitd.monitoring.records.folder import Folder, microseconds
from logitd.monitoring.records.segments import FORMAT, OPEN, Block, Header, Row, Segment, rows_in
from logitd.scoring import scorer as scoring
from logitd.scoring.batch import Predictions
from logitd.scoring.columns import ReadColumn
from logitd.scoring.scorer import Score, Scorer
from logitd.settings import Settings

log = logging.getLogger(__name__)
_IDLE_FLUSHES = 60  # a worker flushes once a second
_ATTEMPTS = 5
_Key = tuple[str, int, str]


class Recorder:
    def __init__(self, settings: Settings, staging: Path | None = None) -> None:
        """With `staging`, segments wait there for `commit`: a file that fails records nothing."""
        self._settings, self._staging = settings, staging
        self._root = str(settings.state_dir / "records")
        self._prefix, self._numbers = f"p{secrets.token_hex(7)}-", itertools.count(1)
        self._lock = threading.Lock()
        self._segments: dict[_Key, Segment] = {}
        self._lost: Counter[str] = Counter()

    def is_on(self, model: str) -> bool:
        return os.access(f"{self._root}/{model}/recording.json", os.F_OK)

    def new_id(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"

    def record_row(
        self, scorer: Scorer, row: scoring.Row, score: Score, id: str, label: int
    ) -> None:
        cells = score.values
        if scorer.worded_places:
            cells, sent = list(cells), scorer.cells_in(row)
            for place in scorer.worded_places:
                is_missing = score.readings and score.readings[place].state == "missing"
                cells[place] = None if is_missing else _text(scorer.inputs[place], sent[place])
        self._write(scorer.version, Row(microseconds(), id, score.probability, label, cells))

    def record_batch(self, predictions: Predictions) -> None:
        batch, ids = predictions.batch, predictions.ids
        if not batch.succeeded or ids is None:
            return
        rows: Mask | slice = ~batch.failed if batch.succeeded < len(batch) else slice(None)
        places, own = batch.places[rows], ids.texts
        if own is not None and len(places) < len(own):
            own = [own[place] for place in places.tolist()]
        block = Block(
            time=microseconds(),
            id_prefix=ids.prefix,
            places=_bytes(places, "<u4"),
            ids=None if own is None else list(own),
            probabilities=_bytes(batch.probabilities[rows], "<f8"),
            labels=_bytes(predictions.labels[rows], "u1"),
            columns=[_column(column, rows) for column in batch.columns],
        )
        self._write(batch.scorer.version, block)

    def commit(self) -> None:
        """Move what was staged into the inbox."""
        for (model, _, _), segment in self._segments.items():
            try:
                path = Path(segment.path)
                path.rename(Folder(self._settings, model).inbox / path.name)
            except OSError as error:
                self._lose(model, segment.rows, error)

    def flush(self) -> None:
        """Have the disk keep what was written, count what was not, and close idle segments."""
        with self._lock:
            descriptors = [x.duplicate() for x in self._segments.values() if not x.idle_flushes]
            for key, segment in list(self._segments.items()):
                segment.idle_flushes += 1
                if segment.idle_flushes > _IDLE_FLUSHES:
                    self._segments.pop(key).close()
        for descriptor in descriptors:
            with suppress(OSError):
                os.fsync(descriptor)
            os.close(descriptor)
        self._count_lost()

    def close(self) -> None:
        with self._lock:
            while self._segments:
                self._segments.popitem()[1].close()
        self._count_lost()

    def lost(self, model: str) -> int:
        """By all processes. Another worker's latest losses show within a second."""
        return Folder(self._settings, model).lost() + self._lost[model]

    def _write(self, version: Version, frame: Row | Block) -> None:
        key = version.model, version.version, version.created_at
        with self._lock:
            try:
                self._append(key, version, frame)
            except OSError as error:
                self._lose(version.model, rows_in(frame), error)

    def _append(self, key: _Key, version: Version, frame: Row | Block) -> None:
        for _ in range(_ATTEMPTS):
            if key not in self._segments:
                self._segments[key] = self._open(version)
            if self._segments[key].append(frame):
                return
            self._segments.pop(key).close()  # a runner has taken it
        raise OSError(errno.EBUSY, "no segment could be locked")

    def _open(self, version: Version) -> Segment:
        directory = self._staging or Folder(self._settings, version.model).inbox
        path = directory / f"{microseconds()}-{secrets.token_hex(4)}{OPEN}"
        return Segment(path, _header(version))

    def _lose(self, model: str, rows: int, error: OSError) -> None:
        if self.is_on(model):  # or else recording has just been stopped
            if not self._lost[model]:
                log.error("records lost", exc_info=error, extra={"fields": {"model": model}})
            self._lost[model] += rows

    def _count_lost(self) -> None:
        with self._lock:
            lost, self._lost = self._lost, Counter()
        for model, rows in lost.items():
            try:
                Folder(self._settings, model).count_lost(rows)
            except OSError:
                with self._lock:
                    self._lost[model] += rows if self.is_on(model) else 0


def _header(version: Version) -> Header:
    return Header(
        format=FORMAT,
        version=version.version,
        created_at=version.created_at,
        target=version.target,
        positive=version.positive,
        negative=version.negative,
        any_other=version.is_one_against_the_rest,
        inputs=tuple(feature.name for feature in version.features),
        is_number=tuple(isinstance(feature, NumberInput) for feature in version.features),
    )


def _text(feature: Input, cell: object) -> str | None:
    """Dates all get one spelling, or the records could not be trained on."""
    if cell is None:
        return None
    return feature.in_iso(spell(cell)) if isinstance(feature, DateInput) else spell(cell)


def _bytes(array: Any, dtype: str) -> memoryview:
    return np.ascontiguousarray(array, dtype).data


def _column(column: ReadColumn, rows: Mask | slice) -> Any:
    """A number as it was read. Any other cell as it was sent: the next version may know it."""
    if isinstance(column.feature, NumberInput):
        return _bytes(column.values[rows], "<f8")
    sent, missing = column.sent, column.in_state("missing")
    cells, codes = sent.values, sent.codes
    if sent.originals is not None:
        cells = list(sent.originals)
        codes = np.arange(len(cells))
    if missing is not None:
        cells, codes = [*cells, None], np.where(missing, len(cells), codes.astype(np.int32))
    if not isinstance(rows, slice):  # nothing of a refused row is kept
        used, codes = np.unique(codes[rows], return_inverse=True)
        cells = [cells[code] for code in used.tolist()]
    needs_iso = isinstance(column.feature, DateInput) and sent.originals is None
    if needs_iso or not set(map(type, cells)) <= {str, type(None)}:
        cells = [_text(column.feature, cell) for cell in cells]
    return cells, _bytes(codes, "<i4")
