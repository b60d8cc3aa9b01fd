import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from logitd import Client
from logitd.cli import main


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("LOGITD_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def client(server):
    with Client(server.url) as connected:
        yield connected


@pytest.fixture
def logitd(server):
    """Runs a command in this process, and checks its exit code."""

    def run(*arguments, code=0, input=None):
        result = CliRunner(env={"LOGITD_URL": server.url}).invoke(
            main, list(map(str, arguments)), input=input, catch_exceptions=False
        )
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def spawn(server):
    """Starts a command as a process of its own."""

    def start(*arguments, **streams):
        settings = {"LOGITD_URL": server.url, "TERM": "xterm", "COLUMNS": "80"}
        command = [sys.executable, "-m", "logitd", *map(str, arguments)]
        return subprocess.Popen(command, env=os.environ | settings, **streams)

    return start
