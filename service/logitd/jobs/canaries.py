"""Watching canaries: what each side has answered, and ending one that outcomes show to be worse.

Workers add their counts to one file for each canary, about once a second.
"""

import logging
import math
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from logitd.arrays import Z_95
from logitd.disk import Scratch
from logitd.documents import Data
from logitd.errors import Invalid, Problem, as_problem
from logitd.jobs.records import Records
from logitd.model.evaluation import Comparison
from logitd.monitoring.drift import Counts, add_to_file, read_counts
from logitd.monitoring.metrics import Metric, Sample
from logitd.monitoring.records.answers import Performance
from logitd.monitoring.records.folder import Folder
from logitd.options import CanaryOptions, CompareOptions, PerformanceOptions
from logitd.registry.aliases import fail_canary, running, set_canary
from logitd.registry.refs import Canary, Refs
from logitd.registry.store import Store
from logitd.settings import Settings

log = logging.getLogger(__name__)
_FALSE_ENDS = 0.01  # the chance that a canary as good as the served version is ever ended
_LEAST_TOTAL_LOSS = 100  # about 150 rows of even odds, or 20 positives of a rate of 1%
_SMALLEST_LOSS_RISE = 0.02  # as a share of the served version's log-loss
_SIDE = ("model", "version", "role")
_GAUGES = {
    "share": Metric("logitd_canary_share", "A side's share of the one-row requests.", _SIDE),
    "rows": Metric("logitd_canary_rows", "Rows that it answered since the canary began.", _SIDE),
    "refusals": Metric("logitd_canary_refusals", "Rows that it refused since then.", _SIDE),
    "label_rate": Metric("logitd_canary_label_rate", "The share that it labelled 1.", _SIDE),
}


class Side(Data):
    """One version's part in the one-row requests that named none, since the canary began."""

    version: int
    """The version's number."""
    share: float
    """The share of them that it is sent."""
    rows: int
    """Those that it answered."""
    refusals: int
    """Those that it refused. The canary's are those that the served version then answered."""
    label_rate: float | None
    """The share of its answers that had the label 1."""
    performance: Performance | None = None
    """While the model is recorded: of all its predictions since then."""


class CanaryState(Data):
    model: str
    """The model's name."""
    version: int
    """The canary's version."""
    share: float
    """Its share of the one-row requests that name no version."""
    since: str
    """When it began, in UTC."""
    served: Side
    """The version that is being served."""
    canary: Side
    """The version that is being tried."""
    comparison: Comparison | None = None
    """The served version `a` and the canary `b`, both on all that was recorded since then."""


def is_clearly_worse(comparison: Comparison) -> bool:
    """Whether b's log-loss is higher by a size that matters, however often that has been asked.

    The bound is Robbins's normal mixture, which holds at all sizes of a growing sample at once. The
    size is taken as the total loss: where one outcome is rare, most rows tell nothing.
    """
    loss = comparison.log_loss
    if comparison.verdict != "a" or not (loss and loss.a and loss.b and loss.low):
        return False
    rise, size = loss.b - loss.a, loss.b * comparison.rows / _LEAST_TOTAL_LOSS
    error = (rise - loss.low) / Z_95
    bound = math.sqrt((1 + 1 / size) * math.log((1 + size) / _FALSE_ENDS**2))
    return size >= 1 and rise > max(bound * error, _SMALLEST_LOSS_RISE * loss.a)


def _no_counts() -> Counts:
    """For the served version and for the canary: rows labelled 0, rows labelled 1, and refusals."""
    return [[0, 0, 0], [0, 0, 0]]


