"""The program of a runner process: take a task, do it, answer, and wait for the next."""

import contextlib
import logging
import os
import pickle
import queue
import sys
import threading
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from logitd.errors import Problem, as_problem
from logitd.jobs.processes import Progress, collect_seldom, keep_freed_memory
from logitd.monitoring.logs import log_as_json


def main(connection: Connection) -> None:
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    _lower_priority()
    threading.Thread(target=_listen, args=(connection, inbox), daemon=True).start()
    log_as_json()
    from logitd.jobs.context import Context

    import_module("logitd.jobs.tasks")  # now, so that `collect_seldom` covers its libraries
    keep_freed_memory()
    collect_seldom()

    def receive() -> Any:
        return pickle.loads(inbox.get())  # noqa: S301  # from the worker that started this process

    context = Context(receive(), lambda stage, done: connection.send(Progress(stage, done)))
    while True:
        task, arguments, keywords = receive()
        try:
            connection.send(task(context, *arguments, **keywords))
        except BaseException as error:  # a panic in polars is no Exception
            if type(as_problem(error)) is Problem:
                logging.getLogger(__name__).exception("task failed")
            connection.send(as_problem(error))


def _listen(connection: Connection, inbox: "queue.SimpleQueue[bytes]") -> None:
    """Pass requests on. The connection ends when the server does, and so then does this process."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            inbox.put(connection.recv_bytes())
    os._exit(0)


def _lower_priority() -> None:
    """Predictions come first for the processor, and this process goes first if memory runs out."""
    os.nice(15)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
