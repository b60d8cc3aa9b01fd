"""Prometheus metrics.

Each worker counts in memory, and writes its totals to a file of its own about once a second.
A scrape adds up the files, those of workers that have ended too, so that no counter falls.
"""

import os
import shutil
import socket
import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import msgspec
from prometheus_client import generate_latest
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector

from logitd.disk import replace_file
from logitd.model.evaluation import FeatureDrift, TrafficDrift
from logitd.monitoring.records.answers import Performance
from logitd.monitoring.stability import DriftReport
from logitd.settings import Settings

Labels = tuple[str | int, ...]


class Metric(NamedTuple):
    """The declaration of a counter, for `ServerMetrics.count`, or of a gauge, for a `Sample`."""

    name: str
    meaning: str
    label_names: tuple[str, ...] = ()


class Sample(NamedTuple):
    metric: Metric
    labels: Labels
    value: float
    suffix: str = ""
    """Of a counter `_total`, and of a histogram `_bucket`, `_count` or `_sum`."""


_REQUESTS = Metric("logitd_requests", "Requests.", ("route", "method", "status"))
_SECONDS = Metric("logitd_request_seconds", "Time to answer a request.", ("route", "le"))
_PREDICTIONS = Metric("logitd_predictions", "Rows scored.", ("model", "version"))
_TRAININGS = Metric("logitd_trainings", "Trainings that ended.", ("state",))
_ACTIVE_JOBS = Metric("logitd_active_jobs", "Trainings queued or running.")
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0)
_MOST_SERIES = 1000
_KINDS = {"": "gauge", "_total": "counter"}


def _directory(settings: Settings) -> Path:
    """Each server has its own, also where replicas share the state directory."""
    server = f"{socket.gethostname()}-{settings.host}-{settings.port}"
    return settings.state_dir / "metrics" / server


def reset_metrics(settings: Settings) -> None:
    """Start from zero. For a server's start, before its workers exist."""
    shutil.rmtree(_directory(settings), ignore_errors=True)


class ServerMetrics:
    """Labels come from the route table and the registry, never from what a caller sent."""

    def __init__(self, settings: Settings) -> None:
        self._path = _directory(settings) / f"{os.getpid()}-{os.urandom(4).hex()}.json"
        self._counters: dict[Metric, dict[Labels, float]] = defaultdict(dict)
        self._requests: dict[Labels, list[float]] = defaultdict(lambda: [0] * (len(_BUCKETS) + 2))
        """By route, method and status: the count in each bucket of time, then the seconds."""
        self._counting, self._flushing = threading.Lock(), threading.Lock()
        self._written: list[Sample] | None = None

    def count(self, counter: Metric, labels: Labels = (), amount: float = 1) -> None:
        """Past 1,000 series of one counter, the new ones are counted together as `(other)`."""
        with self._counting:
            series = self._counters[counter]
            try:
                series[labels] += amount
            except KeyError:
                labels = labels if len(series) < _MOST_SERIES else ("(other)",) * len(labels)
                series[labels] = series.get(labels, 0) + amount

    def count_request(self, route: str, method: str, status: int, seconds: float) -> None:
        with self._counting:
            histogram = self._requests[route, method, status]
            histogram[bisect_left(_BUCKETS, seconds)] += 1
            histogram[-1] += seconds

    def count_predictions(self, model: str, version: int, rows: int) -> None:
        self.count(_PREDICTIONS, (model, version), rows)

    def count_training(self, state: str) -> None:
        self.count(_TRAININGS, (state,))

    def flush(self) -> list[Sample]:
        """Show the other workers this one's totals. If the disk refuses, the next flush will."""
        with self._flushing:
            with self._counting:
                totals = list(self._samples())
            with suppress(OSError):
                if totals != self._written or not self._path.exists():
                    self._path.parent.mkdir(parents=True, exist_ok=True)
                    replace_file(self._path, msgspec.json.encode(totals))
                    self._written = totals
        return totals

    def exposition(self, active_jobs: int, gauges: Iterable[Sample] = ()) -> bytes:
        """The answer to a scrape: all workers' counts, and the gauges as the caller read them."""
        samples = [*self.flush(), Sample(_ACTIVE_JOBS, (), active_jobs), *gauges]
        for path in set(self._path.parent.glob("*.json")) - {self._path}:
            with suppress(OSError, msgspec.DecodeError):
                samples += msgspec.json.decode(path.read_bytes(), type=list[Sample])
        return generate_latest(_Scrape(samples))

    def _samples(self) -> Iterator[Sample]:
        for counter, series in self._counters.items():
            yield from (Sample(counter, *labelled, "_total") for labelled in series.items())
        for labels, (*counts, seconds) in self._requests.items():
            yield Sample(_REQUESTS, labels, sum(counts), "_total")
            for edge, count in zip([*map(str, _BUCKETS), "+Inf"], accumulate(counts), strict=True):
                yield Sample(_SECONDS, (labels[0], edge), count, "_bucket")
            yield Sample(_SECONDS, labels[:1], sum(counts), "_count")
            yield Sample(_SECONDS, labels[:1], seconds, "_sum")


