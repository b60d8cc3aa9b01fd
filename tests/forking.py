"""`logitd serve`, forked from a process that has done its imports, which are most of a start.

That process imports this module too, so this imports nothing that a server would not.
"""

import multiprocessing
import os
import subprocess

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does before it imports numpy
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["logitd.cli", "logitd.web.server", "uvloop"])


class ForkedServer:
    """Acts as the `subprocess.Popen` of the command would, in a session of its own."""

    def __init__(self, environment, log):
        self._process = _context.Process(target=_serve, args=(environment, log))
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

    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    with log.open("ab") as file:
        for output in (1, 2):
            os.dup2(file.fileno(), output)
    main(["serve"])
