"""Every prediction takes this path: score, label, and tell the observers.

A serving worker takes a request of up to `WORKER_SIZE` values, and leaves a larger one to a runner.
The size is taken before each step that could be long: parsing, scoring and wording errors.

A canary is a choice of version. Only a protocol can find a request's row and id, so it parses the
request first, and then has `for_row` choose the predictor that answers.
"""

import math
import random
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from logitd.errors import Invalid, Problem
from logitd.model.version import Version
from logitd.monitoring.drift import Drift
from logitd.monitoring.records.recorder import Recorder
from logitd.options import PredictOptions
from logitd.registry.refs import Canary
from logitd.scoring.answers import describe
from logitd.scoring.batch import Batch, Ids, Predictions, id_text, require_intervals
from logitd.scoring.columns import Column
from logitd.scoring.scorer import Row, Score, Scorer

WORKER_SIZE = 130_000
"""It admits 10,000 rows of ten numbers. A parsed value takes up to 200 bytes."""
_ONE_BY_ONE = 50
"""What a cell counts for if it is read or explained in Python, where numpy's count for 1."""
_WITH_INTERVAL = 10
_RARE = 16  # times that a byte occurs in a body


class TooLargeForWorker(Exception):
    """Raised before anything is counted or recorded."""


@dataclass(slots=True)
class Answer:
    """What every protocol gives."""

    version: Version
    body: bytes
    headers: dict[str, str] | None = None
    """The body is JSON, unless they have a `Content-Type`."""


@dataclass(frozen=True, slots=True)
class Observers:
    drift: Drift
    """Sees refused rows too."""
    recorder: Recorder
    count: Callable[[str, int, int], None]
    """Is told the model, the version, and how many rows it scored."""


class Predictor:
    """It is made for each request. In the caller's own process there are no observers."""

    __slots__ = ("_largest", "_observers", "is_recorded", "scorer", "version")

    def __init__(
        self, scorer: Scorer, observers: Observers | None, largest: float = WORKER_SIZE
    ) -> None:
        self.scorer = scorer
        self.version = scorer.version
        self.is_recorded = observers is not None and observers.recorder.is_on(self.version.model)
        self._largest = largest
        self._observers = observers

    def for_row(self, id: Any, answer: "Callable[[Predictor], Answer]") -> Answer:
        """Answer a request of one row with the version that it is for. `id` is the caller's."""
        return answer(self)

    def admit(self, size: int) -> None:
        """Leave a request of so many values to a runner, if they are too many for here."""
        if size > self._largest:
            raise TooLargeForWorker

    def admit_json(self, text: bytes) -> None:
        """Each value but the first follows a comma or a bracket."""
        if len(text) > self._largest:
            self.admit(sum(count_byte(text, byte) for byte in b",[{"))

    def predict_row(self, row: Row, options: PredictOptions, id: Any = None) -> dict[str, Any]:
        """The answer for one row, or `Invalid`. `id` is the caller's."""
        scorer, observers = self.scorer, self._observers
        recorded_id = None if id is None else id_text(id)
        try:
            score = scorer.score(row, options.on_unknown)
        except Invalid:
            if observers:
                _observe_refused(observers.drift, scorer, row, options)
            raise
        answer = describe(scorer, score, options)
        if observers:
            observers.drift.observe_row(scorer, score)
            observers.count(answer["model"], answer["version"], 1)
            if self.is_recorded:
                if recorded_id is None:
                    id = recorded_id = observers.recorder.new_id()
                observers.recorder.record_row(scorer, row, score, recorded_id, answer["label"])
        return answer if id is None else {"id": id, **answer}

    def score(
        self,
        columns: Sequence[Column],
        options: PredictOptions,
        malformed: Mapping[int, Invalid] | None = None,
    ) -> Batch:
        self.check(options)
        self.admit(_size(columns, len(malformed or ()), options))
        batch = Batch(self.scorer, columns, options.on_unknown, malformed)
        self.admit(_ONE_BY_ONE * (batch.sent - batch.succeeded))  # each gets an error
        return batch

    def check(self, options: PredictOptions) -> None:
        """Refuse the options that cannot hold for many rows of this version."""
        if options.id is not None:
            raise Invalid("invalid_option", "id= names one row. For many, give id_column=.")
        if options.interval:
            require_intervals(self.version)

    def predict_batch(
        self,
        batch: Batch,
        options: PredictOptions,
        ids: Sequence[Any] | None = None,
        *,
        id_prefix: str | None = None,
        is_file: bool = False,
        all_or_none: bool = False,
        first_row: int = 0,
    ) -> Predictions:
        """Label scored rows. `ids` are the caller's, and `id_prefix` begins those that it lacks.

        With `all_or_none`, a row that failed raises `Invalid`, counted from `first_row`.
        """
        observers, all_ids = self._observers, None
        if self.is_recorded or ids is not None:
            request_id = observers.recorder.new_id() if observers else secrets.token_hex(8)
            all_ids = Ids.of(id_prefix or f"{request_id}-", ids)
        if observers:
            observers.drift.observe_batch(batch, is_file)
        if all_or_none:
            batch.require(first_row=first_row)
        predictions = Predictions.of(batch, options, all_ids)
        if observers:
            observers.count(self.version.model, self.version.version, batch.succeeded)
            if self.is_recorded:
                observers.recorder.record_batch(predictions)
        return predictions


