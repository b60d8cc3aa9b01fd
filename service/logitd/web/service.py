"""The parts of one serving process, and what it does around every request."""

import asyncio
import itertools
import logging
import math
import re
import secrets
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Concatenate, TypeVar

from flask import current_app, g

from logitd.errors import Problem, as_problem, status_of
from logitd.jobs.canaries import Canaries
from logitd.jobs.processes import Arguments, Result, Runners, Task, keep_freed_memory, tasks
from logitd.jobs.queue import Jobs, Limit
from logitd.jobs.records import Records
from logitd.model.evaluation import Comparison
from logitd.monitoring.drift import Drift
from logitd.monitoring.logs import log_request
from logitd.monitoring.metrics import Sample, ServerMetrics, drift_gauges, record_gauges
from logitd.monitoring.records.recorder import Recorder
from logitd.monitoring.stability import drift_report
from logitd.options import CompareOptions
from logitd.registry.store import Store
from logitd.serving.predictor import Observers, Predictor, Split, SplitPredictor
from logitd.settings import Settings
from logitd.web.access import AccessControl
from logitd.web.calls import Call, Headers, OnError, Reply

log = logging.getLogger("logitd")
_REQUEST_ID = re.compile(rb"[A-Za-z0-9_.:=/+-]{1,128}")
_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"}
FILES_WAITING = 64
_FILES_AT_ONCE = 2
_SMALL_FILE_BYTES = 2**20
_TIDY_SECONDS = 30
_UNLOAD_SECONDS = 5
_RECORDS_SECONDS = 3
_DRIFT_HOURS = (1, 24)  # an incident shows in the first, and a slow change in the second
_IDLE_PER_SECOND_OF_WORK = 50

Key = TypeVar("Key", bound=Hashable)
Shared = TypeVar("Shared")


class OncePerTurn(dict[Key, Shared]):
    """A key's result is shared by the requests that were waiting when it was read.

    None of them gets a stale result: the loop runs callbacks in order, so whatever arrives after
    the reading runs after the result is forgotten. It is for use on the event loop only.
    """

    def __init__(self, read: Callable[[Key], Shared]) -> None:
        self._read = read

    def __missing__(self, key: Key) -> Shared:
        asyncio.get_running_loop().call_soon(self.clear)
        result = self[key] = self._read(key)
        return result


