"""`logitd serve`, forked from a process that has done its imports, which are most of a start.

The server imports this module too, so it stays apart from pytest and the tests' libraries.
"""

import multiprocessing
import os
import subprocess

from threadpoolctl import threadpool_limits


class ForkedServer:
    """Acts as the `subprocess.Popen` of the command would, in a session of its own."""

    def __init__(self, environment, log):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["logitd.cli", "logitd.web.server", "uvloop"])
        self._process = context.Process(target=_serve, args=(environment, log))
        self._process.start()
        self.pid, self.terminate = self._process.pid, self._process.terminate
        self.kill = self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("logitd serve", timeout)


def _serve(environment, log):
    from logitd.cli import main

    threadpool_limits(1)  # the command asks for this before it imports numpy
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    with log.open("ab") as file:
        for output in (1, 2):
            os.dup2(file.fileno(), output)
    main(["serve"])
