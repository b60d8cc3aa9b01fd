"""A real `logitd serve`, and short ways to call it."""

import contextlib
import itertools
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import requests

from tests.forking import ForkedServer

_names = itertools.count(1)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, seconds=20):
    """The first true result of `check`."""
    started = time.monotonic()
    while (waited := time.monotonic() - started) < seconds:
        with contextlib.suppress(requests.ConnectionError):
            if result := check():
                return result
        time.sleep(min(0.01 + waited / 10, 0.2))  # asking takes the processor from the work
    raise AssertionError(f"still not true after {seconds} seconds")


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def new_name():
    return f"m{next(_names)}"


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refused(response, status, code=None):
    """The detail of an error, which must have the one shape that all errors have.

    With no `code`, it must have one of those that docs/errors.md lists for the status.
    """
    problem = ok(response, status)
    assert response.headers["Content-Type"] == "application/problem+json"
    assert problem["status"] == status
    assert problem["title"]
    assert problem["code"] in ([code] if code else documented_codes(status)), problem
    return problem["detail"]


def documented_codes(status):
    page = (Path(__file__).parent.parent / "docs/errors.md").read_text()
    cells = re.findall(rf"^\| {status} \|.*?\|(.*)", page, re.MULTILINE)
    return re.findall(r"`(\w+)`", "".join(cells))


class Server:
    def __init__(self, home, workers=2, prefix=(), own_runners=False, **settings):
        """`settings` become LOGITD_* variables. `prefix` is a command to run the server under.

        With a prefix or `own_runners`, the workers start their runners, as they do for a user.
        Otherwise those are forked elsewhere, which is far quicker, and polars ignores `cores`.
        """
        self.port = settings.get("port") or free_port()
        host = settings.get("host", "127.0.0.1").replace("0.0.0.0", "127.0.0.1")
        self.url = f"http://{host}:{self.port}"
        self.verify = True
        self.registry = settings.pop("registry", home / "models")
        self.state_dir = settings.pop("state_dir", home / "state")
        self.log = home / f"server-{host}-{self.port}.log"
        self.token = settings.get("token")
        self.workers = workers
        self._prefix = prefix
        self._own_runners = own_runners or bool(prefix)
        settings |= {"port": self.port, "workers": workers}
        settings |= {"registry": self.registry, "state_dir": self.state_dir}
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("LOGITD_")}
        self.environment |= {f"LOGITD_{name.upper()}": str(x) for name, x in settings.items()}

    def start(self):
        if self._prefix:
            command = [*self._prefix, sys.executable, "-m", "logitd", "serve"]
            with self.log.open("ab") as log:
                self.process = subprocess.Popen(
                    command, env=self.environment, stdout=log, stderr=log, start_new_session=True
                )
        else:
            self.process = ForkedServer(self.environment, self.log, self._own_runners)
        eventually(lambda: self.process.poll() is not None or self.get("/healthz").ok, 60)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(40)
        finally:
            self.kill()

    def kill(self):
        """kill -9 the master and its workers. Runners are left to notice by themselves."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def runners(self):
        assert self._own_runners, "a test that watches runners needs Server(own_runners=True)"
        workers = psutil.Process(self.process.pid).children()
        return [runner for worker in workers for runner in worker.children()]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def request(self, method, path, headers=None, **arguments):
        """Each request has a new connection, so that any worker may get it."""
        own = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        arguments |= {"headers": own | (headers or {}), "timeout": 120, "verify": self.verify}
        with requests.Session() as session:
            session.trust_env = False  # looking for proxies takes as long as a short call
            return session.request(method, self.url + path, **arguments)

    def get(self, path, **arguments):
        return self.request("GET", path, **arguments)

    def post(self, path, data=None, **arguments):
        data = data.encode() if isinstance(data, str) else data
        return self.request("POST", path, data=data, **arguments)

    def put(self, path, **arguments):
        return self.request("PUT", path, **arguments)

    def delete(self, path, **arguments):
        return self.request("DELETE", path, **arguments)

    def try_train(self, table, name=None, headers=None, **options):
        path = f"/models/{name or new_name()}/train"
        return self.post(path, table, params=options, headers=headers)

    def train(self, table, name=None, **options):
        """The version document."""
        return ok(self.try_train(table, name, **options), 201)

    def try_predict(self, name, features, **options):
        return self.post(f"/models/{name}/predict", json={"features": features}, params=options)

    def predict(self, name, features, **options):
        return ok(self.try_predict(name, features, **options))


def program(name, *places):
    """The path of a program that a test drives. Without it the test skips, but in CI it fails."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, places)]))
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def postgres_binaries():
    return Path(program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).resolve().parent
