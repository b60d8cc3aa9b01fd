"""The gauges of a scrape, which are worked out from the state directory when they are asked for."""

import threading
import time
from contextlib import suppress

from logitd.errors import Problem
from logitd.jobs.records import Records
from logitd.monitoring.drift import Drift
from logitd.monitoring.gauges import drift_gauges, record_gauges
from logitd.monitoring.metrics import Sample
from logitd.monitoring.stability import drift_report
from logitd.registry.store import Store

_DRIFT_HOURS = (1, 24)  # an incident shows in the first, and a slow change in the second
_IDLE_PER_SECOND_OF_WORK = 50


class Gauges:
    """They are kept for as long as it takes to make their cost a small share of a worker's time."""

    def __init__(self, store: Store, drift: Drift, records: Records) -> None:
        self._store, self._drift, self._records = store, drift, records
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
        return samples
