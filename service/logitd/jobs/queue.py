"""The training queue, shared by all workers through the state directory.

A job is alive while its worker holds its scratch directory. Job ids sort by time, so the queue is
the list of held directories, and a job runs once it is among the first few.
"""

import logging
import re
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from logitd.disk import Scratch, locked, replace_file, sweep
from logitd.documents import Data, dump_json, now
from logitd.errors import Busy, Conflict, NotFound, Problem, as_problem
from logitd.jobs.processes import Progress, Runners, stopping, tasks
from logitd.model.version import Summary
from logitd.options import TrainOptions
from logitd.phrases import quote
from logitd.registry.releases import VersionAnswer, publish
from logitd.registry.store import Store
from logitd.settings import Settings

log = logging.getLogger(__name__)
_PREFIX = "job-"
_POLL_SECONDS = 0.02
_MOST_RECORDS = 1000


class JobResult(Summary):
    serving: bool | None = None
    """Whether the version was being served once it was stored."""


class Job(Data):
    id: str
    """Names the job in `/jobs/{id}`."""
    model: str
    """The model that is being trained."""
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"] = "queued"
    """The last three are final."""
    stage: str = "queued"
    """queued, reading, fitting, evaluating, storing or done."""
    progress: float = 0
    """From 0 to 1."""
    created_at: str
    """When it was submitted, in UTC."""
    finished_at: str | None = None
    """When it ended, in UTC."""
    result: JobResult | None = None
    """The version that it stored."""
    error: dict[str, Any] | None = None
    """Why it failed, in the shape that every error has."""

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")


class Jobs:
    def __init__(
        self, settings: Settings, store: Store, runners: Runners, on_end: Callable[[str], None]
    ) -> None:
        """`on_end` is told the state in which each job ends."""
        self._settings = settings
        self._store = store
        self._runners = runners
        self._on_end = on_end
        self._directory = settings.state_dir / "jobs"
        self._threads = ThreadPoolExecutor(settings.max_jobs)

    def submit(
        self, name: str, upload: Path, options: TrainOptions
    ) -> tuple[Job, Future[VersionAnswer]]:
        """Take the upload over, and train on it in its turn."""
        self._directory.mkdir(parents=True, exist_ok=True)
        with locked(self._directory / ".lock"):
            if len(self.active()) >= (most := self._settings.max_jobs):
                raise Busy("queue_full", f"{most} trainings are queued or running. Try again soon.")
            job_id = f"{_PREFIX}{time.time_ns():016x}{secrets.token_hex(2)}"
            scratch = Scratch(self._settings.state_dir, job_id)
        job = Job(id=job_id, model=name, created_at=now())
        try:
            upload.rename(scratch.path / "upload")
            self._write(job)
            return job, self._threads.submit(self._run, job, scratch, options)
        except BaseException:
            scratch.close()
            raise

    def active(self) -> list[str]:
        return sweep(self._settings.state_dir, _PREFIX)

    def get(self, job_id: str) -> Job:
        job = self._read(job_id)
        if job.is_active and job_id not in self.active() and (job := self._read(job_id)).is_active:
            job = _ended(job, stopping())
            with suppress(OSError), locked(self._directory / ".lock"):
                self._write(job)
        return job

    def ids(self) -> list[str]:
        """The newest first."""
        return sorted(
            (path.stem for path in self._directory.glob(f"{_PREFIX}*.json")), reverse=True
        )

    def cancel(self, job_id: str) -> Job:
        """Ask the job's worker to stop it, and wait a moment for that."""
        if (job := self.get(job_id)).is_active:
            self._cancel_flag(job_id).touch()
        deadline = time.monotonic() + 5
        while job.is_active and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            job = self.get(job_id)
        if job.state in ("succeeded", "failed"):
            raise Conflict("job_finished", f"The job has {job.state} already.")
        return job

    def tidy(self) -> None:
        """Remove what crashed workers left, and the records of old jobs."""
        alive = sweep(self._settings.state_dir)
        oldest = time.time() - self._settings.job_retention_seconds
        for index, job_id in enumerate(self.ids()):
            with suppress(FileNotFoundError):
                record = self._directory / f"{job_id}.json"
                if job_id not in alive and (
                    index >= _MOST_RECORDS or record.stat().st_mtime < oldest
                ):
                    self._cancel_flag(job_id).unlink(missing_ok=True)
                    record.unlink()

    def _run(self, job: Job, scratch: Scratch, options: TrainOptions) -> VersionAnswer:
        def watch(progress: Progress | None) -> None:
            nonlocal job
            if self._runners.closed:
                raise stopping()
            if self._cancel_flag(job.id).exists():
                raise Conflict("cancelled", "The training was cancelled, and nothing was stored.")
            if progress:
                job = job.model_copy(update={"state": "running", **progress._asdict()})
                with suppress(OSError):
                    self._write(job)

        outcome: VersionAnswer | Problem
        try:
            while job.id in self.active()[self._settings.max_running_jobs :]:
                watch(None)
                time.sleep(_POLL_SECONDS)
            watch(Progress("reading", 0))
            upload = scratch.path / "upload"
            draft = self._runners.run_watched(
                watch, tasks.train_version, upload, job.model, options
            )
            watch(Progress("storing", 0.95))
            # `force` came in the query or the body. It is not stored, so `like` never repeats it.
            force = draft.options.pop("force", False)
            outcome = publish(self._store, job.model, draft, "train", force)
        except Exception as error:
            if (outcome := as_problem(error)) is not error:
                log.exception("job failed", extra={"fields": {"job": job.id}})
        job = _ended(job, outcome)
        with scratch, suppress(OSError):
            scratch.empty()
            self._write(job)
        self._on_end(job.state)
        code = outcome.code if isinstance(outcome, Problem) else None
        fields = {"job": job.id, "model": job.model, "state": job.state, "code": code}
        log.info("job ended", extra={"fields": fields})
        if isinstance(outcome, Problem):
            raise outcome
        return outcome

    def _cancel_flag(self, job_id: str) -> Path:
        return self._directory / f"{job_id}.cancel"

    def _write(self, job: Job) -> None:
        replace_file(self._directory / f"{job.id}.json", dump_json(job))

    def _read(self, job_id: str) -> Job:
        if re.fullmatch(f"{_PREFIX}[0-9a-f]{{20}}", job_id):
            with suppress(FileNotFoundError, ValueError):
                return Job.model_validate_json((self._directory / f"{job_id}.json").read_bytes())
        raise NotFound("unknown_job", f"There is no job {quote(job_id)}. GET /jobs lists them.")


def _ended(job: Job, outcome: VersionAnswer | Problem) -> Job:
    if isinstance(outcome, Problem):
        state = "cancelled" if outcome.code == "cancelled" else "failed"
        update: dict[str, Any] = {"state": state, "error": outcome.to_dict()}
    else:
        update = {
            "state": "succeeded",
            "stage": "done",
            "progress": 1.0,
            "result": JobResult(**dict(Summary.of(outcome)), serving=outcome.serving),
        }
    return job.model_copy(update=update | {"finished_at": now()})


class Limit:
    """Counts the requests that are inside it, and refuses one too many."""

    def __init__(self, most: int, crowd: str) -> None:
        """`crowd` completes the message "Too many ..."."""
        self._room, self._crowd = threading.Semaphore(most), crowd

    def __enter__(self) -> None:
        if not self._room.acquire(blocking=False):
            raise Busy("busy", f"Too many {self._crowd}. Try again soon.")

    def __exit__(self, *_: object) -> None:
        self._room.release()
