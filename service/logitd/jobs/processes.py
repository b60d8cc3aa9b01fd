"""Runner processes: started on first use, reused, and killed when their task must stop."""

import contextlib
import json
import os
import resource
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from logitd.documents import dump_json
from logitd.errors import Problem, Unavailable
from logitd.settings import Settings

_POLL_SECONDS = 0.05
_IDLE_RUNNERS = 2


def stopping() -> Unavailable:
    return Unavailable("interrupted", "The server stopped before the work was done. Send it again.")


def _environment(settings: Settings) -> dict[str, str]:
    own = dict.fromkeys(["LOGITD_CORES", "POLARS_MAX_THREADS"], str(settings.cores))
    # Each of the training's own threads calls BLAS, which so needs none.
    own |= dict.fromkeys(["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"], "1")
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        # Left alone, glibc's allocator and polars' reserve over a gigabyte that they never use.
        own |= {"MALLOC_ARENA_MAX": "2", "_RJEM_MALLOC_CONF": "retain:false"}
    return os.environ | own


class _Runner:
    def __init__(self, settings: Settings) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(  # noqa: S603
                [sys.executable, "-P", "-m", "logitd.jobs.runner", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the server, which then stops its runners
                env=_environment(settings),
            )
        self.connection = Connection(ours.detach())
        self.connection.send_bytes(dump_json(settings.without_tokens()))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()


class Runners:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle: list[_Runner] = []
        self._lock = threading.Lock()
        self.closed = False

    def run(
        self,
        task: str,
        arguments: dict[str, Any],
        watch: Callable[[dict[str, Any] | None], None] = lambda progress: None,
    ) -> Any:
        """The task's result. `watch` hears of progress, often hears None, and may raise to stop."""
        runner = self._take()
        try:
            runner.connection.send_bytes(dump_json({"task": task, "arguments": arguments}))
            message = self._wait(runner, watch)
        except BaseException as error:
            runner.kill()
            if not isinstance(error, EOFError | ConnectionError):
                raise
            raise Unavailable(
                "process_died",
                f"The process that did the work was killed (status {runner.process.returncode}), "
                "perhaps for running out of memory. Nothing was stored. Try again, or send less.",
            ) from None
        if message.get("problem", {}).get("code") in ("internal_error", "out_of_memory"):
            runner.kill()  # its libraries may be in no state to go on
        else:
            self._give_back(runner)
        if "problem" in message:
            raise Problem.from_dict(message["problem"])
        return message["result"]

    def close(self) -> None:
        with self._lock:
            self.closed = True
            while self._idle:
                self._idle.pop().kill()

    def _wait(self, runner: _Runner, watch: Callable[[dict[str, Any] | None], None]) -> Any:
        limit = self._settings.job_seconds
        deadline = time.monotonic() + limit
        while time.monotonic() < deadline:
            if self.closed:
                raise stopping()
            message = {"progress": None}
            if runner.connection.poll(_POLL_SECONDS):
                message = json.loads(runner.connection.recv_bytes())
            if "progress" not in message:
                return message
            watch(message["progress"])
        raise Unavailable(
            "time_limit",
            f"The work was stopped at the time limit of {limit:g} seconds. Send less, or raise "
            "LOGITD_JOB_SECONDS.",
        )

    def _take(self) -> _Runner:
        with self._lock, contextlib.suppress(IndexError):
            while (runner := self._idle.pop()).process.poll() is not None:
                runner.kill()
            return runner
        return _Runner(self._settings)

    def _give_back(self, runner: _Runner) -> None:
        with self._lock:
            if len(self._idle) < _IDLE_RUNNERS and not self.closed:
                self._idle.append(runner)
                return
        runner.kill()
