"""Prometheus metrics. Each worker counts into files of its own, and a scrape adds them all up."""

import os
import shutil
import socket
import threading
from bisect import bisect_left
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, Gauge, generate_latest
from prometheus_client.mmap_dict import MmapedDict, mmap_key
from prometheus_client.multiprocess import MultiProcessCollector

from logitd.settings import Settings

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0)
_MOST_VERSIONS = 1000
_FILE_BYTES = 2**20


def _directory(settings: Settings) -> Path:
    """Each server has its own, also where replicas share the state directory."""
    return settings.state_dir / "metrics" / f"{socket.gethostname()}-{settings.port}"


def reset_metrics(settings: Settings) -> None:
    """Start from zero. For a server's start, before its workers exist."""
    shutil.rmtree(_directory(settings), ignore_errors=True)


class _File(dict[str, "memoryview[float]"]):
    """One worker's values of one type of metric, by key: `file[key][0] += 1` counts.

    Each is a view into a mapped file in prometheus_client's format, as its own `inc` would cost
    more than a prediction. With no room on disk, the values are only in memory.
    """

    def __init__(self, path: Path) -> None:
        self._file: Any = None
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            staged = path.with_suffix(".new")
            try:
                # Written out in full, as a sparse mapped file kills its process if the disk fills.
                staged.write_bytes(bytes(_FILE_BYTES))
                self._file = MmapedDict(str(staged))  # type: ignore[no-untyped-call]
                staged.rename(path)
            finally:
                staged.unlink(missing_ok=True)

    def __missing__(self, key: str) -> "memoryview[float]":
        memory, start = bytearray(8), 0
        if self._file:
            self._file.write_value(key, 0, 0)
            memory, start = self._file._m, self._file._positions[key]
        return self.setdefault(key, memoryview(memory)[start : start + 8].cast("d"))

    def close(self) -> None:
        self.clear()
        if self._file:
            self._file.close()
        self._file = None


def _counter(name: str, meaning: str, **labels: str) -> str:
    return mmap_key(name, f"{name}_total", list(labels), list(labels.values()), meaning)


@cache
def _request_keys(route: str, method: str, status: int) -> tuple[str, str, list[str]]:
    name, meaning = "logitd_request_seconds", "Time to answer a request."
    return (
        _counter("logitd_requests", "Requests.", route=route, method=method, status=str(status)),
        mmap_key(name, f"{name}_sum", ["route"], [route], meaning),
        [
            mmap_key(name, f"{name}_bucket", ["route", "le"], [route, str(edge)], meaning)
            for edge in (*_BUCKETS, "+Inf")
        ],
    )


@lru_cache(_MOST_VERSIONS)
def _prediction_key(model: str, version: object) -> str:
    return _counter("logitd_predictions", "Rows scored.", model=model, version=str(version))


class Metrics:
    """Labels come from the route table and the registry, never from what a caller sent."""

    def __init__(self, settings: Settings) -> None:
        self._directory = _directory(settings)
        own = f"{os.getpid()}-{os.urandom(4).hex()}"
        self._counters = _File(self._directory / f"counter_{own}.db")
        self._histograms = _File(self._directory / f"histogram_{own}.db")
        self._lock = threading.Lock()
        self._versions: set[str] = set()

    def count_request(self, route: str, method: str, status: int, seconds: float) -> None:
        requests, total, buckets = _request_keys(route, method, status)
        with self._lock:
            if total not in self._histograms:
                for bucket in buckets:  # an empty bucket is shown too
                    self._histograms[bucket][0] = 0
            self._counters[requests][0] += 1
            self._histograms[total][0] += seconds
            self._histograms[buckets[bisect_left(_BUCKETS, seconds)]][0] += 1

    def count_predictions(self, model: str, version: int, rows: int) -> None:
        key = _prediction_key(model, version)
        with self._lock:
            if key not in self._versions:
                if len(self._versions) >= _MOST_VERSIONS:
                    key = _prediction_key("(other)", "(other)")
                self._versions.add(key)
            self._counters[key][0] += rows

    def count_training(self, state: str) -> None:
        key = _counter("logitd_trainings", "Trainings that ended.", state=state)
        with self._lock:
            self._counters[key][0] += 1

    def close(self) -> None:
        with self._lock:
            self._counters.close()
            self._histograms.close()

    def exposition(self, active_jobs: int) -> bytes:
        registry = CollectorRegistry()
        Gauge("logitd_active_jobs", "Trainings queued or running.", registry=registry).set(
            active_jobs
        )
        if self._directory.is_dir():
            MultiProcessCollector(registry, str(self._directory))  # type: ignore[no-untyped-call]
        return generate_latest(registry)
