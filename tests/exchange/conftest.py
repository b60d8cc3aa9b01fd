import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import psycopg
import pytest

from tests.exchange.engines import Database, Runtime
from tests.servers import program


@pytest.fixture(scope="session")
def postgres():
    """A throwaway cluster that listens only on a socket in its own directory."""
    binaries = Path(program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as home:
        if user:
            shutil.chown(home, user)

        def run(name, *arguments):
            command = [binaries / name, "-D", f"{home}/data", *arguments]
            subprocess.run(command, user=user, cwd=home, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "--no-sync")
        run("pg_ctl", "start", "-w", "-l", "log", "-o", f"-k {home} -h '' -F")
        try:
            yield {"host": home, "user": "tester", "dbname": "postgres"}
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def open_engine(request, server):
    if request.param == "onnx":
        yield Runtime(server)
        return
    connect = {
        "sqlite": lambda: sqlite3.connect(":memory:"),
        "duckdb": duckdb.connect,
        "postgres": lambda: psycopg.connect(**request.getfixturevalue("postgres")),
    }
    with closing(connect[request.param]()) as connection:
        yield Database(server, request.param, connection)


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request, server):
    yield from open_engine(request, server)


@pytest.fixture(params=["sqlite", "duckdb", "postgres", "onnx"])
def engine(request, server):
    yield from open_engine(request, server)
