import sqlite3
from contextlib import closing

import duckdb
import psycopg
import pytest

from tests.exchange.engines import Database, Runtime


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
