"""Crowds and oversized input."""

import contextlib
import gzip
import io
import json
import shutil
import socket
import threading
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import psutil
import pytest

from logitd.registry.store import Store, seal
from tests.faults.sizes import size
from tests.in_process import store_people
from tests.servers import Server, eventually, ok, refused
from tests.tables import PEOPLE, PERSON

MIB = 2**20


def begin_upload(server, length, sent, path="/models/people/train?target=sex"):
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=20)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    connection.sendall(head.encode() + b"x" * sent)
    return connection


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    """A server with small limits, whose processes may each have 1 GB of data."""
    limits = {"max_upload_bytes": "8MiB", "max_document_bytes": "1MiB", "stall_seconds": 2}
    prefix = ["prlimit", f"--data={2**30}"] if shutil.which("prlimit") else []
    with Server(tmp_path_factory.mktemp("strict"), 1, prefix, **limits) as server:
        server.train(PEOPLE, "people", target="sex")
        yield server


def test_slow_uploads_and_idle_connections_starve_nothing(server):
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            stack.enter_context(begin_upload(server, 10**8, 50_000))
            stack.enter_context(begin_upload(server, 5000, 10))
            stack.enter_context(begin_upload(server, 5000, 10, "/models/people/predict"))
        for _ in range(10):
            assert server.predict("people", PERSON)["label"] == 1
            assert server.get("/readyz").ok
            assert server.get("/models").ok


@pytest.mark.parametrize("length", [4 * MIB, 10**8])
def test_batches_are_served_from_bounded_memory_while_uploads_stall(tmp_path, length):
    with Server(tmp_path, workers=1) as server, contextlib.ExitStack() as stack:
        store_people(server)
        server.predict("people", PERSON)
        (worker,) = psutil.Process(server.process.pid).children()
        before = worker.memory_info().rss
        for _ in range(64):
            stack.enter_context(begin_upload(server, length, 4 * MIB - 1))
        answer = ok(server.post("/models/people/predict", json={"rows": [PERSON] * 1000}))
        assert len(answer["predictions"]) == 1000
        assert worker.memory_info().rss < before + 80 * MIB
        large = server.post(
            "/models/people/predict", json.dumps({"features": PERSON}) + " " * 5 * MIB
        )
        assert large.status_code == (429 if length > 4 * MIB else 200)


def test_waiting_files_are_capped_and_starve_nothing(tmp_path):
    with Server(tmp_path, workers=1, own_runners=True) as server, ThreadPoolExecutor(130) as pool:
        server.train(PEOPLE, "people", target="sex")
        while len(server.runners()) < 2:
            list(pool.map(server.post, ["/models/people/predict"] * 4, [PEOPLE] * 4))
        for runner in (frozen := server.runners()):
            runner.suspend()
        try:
            calls = [pool.submit(server.post, "/models/people/predict", PEOPLE) for _ in range(130)]
            eventually(lambda: sum(call.done() for call in calls) == 130 - 64)
            ok(server.put("/models/people/aliases/live", json={"version": 1}))
        finally:
            for runner in frozen:
                runner.resume()
        assert Counter(call.result().status_code for call in calls) == {200: 64, 429: 66}


def test_a_stalled_upload_is_dropped(strict):
    with begin_upload(strict, 5000, 10) as connection:
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_a_body_declared_too_large_is_refused_before_it_is_sent(strict):
    with begin_upload(strict, 9 * MIB, 0) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.writestr("xl/worksheets/sheet1.xml", content)
    return file.getvalue()


BOMB = gzip.compress(b"1,2\n" * 4 * MIB, mtime=0) * 200  # 3 GB once unpacked


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (lambda: iter([b"1,2\n" * MIB] * 3), {}),
        (lambda: BOMB, {}),
        (lambda: BOMB, {"Content-Encoding": "gzip"}),
        (lambda: zipped(b" " * 2 * MIB), {}),
        (lambda: pd.DataFrame({"age": [0] * 2 * MIB}).to_parquet(), {}),
        (lambda: b"[" + b'{"age": 1},' * 200_000 + b"{}]", {}),
        (lambda: b",".join(b"c%d" % n for n in range(20_000)) + b"\n" + b"1," * 19_999 + b"1", {}),
    ],
    ids=["chunked", "gzip", "gzip encoding", "workbook", "parquet", "json", "columns"],
)
@pytest.mark.parametrize("route", ["train?target=sex", "predict"])
def test_input_past_a_limit_is_refused_with_the_setting_to_raise(strict, route, body, headers):
    assert "LOGITD_MAX_" in refused(
        strict.post(f"/models/people/{route}", body(), headers=headers), 413
    )
    eventually(lambda: not list((strict.state_dir / "uploads").iterdir()))


def test_scoring_a_file_ten_times_larger_needs_no_more_memory(tmp_path):
    header, rows = PEOPLE.split(b"\n", 1)

    def peak(copies):
        processes, stop, seen = (
            psutil.Process(server.process.pid).children(True),
            threading.Event(),
            [],
        )

        def watch():
            while not stop.wait(0.01):
                seen.append(sum(process.memory_info().rss for process in processes))

        (watcher := threading.Thread(target=watch)).start()
        body = iter(
            [header + b",note\n", *[rows.replace(b"\n", b"," + b"x" * 150 + b"\n")] * copies]
        )
        try:
            assert server.post("/models/m/predict", body).content.count(b"\n") == 500 * copies + 1
        finally:
            stop.set()
            watcher.join()
        return max(seen)

    with Server(tmp_path, workers=1, own_runners=True) as server:
        server.train(PEOPLE, "m", target="sex")
        small, large = peak(500), peak(5000)  # 40 MB and 400 MB
    assert large < small + 60 * MIB


def test_many_models_serve_from_bounded_memory(server, tmp_path):
    count = size(1000, 10_000)
    for number in range(count):
        shutil.copytree(server.registry / "people", tmp_path / f"models/m{number}")
    with Server(tmp_path, workers=1, cached_versions=size(16, 512)) as many:
        (worker,), memory = psutil.Process(many.process.pid).children(), []
        for numbers in (range(count // 3), range(count // 3, count)):
            assert all(many.predict(f"m{n}", PERSON)["model"] == f"m{n}" for n in numbers)
            memory.append(worker.memory_info().rss)
        listed = ok(many.get("/models?limit=5&offset=5"))
    assert (listed["total"], len(listed["models"])) == (count, 5)
    assert memory[1] < memory[0] + 16 * MIB


def test_what_a_prediction_reads_does_not_grow_with_the_versions(server):
    refs = Store(server.registry, 1).refs("people")
    assert len(seal(refs.with_versions(range(1, 10_001)))) < len(seal(refs)) + 10
