"""Runner processes: started on first use, reused, and killed when their task must stop.

A task is a function that takes a `Context` first. It and its other arguments are pickled to a
runner, which answers with any reports of `Progress`, and then the result or a `Problem`.
"""

import gc
import logging
import os
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple, ParamSpec, TypeAlias, TypeVar

from logitd.documents import Data
from logitd.errors import Problem, Unavailable, as_problem
from logitd.monitoring.logs import log_as_json
from logitd.settings import Settings

_POLL_SECONDS = 0.05
_IDLE_RUNNERS = 2
_PROGRAM = "from logitd.jobs.processes import serve; serve()"


class _LazyModule:
    """Stands for a module of tasks, which is imported only by the process that calls one."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, function: str) -> Callable[..., Any]:
        return partial(_import_and_call, self._module, function)


def _import_and_call(module: str, function: str, /, *arguments: Any, **keywords: Any) -> Any:
    return getattr(import_module(module), function)(*arguments, **keywords)


# The tasks import polars and scipy, which a serving worker must not load.
if TYPE_CHECKING:
    from logitd.jobs import record_tasks as record_tasks
    from logitd.jobs import tasks as tasks
    from logitd.jobs.tasks import Context
else:
    record_tasks = _LazyModule("logitd.jobs.record_tasks")
    tasks = _LazyModule("logitd.jobs.tasks")

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Task: TypeAlias = Callable[Concatenate["Context", Arguments], Result]


class Progress(NamedTuple):
    stage: str
    progress: float


Watcher = Callable[[Progress | None], None]
"""Is told of a task's progress, is often called with None, and may raise to stop the task."""


def keep_freed_memory() -> None:
    """Spare each batch the page faults of fresh memory, which can take a third of its time.

    Once glibc has freed a block of this size, it keeps up to twice as much for reuse: see
    M_MMAP_THRESHOLD in mallopt(3).
    """
    bytes(30 * 2**20)


def collect_seldom() -> None:
    """Call after the imports. A large body sets off collections, which need not walk those."""
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


def stopping() -> Unavailable:
    return Unavailable("interrupted", "The server stopped before the work was done. Send it again.")


def _environment(settings: Settings) -> dict[str, str]:
    limits = dict.fromkeys(["LOGITD_CORES", "POLARS_MAX_THREADS"], str(settings.cores))
    # Each of the training's threads calls BLAS, which so needs none.
    limits |= dict.fromkeys(["OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"], "1")
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        # Left alone, glibc's allocator and polars' reserve over a gigabyte that they never use.
        limits |= {"MALLOC_ARENA_MAX": "2", "_RJEM_MALLOC_CONF": "retain:false"}
    return os.environ | limits


class _Runner:
    def __init__(self, settings: Settings) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(  # noqa: S603
                [sys.executable, "-P", "-c", _PROGRAM, str(theirs.fileno())],
                stdin=subprocess.PIPE,  # the runner ends when this closes
                pass_fds=[theirs.fileno()],
                process_group=0,  # Ctrl-C is for the server, which then stops its runners
                env=_environment(settings),
            )
        self.connection.send(settings.without_tokens())

    def kill(self) -> None:
        with self.connection, self.process:
            self.process.kill()


class Runners:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._idle: list[_Runner] = []
        self._lock = threading.Lock()
        self.closed = False

    def run(
        self,
        task: Task[Arguments, Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        return self.run_watched(lambda progress: None, task, *arguments, **keywords)

    def run_watched(
        self,
        watch: Watcher,
        task: Task[Arguments, Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        runner = self._take()
        try:
            runner.connection.send((task, arguments, keywords))
            answer: Result | Problem = self._wait(runner, watch)
        except BaseException as error:
            runner.kill()
            if not isinstance(error, EOFError | ConnectionError):
                raise
            raise Unavailable(
                "process_died",
                f"The process that did the work was killed (status {runner.process.returncode}), "
                "perhaps for running out of memory. Nothing was stored. Try again, or send less.",
            ) from None
        if isinstance(answer, Problem) and answer.code in ("internal_error", "out_of_memory"):
            runner.kill()  # its libraries may be in no state to go on
        else:
            self._give_back(runner)
        if isinstance(answer, Problem):
            raise answer
        return answer

    def close(self) -> None:
        with self._lock:
            self.closed = True
            while self._idle:
                self._idle.pop().kill()

    def _wait(self, runner: _Runner, watch: Watcher) -> Any:
        limit = self._settings.job_seconds
        deadline = time.monotonic() + limit
        while time.monotonic() < deadline:
            if self.closed:
                raise stopping()
            if not runner.connection.poll(_POLL_SECONDS):
                watch(None)
            elif isinstance(message := runner.connection.recv(), Progress):
                watch(message)
            else:
                return message
        raise Unavailable(
            "time_limit",
            f"The work was stopped at the time limit of {limit:g} seconds. Send less, or raise "
            "LOGITD_JOB_SECONDS.",
        )

    def _take(self) -> _Runner:
        with self._lock:
            while self._idle:
                if (runner := self._idle.pop()).process.poll() is None:
                    return runner
                runner.kill()
        return _Runner(self._settings)

    def _give_back(self, runner: _Runner) -> None:
        with self._lock:
            if len(self._idle) < _IDLE_RUNNERS and not self.closed:
                self._idle.append(runner)
                return
        runner.kill()


def serve() -> None:
    """The program of a runner: take a task, do it, answer, and wait for the next."""
    gc.disable()  # imports make no garbage worth looking for
    _lower_priority()
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    log_as_json()
    # Only the OpenAPI document needs the fields' docstrings, and finding them slows a start.
    Data.model_config["use_attribute_docstrings"] = False
    with suppress(EOFError, ConnectionError), Connection(int(sys.argv[1])) as worker:
        context = tasks.Context(worker.recv(), lambda *step: worker.send(Progress(*step)))
        keep_freed_memory()
        collect_seldom()  # now that the tasks' libraries are imported
        while True:  # until the server ends
            task, arguments, keywords = worker.recv()
            try:
                worker.send(task(context, *arguments, **keywords))
            except BaseException as error:  # a panic in polars is no Exception
                if type(as_problem(error)) is Problem:
                    logging.getLogger(__name__).exception("task failed")
                worker.send(as_problem(error))


def _end_with_the_server() -> None:
    """Even in the middle of a task. Standard input is a pipe that only the worker holds open."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _lower_priority() -> None:
    """Predictions come first for the processor, and this process goes first if memory runs out."""
    os.nice(15)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
