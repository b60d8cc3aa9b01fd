"""The program of a runner process: take a task, do it, answer, and wait for the next."""

import contextlib
import gc
import logging
import os
import sys
import threading
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

from logitd.errors import Problem, as_problem
from logitd.jobs.processes import Progress, collect_seldom, keep_freed_memory
from logitd.monitoring.logs import log_as_json


def main(connection: Connection) -> None:
    gc.disable()  # imports make no garbage worth looking for
    _lower_priority()
    threading.Thread(target=_end_with_the_server, daemon=True).start()
    log_as_json()
    from logitd.jobs.context import Context

    import_module("logitd.jobs.tasks")  # now, so that `collect_seldom` covers its libraries
    keep_freed_memory()
    collect_seldom()
    context = Context(connection.recv(), lambda stage, done: connection.send(Progress(stage, done)))
    while True:
        task, arguments, keywords = connection.recv()
        try:
            connection.send(task(context, *arguments, **keywords))
        except BaseException as error:  # a panic in polars is no Exception
            if type(as_problem(error)) is Problem:
                logging.getLogger(__name__).exception("task failed")
            connection.send(as_problem(error))


def _end_with_the_server() -> None:
    """Even in the middle of a task. Standard input is a pipe that only the worker holds open."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _lower_priority() -> None:
    """Predictions come first for the processor, and this process goes first if memory runs out."""
    os.nice(15)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):  # the server has ended
        main(Connection(int(sys.argv[1])))