class _Scrape(Collector):
    """Adds up the samples that have the same name and labels."""

    def __init__(self, samples: list[Sample]) -> None:
        self._sums: dict[tuple[Metric, Labels, str], float] = defaultdict(float)
        for metric, labels, value, suffix in samples:
            self._sums[metric, labels, suffix] += value

    def collect(self) -> Iterable[Family]:
        families: dict[str, Family] = {}
        for ((name, meaning, label_names), labels, suffix), value in self._sums.items():
            if name not in families:
                families[name] = Family(name, meaning, _KINDS.get(suffix, "histogram"))
            named = dict(zip(label_names, map(str, labels), strict=False))  # only a bucket has `le`
            families[name].add_sample(name + suffix, named, value)
        return families.values()


# Drift, performance and lost records, as gauges

_VERSION = ("model", "version")
_TRAFFIC = (*_VERSION, "traffic", "hours")
_INPUT = (*_TRAFFIC, "input")
_INPUTS_SHOWN = 20

_DRIFTED = Metric("logitd_drifted", "1 if an input or the score has drifted.", _TRAFFIC)
_DRIFT_ROWS = Metric("logitd_drift_rows", "The rows that drift is judged on.", _TRAFFIC)
_SCORE_PSI = Metric("logitd_score_psi", "The score's population stability index.", _TRAFFIC)
_INPUT_DRIFTED = Metric("logitd_input_drifted", "1 if the input has drifted.", _INPUT)
_OF_AN_INPUT = {
    "psi": Metric("logitd_input_psi", "The input's population stability index.", _INPUT),
    "missing_rate": Metric("logitd_input_missing_rate", "Rows with no value.", _INPUT),
    "unknown_rate": Metric("logitd_input_unknown_rate", "Rows with an unknown value.", _INPUT),
    "out_of_range_rate": Metric(
        "logitd_input_out_of_range_rate", "Rows far outside the training range.", _INPUT
    ),
    "unseen_rate": Metric("logitd_input_unseen_rate", "Words that the vocabulary lacks.", _INPUT),
}

_LOST = Metric("logitd_records_lost", "Predictions that were not recorded, or damaged.", ("model",))
_DEGRADED = Metric("logitd_degraded", "1 if real outcomes show the version to be worse.", _VERSION)
_STALE = Metric("logitd_outcomes_stale", "1 if outcomes have stopped coming.", _VERSION)
_OUTCOMES = Metric("logitd_outcomes", "Recorded predictions that have an outcome.", _VERSION)
_MEASURED_ON = (*_VERSION, "rows")
_FIGURES = {
    "auc": Metric("logitd_auc", "AUC, on live or on held-out rows.", _MEASURED_ON),
    "log_loss": Metric("logitd_log_loss", "Log-loss, on live or on held-out rows.", _MEASURED_ON),
}


def drift_gauges(report: DriftReport) -> Iterator[Sample]:
    sides: dict[str, TrafficDrift] = {"live": report, "files": report.files}
    for traffic, side in sides.items():
        if not side.rows:
            continue
        labels = report.model, report.version, traffic, report.hours
        yield Sample(_DRIFT_ROWS, labels, side.rows)
        yield Sample(_DRIFTED, labels, "drifted" in side.statuses)
        if side.score.psi is not None:
            yield Sample(_SCORE_PSI, labels, side.score.psi)
        for feature in sorted(side.features, key=_severity, reverse=True)[:_INPUTS_SHOWN]:
            own = (*labels, feature.name)
            yield Sample(_INPUT_DRIFTED, own, feature.status == "drifted")
            for field, metric in _OF_AN_INPUT.items():
                if (value := getattr(feature, field)) is not None:
                    yield Sample(metric, own, value)


def _severity(feature: FeatureDrift) -> tuple[bool, float]:
    return feature.status == "drifted", feature.psi or 0


def record_gauges(model: str, lost: int, report: Performance | None) -> Iterator[Sample]:
    yield Sample(_LOST, (model,), lost)
    if report is None:
        return
    labels = model, report.version
    yield Sample(_OUTCOMES, labels, report.rows)
    yield Sample(_DEGRADED, labels, report.status == "degraded")
    yield Sample(_STALE, labels, report.status == "stale")
    for rows, figures in (("live", report.metrics), ("held_out", report.held_out)):
        for field, metric in _FIGURES.items():
            if (value := getattr(figures, field, None)) is not None:
                yield Sample(metric, (*labels, rows), value)
