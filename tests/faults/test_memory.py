"""No kind of caller takes a worker's memory, or keeps it from serving others."""

import gzip
import json
import os
import re
import select
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
import requests

from logitd.registry.releases import publish
from logitd.registry.store import Store
from tests.in_process import store_people, train
from tests.servers import Server, eventually, ok, refused
from tests.tables import PEOPLE, PERSON

MIB = 2**20
PROBE = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
DOCUMENT = b"GET /models/large/versions/1 HTTP/1.1\r\nHost: localhost\r\n\r\n"


class Watched(Server):
    """A server of one worker, with the callers that a test leaves connected to it."""

    def __init__(self, home, registry, **settings):
        super().__init__(home, 1, own_runners=True, **settings)
        self._callers = ExitStack()
        shutil.copytree(registry, self.registry)

    def start(self):
        super().start().predict("people", PERSON)
        (self.worker,) = psutil.Process(self.process.pid).children()
        self._peak_at_start = self._peak()
        return self

    def stop(self):
        self._callers.close()
        super().stop()

    def call(self, content):
        """A caller whose socket takes little of an answer that is not read."""
        caller = self._callers.enter_context(socket.socket())
        caller.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        caller.settimeout(60)
        caller.connect(("127.0.0.1", self.port))
        with suppress(ConnectionError):
            caller.sendall(content)
        return caller

    def growth(self):
        """Of the worker's peak memory in MiB. It must still serve, by the lane and by Flask."""
        assert self.predict("people", PERSON)["label"] == 1
        ok(self.get("/jobs"))
        return self._peak() - self._peak_at_start

    def _peak(self):
        status = Path(f"/proc/{self.worker.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """`people`, and `large`, whose document takes over 5 MB."""
    server = Server(tmp_path_factory.mktemp("memory"))
    store_people(server)
    rows = (f"{n % 3000}{'x' * 900},{n % 7},{n % 7 > n % 5}\n" for n in range(6000))
    options = {"categorical": "c", "min_level_rows": 0, "form": "linear"}
    large = train("c,x,y\n" + "".join(rows), target="y", **options)
    publish(Store(server.registry, 1), "large", large, "train")
    return server.registry


@pytest.fixture
def watched(tmp_path, registry):
    with Watched(tmp_path, registry) as server:
        yield server


def test_pipelined_requests_are_all_answered_from_little_memory(watched):
    caller, count = watched.call(b""), 30_000
    sent = (PROBE + b"\r\n") * (count - 1) + PROBE + b"Connection: close\r\n\r\n"
    threading.Thread(target=caller.sendall, args=[sent]).start()
    assert b"".join(iter(lambda: caller.recv(MIB), b"")).count(b"200 OK") == count
    assert watched.growth() < 20


@pytest.mark.parametrize(
    "start",
    [PROBE, b"POST /healthz HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n"],
    ids=["headers", "trailers"],
)
def test_very_many_header_lines_are_refused(watched, start):
    callers = [watched.call(start + b"a:b\r\n" * 200_000) for _ in range(10)]
    assert watched.growth() < 30
    assert all(b"200 lines" in caller.recv(1000) for caller in callers)


@pytest.mark.parametrize("end", [b"", b"\r\n\r\n"], ids=["unfinished", "answered"])
def test_long_headers_are_bounded_over_all_connections(watched, end):
    idle = watched.call(b"")
    for _ in range(200):
        watched.call(PROBE + b"a:" + b"b" * 10**6 + end)
    assert watched.growth() < 100
    idle.sendall(PROBE + b"\r\n")
    assert idle.recv(12) == b"HTTP/1.1 200"


def test_few_requests_with_long_headers_may_wait(watched):
    head = b"PUT /models/people/aliases/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n"
    callers = [watched.call(head + b"a:" + b"b" * 50_000 + b"\r\n\r\n") for _ in range(17)]
    (refused_caller,), _, _ = select.select(callers, [], [], 20)
    assert refused_caller.recv(12) == b"HTTP/1.1 429"


def test_nothing_is_kept_of_a_refused_path_or_host(watched):
    for number in range(150):
        path, host = b"/%d" % number + b"p" * 60_000, b"%d" % number + b"h" * 500_000
        with watched.call(b"GET %b HTTP/1.1\r\nHost: %b\r\n\r\n" % (path, host)) as caller:
            assert caller.recv(12) == b"HTTP/1.1 403"
    assert watched.growth() < 20


def test_answers_that_are_not_read_take_no_memory_and_no_thread(watched):
    whole = watched.get("/models/large/versions/1").content
    assert len(whole) > 5 * MIB
    callers = [watched.call(DOCUMENT) for _ in range(120)]
    assert all(caller.recv(12) == b"HTTP/1.1 200" for caller in callers)
    assert watched.growth() < 220
    callers[-1].shutdown(socket.SHUT_WR)
    assert b"".join(iter(lambda: callers[-1].recv(MIB), b"")).endswith(b"\r\n\r\n" + whole)


def test_a_caller_who_stops_reading_is_dropped(tmp_path, registry):
    with Watched(tmp_path, registry, stall_seconds=1) as server:
        callers = [server.call(request) for request in (DOCUMENT, (PROBE + b"\r\n") * 5000)]
        assert all(caller.recv(12) == b"HTTP/1.1 200" for caller in callers)
        eventually(lambda: not any(each.raddr for each in server.worker.connections()))


def test_other_models_are_served_while_a_version_is_loaded(watched):
    """The version's file is a pipe, so reading it takes as long as this test likes."""
    file = watched.registry / "large/1/version.json"
    content = file.read_bytes()
    file.unlink()
    os.mkfifo(file)
    body = json.dumps({"features": {"c": None, "x": 1}})
    path = "/models/large/predict?on_unknown=average"
    with ThreadPoolExecutor(3) as callers:
        waiting = [callers.submit(watched.post, path, body + " " * n) for n in (0, 0, 50_000)]
        with file.open("wb") as pipe:  # which opens once the worker reads it
            url = f"{watched.url}/models/people/predict"
            ok(requests.post(url, json={"features": PERSON}, timeout=10))
            pipe.write(content)
        assert [ok(each.result())["model"] for each in waiting] == ["large"] * 3


def test_small_bodies_that_unpack_to_large_ones_take_little_memory(watched):
    body = gzip.compress(json.dumps({"features": PERSON}).encode() + b" " * 4_000_000)
    head = b"POST /models/people/predict HTTP/1.1\r\nHost: localhost\r\nContent-Encoding: gzip\r\n"
    request = head + b"Content-Length: %d\r\n\r\n" % len(body) + body
    callers = [watched.call(request) for _ in range(100)]
    assert {caller.recv(12) for caller in callers} == {b"HTTP/1.1 200"}
    assert watched.growth() < 150


def test_the_allowances_hold_when_all_are_used_at_once(watched):
    head = b"POST /models/people/predict HTTP/1.1\r\nHost: localhost\r\n"
    stalled = head + b"Content-Length: %d\r\n\r\n" % MIB + b" " * (MIB - 1)
    body = gzip.compress(json.dumps({"features": PERSON}).encode() + b" " * 4_000_000)
    packed = head + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(body) + body
    for request in [stalled] * 60 + [(PROBE + b"\r\n") * 200] * 20:
        watched.call(request)
    unread = [watched.call(DOCUMENT) for _ in range(40)]
    assert all(caller.recv(12) == b"HTTP/1.1 200" for caller in unread)
    for _ in range(200):
        watched.call(PROBE + b"a:" + b"b" * 300_000)
    callers = [watched.call(request) for request in [packed] * 100 + [DOCUMENT] * 10]
    assert {caller.recv(12) for caller in callers} == {b"HTTP/1.1 200"}
    assert watched.growth() < 215


def test_options_in_a_body_have_a_limit(server):
    form = {"data": {"keep": ["k" * 400_000] * 3}, "files": {"file": PEOPLE}}
    assert "1 MiB" in refused(server.post("/models/people/predict", **form), 413, "too_large")
    assert "1 MiB" in refused(
        server.put("/models/people/aliases/a", data=b" " * 2 * MIB), 413, "too_large"
    )


def test_a_batch_that_had_to_wait_on_disk_is_still_scored_by_the_worker(watched):
    head = b"POST /models/people/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    for _ in range(12):
        watched.call(head % (4 * MIB) + b" " * (4 * MIB - 1))
    body = json.dumps({"rows": [PERSON] * 20_000}).encode() + b" " * (3 * MIB - 200_000)
    assert ok(watched.post("/models/people/predict", body))["failed"] == 0
    assert not watched.runners()
