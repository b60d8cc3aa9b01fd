"""A serving worker's side of the records. Whatever reads them is handed to a runner."""

import fcntl
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Concatenate

from logitd.errors import Problem, Unavailable, as_problem
from logitd.jobs.processes import Arguments, Result, Runners, Task, record_tasks
from logitd.jobs.queue import Limit
from logitd.model.version import Version
from logitd.monitoring.records.answers import Performance, RecordingState
from logitd.monitoring.records.folder import Folder, microseconds
from logitd.monitoring.records.recorder import Recorder
from logitd.options import PerformanceOptions, RecordingOptions
from logitd.registry.refs import Refs
from logitd.registry.store import Store
from logitd.settings import Settings

log = logging.getLogger(__name__)
_WAITING, _AT_ONCE = 16, 2
_INBOX_BYTES, _INBOX_FILES, _INBOX_SECONDS = 4 * 2**20, 100, 600
_BUSY_INBOX_BYTES, _QUIET_SECONDS = 2**30, 5
_PAUSE_AFTER_FAILING = 60
_IDLE_PER_SECOND_MEASURING = 20
CanaryJudge = Callable[[Folder, Refs], None]
"""Is given each model that is recorded, once its records are tidy."""


class Records:
    def __init__(
        self, settings: Settings, store: Store, runners: Runners, recorder: Recorder
    ) -> None:
        self._settings, self._store, self._runners = settings, store, runners
        self._recorder = recorder
        self._waiting = Limit(_WAITING, "requests are waiting for the records")
        self._turns = threading.Semaphore(_AT_ONCE)
        self._tidy_after: dict[str, float] = {}
        self._measure_after: dict[str, float] = {}

    def start(self, name: str, options: RecordingOptions) -> RecordingState:
        self._store.refs(name)
        Folder(self._settings, name).start(options)
        return self.state(name)

    def stop(self, name: str) -> None:
        """Erase the records too. The model may be gone already."""
        Folder(self._settings, name).erase()

    def state(self, name: str) -> RecordingState:
        self._store.refs(name)
        if not self._recorder.is_on(name):
            return RecordingState(model=name, recording=False)
        state = self.run(record_tasks.recording_state, name)
        return state.model_copy(update={"lost": state.lost + self._recorder.lost(name)})

    def performance(self, version: Version, options: PerformanceOptions) -> Performance:
        return self.run(record_tasks.performance, version.model, version.version, options)

    def run(
        self,
        task: Task[Concatenate[str, Arguments], Result],
        name: str,
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """A task of `record_tasks`. These wait for each other, so files never wait for them."""
        self._store.refs(name)
        Folder(self._settings, name).recording()
        with self._waiting, self._turns:
            return self._runners.run(task, name, *arguments, **keywords)

    def summaries(self) -> Iterator[tuple[str, int, Performance | None]]:
        """For each model that is recorded: the rows lost, and the served version's last report."""
        for folder in Folder.all(self._settings):
            if self._recorder.is_on(folder.model):
                lost = self._recorder.lost(folder.model)
                with suppress(Problem):
                    lost += folder.catalog().lost
                yield folder.model, lost, self._last_report(folder)

    def keep_up(self, judge: CanaryJudge) -> None:
        """Take in full inboxes, erase what is due, and measure anew. One worker does, for all."""
        if not (folders := Folder.all(self._settings)):
            return
        with suppress(OSError), (folders[0].path.parent / ".upkeep").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for folder in folders:
                if self._runners.closed or time.monotonic() < self._tidy_after.get(folder.model, 0):
                    continue
                try:
                    self._keep_up(folder, judge)
                except (Problem, OSError) as error:
                    fields = {"model": folder.model, "code": as_problem(error).code}
                    log.warning("records not tidied", extra={"fields": fields})
                    self._tidy_after[folder.model] = time.monotonic() + _PAUSE_AFTER_FAILING

    def _keep_up(self, folder: Folder, judge: CanaryJudge) -> None:
        name, refs = folder.model, None
        with suppress(Unavailable):  # the records of a damaged model expire too
            refs = self._store.find_refs(name)
        if refs and not refs.ranges:  # it was deleted, through a server with other state
            return folder.erase()
        if not self._recorder.is_on(name):
            return folder.erase(unless_recording=True)
        self._tidy(folder)
        if refs and (started := time.monotonic()) > self._measure_after.get(name, 0):
            judge(folder, refs)
            if self._is_due(folder):
                self._runners.run(record_tasks.performance, name, refs.served, PerformanceOptions())
            taken = time.monotonic() - started
            self._measure_after[name] = started + taken * _IDLE_PER_SECOND_MEASURING
        return None

    def _tidy(self, folder: Folder) -> None:
        try:
            if _needs_tidying(folder):
                self._runners.run(record_tasks.tidy_records, folder.model)
        except Unavailable as problem:
            if problem.code == "corrupt_file":
                folder.shed()
            raise

    def _is_due(self, folder: Folder) -> bool:
        """Whether the records have changed since they were last measured."""
        if self._last_report(folder) and folder.catalog_file.exists():
            return folder.performance_file.stat().st_mtime < folder.catalog_file.stat().st_mtime
        return any(chunk.outcomes for chunk in folder.catalog().chunks)

    def _last_report(self, folder: Folder) -> Performance | None:
        with suppress(OSError, ValueError, Problem):
            report = Performance.model_validate_json(folder.performance_file.read_bytes())
            if report.version == self._store.refs(folder.model).served:
                return report
        return None


def _needs_tidying(folder: Folder) -> bool:
    recording, sizes = folder.recording(), folder.sizes(folder.inbox)
    chunks, files = folder.catalog().chunks, {path.name for path in folder.chunks.glob("*")}
    due = max(recording.overdue, microseconds() - _INBOX_SECONDS * 10**6)
    # While files keep coming, tidying would take the processor from them, so it waits for longer.
    is_busy = max(sizes, default="") > str(microseconds() - _QUIET_SECONDS * 10**6)
    room = min(_BUSY_INBOX_BYTES if is_busy else _INBOX_BYTES, recording.max_bytes // 4)
    return (
        sum(sizes.values()) > room
        or len(sizes) > _INBOX_FILES
        or any(name < str(due) for name in sizes)  # a segment's name begins with its time
        or any(chunk.first < recording.overdue for chunk in chunks)
        or not all(files.issuperset(chunk.files) for chunk in chunks)
    )