class Canaries:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        records: Records,
        compare: Callable[[str, Path, CompareOptions], Comparison],
    ) -> None:
        self._settings, self._store, self._records = settings, store, records
        self._root, self._compare = settings.state_dir / "canaries", compare
        self._judged: dict[str, float] = {}
        """By model, when its records had last changed."""
        self._lock = threading.Lock()
        self._unwritten = defaultdict[tuple[str, str], Counts](_no_counts)

    def count(self, name: str, canary: Canary, version: int, label: int | None) -> None:
        """A row that was refused has no label."""
        with self._lock:
            side = self._unwritten[name, canary.since][version == canary.version]
            side[-1 if label is None else label] += 1

    def flush(self) -> None:
        with self._lock:
            unwritten, self._unwritten = self._unwritten, defaultdict(_no_counts)
        for (name, since), counts in unwritten.items():
            add_to_file(self._file(name, since), counts)

    def set(self, name: str, options: CanaryOptions) -> CanaryState:
        canary = set_canary(self._store, name, options)
        add_to_file(file := self._file(name, canary.since), _no_counts())  # so that it is found
        for earlier in set(self._root.glob(f"{name}.*.json")) - {file}:
            earlier.unlink(missing_ok=True)
        return self._state(name, canary)

    def report(self, name: str) -> CanaryState:
        """With what the records show, if there are any."""
        canary = running(self._store.refs(name))
        state, span = self._state(name, canary), PerformanceOptions(since=canary.since)
        if not Folder(self._settings, name).switch.exists():
            return state
        update: dict[str, object] = {"comparison": self._comparison(name, canary)}
        for role, side in (("served", state.served), ("canary", state.canary)):
            performance = self._records.performance(self._store.version(name, side.version), span)
            update[role] = side.model_copy(update={"performance": performance})
        return state.model_copy(update=update)

    def gauges(self) -> Iterator[Sample]:
        for name in {path.name.partition(".")[0] for path in self._root.glob("*.json")}:
            with suppress(Problem):  # its canary has ended
                state = self._state(name, running(self._store.refs(name)))
                for role, side in (("served", state.served), ("canary", state.canary)):
                    for field, metric in _GAUGES.items():
                        if (value := getattr(side, field)) is not None:
                            yield Sample(metric, (name, side.version, role), value)

    def judge(self, folder: Folder, refs: Refs) -> None:
        """Look again at a canary whose records have changed, unless this replica cannot end it."""
        if refs.canary and folder.catalog_file.exists() and os.access(self._store.root, os.W_OK):
            try:
                self._judge(folder, refs.model, refs.canary)
            except (Problem, OSError) as error:
                fields = {"model": refs.model, "code": as_problem(error).code}
                log.warning("canary not judged", extra={"fields": fields})

    def _judge(self, folder: Folder, name: str, canary: Canary) -> None:
        changed, chunks = folder.catalog_file.stat().st_mtime, folder.catalog().chunks
        has_outcomes = folder.recording().negative_after_days or any(x.outcomes for x in chunks)
        if not has_outcomes or self._judged.get(name) == changed:
            return
        comparison = self._comparison(name, canary)
        if comparison and comparison.log_loss and is_clearly_worse(comparison):
            reason = (
                f"Its log-loss is {comparison.log_loss.b:.3f} against {comparison.log_loss.a:.3f} "
                f"for version {canary.against}, on the same {comparison.rows:,} outcomes."
            )
            fail_canary(self._store, name, canary, reason)
            log.warning("canary failed", extra={"fields": {"model": name, "reason": reason}})
        self._judged[name] = changed

    def _comparison(self, name: str, canary: Canary) -> Comparison | None:
        """On the rows that both accept, since the served version answers the canary's others."""
        a, b, since = str(canary.against), str(canary.version), canary.since
        options = CompareOptions(a=a, b=b, recorded=True, since=since, skip_refused=True)
        with Scratch(self._settings.state_dir) as scratch, suppress(Invalid):  # as with no records
            (no_table := scratch.path / "upload").touch()
            return self._compare(name, no_table, options)
        return None

    def _state(self, name: str, canary: Canary) -> CanaryState:
        self.flush()
        served, tried = read_counts(self._file(name, canary.since)) or _no_counts()
        return CanaryState(
            model=name,
            version=canary.version,
            share=canary.share,
            since=canary.since,
            served=_side(canary.against, round(1 - canary.share, 12), *served),
            canary=_side(canary.version, canary.share, *tried),
        )

    def _file(self, name: str, since: str) -> Path:
        return self._root / f"{name}.{''.join(filter(str.isdigit, since))}.json"


def _side(version: int, share: float, zeros: int, ones: int, refusals: int) -> Side:
    rate = ones / (zeros + ones) if zeros + ones else None
    return Side(version=version, share=share, rows=zeros + ones, refusals=refusals, label_rate=rate)