class Gauges:
    """The gauges of a scrape, which are worked out from the state directory when asked for.

    They are kept for as long as it takes to make their cost a small share of a worker's time.
    """

    def __init__(self, store: Store, drift: Drift, records: Records, canaries: Canaries) -> None:
        self._store, self._drift, self._records, self._canaries = store, drift, records, canaries
        self._lock = threading.Lock()
        self._samples: list[Sample] = []
        self._fresh_until = 0.0

    def read(self) -> list[Sample]:
        with self._lock:
            if time.monotonic() >= self._fresh_until:
                started = time.thread_time()
                self._samples = self._work_out()
                taken = time.thread_time() - started
                self._fresh_until = time.monotonic() + taken * _IDLE_PER_SECOND_OF_WORK
            return self._samples

    def _work_out(self) -> list[Sample]:
        samples: list[Sample] = []
        for model, number in self._drift.active(max(_DRIFT_HOURS)):
            with suppress(Problem):  # it has been deleted, or is damaged
                version = self._store.version(model, number)
                for hours in _DRIFT_HOURS:
                    recent = self._drift.recent(version, hours)
                    samples += drift_gauges(drift_report(version, recent))
        for summary in self._records.summaries():
            samples += record_gauges(*summary)
        return [*samples, *self._canaries.gauges()]


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        keep_freed_memory()
        self.access_control = AccessControl(settings)
        with suppress(OSError):
            settings.registry.mkdir(parents=True, exist_ok=True)
        self.store = Store(settings.registry, settings.cached_versions, settings.cache_bytes)
        self.metrics = ServerMetrics(settings)
        self.drift = Drift(settings)
        self.recorder = Recorder(settings)
        self._observers = Observers(self.drift, self.recorder, self.metrics.count_predictions)
        self.predictors_on_the_loop = OncePerTurn[tuple[str, str | None], Predictor](
            lambda key: self.predictor(*key)
        )
        """By name and ref."""
        self.one_batch_at_a_time = threading.Lock()
        """For threads: each that scores takes memory, and the interpreter from the event loop."""
        self._runners = Runners(settings)
        self.jobs = Jobs(settings, self.store, self._runners, self.metrics.count_training)
        self.records = Records(settings, self.store, self._runners, self.recorder)
        self.canaries = Canaries(settings, self.store, self.records, self.compare)
        self.gauges = Gauges(self.store, self.drift, self.records, self.canaries)
        self._waiting_files = Limit(FILES_WAITING, "files are waiting to be read")
        self._small_turns = threading.Semaphore(_FILES_AT_ONCE)  # never stuck behind large ones
        self._large_turns = threading.Semaphore(_FILES_AT_ONCE)
        self._id_format = secrets.token_hex(6).encode() + b"-%x"
        self._ids = itertools.count(1)
        self._closing = threading.Event()
        self._upkeep = threading.Thread(target=self._keep_up, daemon=True)
        self._upkeep.start()
        threading.Thread(target=self._keep_records, daemon=True).start()

    def predictor(self, name: str, ref: str | None) -> Predictor:
        refs = self.store.refs(name)
        scorer = self.store.scorer_in(refs, ref)
        if ref is not None or (canary := refs.canary) is None:
            return Predictor(scorer, self._observers)
        load = partial(self.store.scorer_in, refs, canary.version)
        split = Split(canary, load, partial(self.canaries.count, name, canary))
        return SplitPredictor(scorer, self._observers, split)

    def run_on_file(
        self,
        task: Task[Concatenate[Path, Arguments], Result],
        upload: Path,
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """Have a runner process read a table, so that this one stays free for single rows."""
        is_small = upload.stat().st_size < _SMALL_FILE_BYTES
        with self._waiting_files, self._small_turns if is_small else self._large_turns:
            return self._runners.run(task, upload, *arguments, **keywords)

    def compare(self, name: str, upload: Path, options: CompareOptions) -> Comparison:
        self.store.refs(name)
        return self.run_on_file(tasks.compare_versions, upload, name, options)

    def identify(self, call: Call) -> bytes:
        """Give the call an id, unless the caller's own is plain enough to repeat."""
        given = call.headers.get(b"x-request-id")
        if not (given and _REQUEST_ID.fullmatch(given)):
            given = call.headers[b"x-request-id"] = self._id_format % next(self._ids)
        return given

    def refusal(self, error: Exception, on_error: OnError, call: Call) -> Reply:
        problem = as_problem(error)
        if not isinstance(error, Problem):
            log.error("request failed", exc_info=error, extra={"fields": {"request_id": call.id}})
        return on_error(problem, status_of(problem))

    def count_and_log(
        self, call: Call, route: str, status: int, started: float, routine: bool, headers: Headers
    ) -> None:
        """`route` is the request's pattern: the path and query may hold values.

        `headers` are the answer's, which name the version that gave it.
        """
        seconds = time.perf_counter() - started
        method = call.method if call.method in _METHODS else "other"
        self.metrics.count_request(route, method, status, seconds)
        if not routine or status >= 400 or self.settings.log_predictions:
            log_request(call.id, method, route, status, seconds, dict(headers))

    def close(self) -> None:
        """Stop the runners. Their jobs fail as interrupted, and say so."""
        self._runners.close()
        self._closing.set()
        self._upkeep.join()
        self._flush()
        self.recorder.close()

    def _flush(self) -> None:
        for counter in (self.metrics, self.drift, self.canaries, self.recorder):
            counter.flush()

    def _keep_up(self) -> None:
        tidy_seconds = min(_TIDY_SECONDS, math.ceil(self.settings.job_retention_seconds))
        for second in itertools.count():
            try:
                self._flush()
                if second % _UNLOAD_SECONDS == 0:
                    self.store.unload_deleted()
                if second % tidy_seconds == 0:
                    with suppress(OSError):
                        self.jobs.tidy()
                if second % 3600 == 60:
                    self.drift.tidy()
            except Exception:
                log.exception("upkeep failed")
            if self._closing.wait(1):
                return

    def _keep_records(self) -> None:
        """In a separate thread, as it waits for runners."""
        while not self._closing.wait(_RECORDS_SECONDS):
            try:
                self.records.keep_up(self.canaries.judge)
            except Exception:
                log.exception("upkeep failed")


def service() -> Service:
    """For a Flask view."""
    current: Service = current_app.extensions["logitd"]
    return current


def call() -> Call:
    """The request that a Flask view is answering."""
    current: Call = g.call
    return current