class Split(NamedTuple):
    """What a predictor needs of a running canary."""

    canary: Canary
    load: Callable[[], Scorer]
    observe: Callable[[int, int | None], None]
    """Is told the version, and the label that it gave or None for a refusal."""


class SplitPredictor(Predictor):
    """The predictor of a request that names no version, while a canary is running."""

    def __init__(self, scorer: Scorer, observers: Observers | None, split: Split) -> None:
        super().__init__(scorer, observers)
        self._split = split

    @cached_property
    def _canary(self) -> "SplitPredictor":
        return SplitPredictor(self._split.load(), self._observers, self._split)

    def for_row(self, id: Any, answer: Callable[[Predictor], Answer]) -> Answer:
        if not goes_to(self._split.canary, id_text(id)):
            return answer(self)
        try:
            return answer(self._canary)
        except Problem:
            instead = answer(self)
        self._split.observe(self._split.canary.version, None)
        return instead

    def predict_row(self, row: Row, options: PredictOptions, id: Any = None) -> dict[str, Any]:
        (canary, _, observe), number = self._split, self.version.version
        try:
            answer = super().predict_row(row, options, id)
        except Invalid:
            if number == canary.against:
                observe(number, None)
            raise
        observe(number, answer["label"])
        return answer


def goes_to(canary: Canary, id: str | None) -> bool:
    """An id has a fixed place from 0 to 1 for each version, so a larger share moves nobody back."""
    if id is None:
        return random.random() < canary.share  # noqa: S311
    digest = blake2b(f"{canary.version}:{id}".encode(errors="replace"), digest_size=6).digest()
    return int.from_bytes(digest) < canary.share * 2**48


def _observe_refused(drift: Drift, scorer: Scorer, row: Row, options: PredictOptions) -> None:
    with suppress(Invalid):  # it lacks an input
        readings = scorer.read(row, options.on_unknown)
        values = [reading.value for reading in readings]
        drift.observe_row(scorer, Score(math.nan, math.nan, values, [], readings))


def _size(columns: Sequence[Column], malformed: int, options: PredictOptions) -> int:
    """The cells to score, those to copy with their names, and the distinct ones to read."""
    first = columns[0]
    rows = len(first.codes if first.numbers is None else first.numbers)
    each = _ONE_BY_ONE if options.explain else _WITH_INTERVAL if options.interval else 1
    size = rows * len(columns) * each
    size += (rows + malformed) * sum(1 + len(name) // 16 for name in options.keep)
    distinct = [value for column in columns for value in column.values]
    return size + _ONE_BY_ONE * len(distinct) + sum(len(x) for x in distinct if type(x) is str)


def count_byte(text: bytes, byte: int) -> int:
    """Much faster than `bytes.count`: a rare byte is searched for, and numpy counts any other."""
    start = 0
    for count in range(_RARE):
        if not (start := text.find(byte, start) + 1):
            return count
    return _RARE + int(np.count_nonzero(np.frombuffer(text, np.uint8, offset=start) == byte))
