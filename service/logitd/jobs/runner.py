"""The program of a runner process: take a task, do it, answer, and wait for the next."""

import contextlib
import json
import logging
import os
import queue
import sys
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from logitd.documents import dump_json
from logitd.errors import Problem, as_problem
from logitd.jobs.memory import collect_seldom, keep_freed_memory
from logitd.monitoring.logs import log_as_json
from logitd.settings import Settings


def main(connection: Connection) -> None:
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    _lower_priority()
    threading.Thread(target=_listen, args=(connection, inbox), daemon=True).start()
    log_as_json()
    from logitd.jobs.tasks import Tasks

    keep_freed_memory()
    collect_seldom()

    def report(stage: str, done: float) -> None:
        connection.send_bytes(dump_json({"progress": {"stage": stage, "progress": done}}))

    tasks = Tasks(Settings(**inbox.get()), report)
    while request := inbox.get():
        try:
            answer = {"result": getattr(tasks, request["task"])(**request["arguments"])}
        except BaseException as error:  # a panic in polars is no Exception
            if type(problem := as_problem(error)) is Problem:
                logging.getLogger(__name__).exception("task failed")
            answer = {"problem": problem.to_dict()}
        connection.send_bytes(dump_json(answer))


def _listen(connection: Connection, inbox: "queue.SimpleQueue[Any]") -> None:
    """Pass requests on. The connection ends when the server does, and so then does this process."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            inbox.put(json.loads(connection.recv_bytes()))
    os._exit(0)


def _lower_priority() -> None:
    """Predictions come first for the processor, and this process goes first if memory runs out."""
    os.nice(15)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
