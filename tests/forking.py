"""`logitd serve` and its runners, forked from processes that have done their imports.

Imports are most of a start. The server imports this module too, so it stays apart from pytest and
the tests' libraries.
"""

import atexit
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import traceback
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from multiprocessing.connection import wait
from types import SimpleNamespace

from threadpoolctl import threadpool_limits

from logitd.jobs import processes

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["logitd.cli", "logitd.web.server", "uvloop"])


class ForkedServer:
    """Acts as the `subprocess.Popen` of the command would, in a session of its own."""

    def __init__(self, environment, log, own_runners):
        nursery = None if own_runners else _nursery()
        self._process = _context.Process(target=_serve, args=(environment, log, nursery))
        self._process.start()
        self.pid, self.terminate = self._process.pid, self._process.terminate
        self.kill = self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("logitd serve", timeout)


def _serve(environment, log, nursery):
    from logitd.cli import main

    threadpool_limits(1)  # the command asks for this before it imports numpy
    with log.open("ab") as file:
        _set_apart(environment, file.fileno())
    if nursery:
        processes.subprocess = SimpleNamespace(Popen=partial(_ForkedRunner, nursery), PIPE=None)
    main(["serve"])


def _set_apart(environment, log):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    for output in (1, 2):
        os.dup2(log, output)


class _ForkedRunner:
    """Acts as the `subprocess.Popen` of a runner would. Its standard input is a socket.

    Each side takes the closing of that socket for the other's end.
    """

    returncode = "unknown"

    def __init__(self, nursery, command, pass_fds, env, **_):
        self._stdin, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(nursery, [json.dumps(env).encode()], [theirs.fileno(), 2, *pass_fds])
        self._pid = int(self._stdin.recv(16))

    def poll(self):
        return self.returncode if wait([self._stdin], 0) else None

    def kill(self):
        if self.poll() is None:
            os.kill(self._pid, signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._stdin:
            wait([self._stdin])


@cache
def _nursery():
    """A socket to a process that forks a runner for each message."""
    ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
    with theirs:
        _context.Process(target=_fork_runners, args=[theirs], daemon=True).start()
    atexit.register(ours.close)
    return ours


def _fork_runners(requests):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import_module("logitd.jobs.tasks")
    threadpool_limits(1)
    while wait([requests, multiprocessing.parent_process().sentinel]) == [requests]:
        environment, descriptors, _, _ = socket.recv_fds(requests, 2**17, 3)
        if os.fork() == 0:
            _run(json.loads(environment), *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:  # those that have ended
                pass


def _run(environment, stdin, log, connection):
    try:
        _set_apart(environment, log)
        os.dup2(stdin, sys.stdin.fileno())
        os.write(stdin, b"%d" % os.getpid())
        sys.argv[1:] = [str(connection)]
        processes.serve()
    except BaseException:
        traceback.print_exc()
    os._exit(0)
