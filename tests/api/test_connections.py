"""Clients that speak HTTP in less usual ways."""

import hashlib
import json
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import ExitStack
from functools import partial

import pytest
import requests

from tests.servers import Server, eventually, free_port, new_name
from tests.tables import PEOPLE, PERSON

ONE = json.dumps({"features": PERSON}).encode()
H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


def post(path, body, headers=""):
    head = (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


def exchange(port, *pieces):
    """All that comes back after sending the pieces and shutting this side."""
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        for piece in pieces:
            connection.sendall(piece)
        connection.shutdown(socket.SHUT_WR)
        return b"".join(iter(lambda: connection.recv(2**16), b""))


@pytest.mark.parametrize(
    "headers", ["", H2C, H2C.upper()], ids=["plain", "asking for HTTP/2", "in capitals"]
)
def test_requests_in_a_row_are_all_answered_after_the_caller_shuts_its_side(server, headers):
    predicting = post("/models/people/predict", ONE, headers)
    training = post(f"/models/{new_name()}/train?target=sex", PEOPLE, headers)
    answers = exchange(server.port, predicting[:-9], predicting[-9:] + training, predicting)
    assert (answers.count(b'"outcome":"male"'), answers.count(b" 201 Created")) == (2, 1)


def test_a_query_may_hold_letters_as_they_were_typed(server):
    table = PEOPLE.replace(b"sex", "Gênero".encode())
    answer = exchange(server.port, post(f"/models/{new_name()}/train?target=Gênero", table))
    assert '"target":"Gênero"'.encode() in answer


@pytest.mark.parametrize("sent", [post("/a b", b""), b"CONNECT a:1 HTTP/1.1\r\n\r\n"], ids=repr)
def test_what_is_not_http_gets_the_usual_shape_of_error(server, sent):
    assert json.loads(exchange(server.port, sent).partition(b"\r\n\r\n")[2])["status"] == 400


def test_an_early_refusal_reaches_a_caller_who_is_still_sending(server):
    headers = {"X-Forwarded-For": "10.0.0.1"}
    request = urllib.request.Request(f"{server.url}/models/m/train", bytes(2**25), headers)
    with pytest.raises(urllib.error.HTTPError, match="403") as refusal:
        urllib.request.urlopen(request)
    refusal.value.close()


def test_a_body_may_hold_what_looks_like_an_upgrade_header(server):
    table = (
        b"note,sex\r\n"
        + b"Upgrade: h2c,male\r\nUpgrade: h2c,female\r\nno,male\r\nno,female\r\n" * 20
    )
    answer = exchange(server.port, post(f"/models/{new_name()}/train?target=sex", table, H2C))
    assert hashlib.sha256(table).hexdigest().encode() in answer


def test_headers_without_end_are_refused(server):
    answer = exchange(server.port, b"GET /healthz HTTP/1.1\r\n", b"a: b\r\n" * 2**19)
    assert b"over 1 MiB" in answer


def test_a_connection_is_closed_wherever_it_falls_silent(tmp_path):
    whole = post("/models/m/predict", ONE)
    starts = [b"", b"\r\n", whole[:20], whole.removesuffix(ONE), whole[:-5], whole, whole + b"GE"]
    with Server(tmp_path, 1, keep_alive_seconds=1, stall_seconds=1) as server, ExitStack() as stack:
        address = ("127.0.0.1", server.port)
        callers = [stack.enter_context(socket.create_connection(address, 10)) for _ in starts]
        for caller, start in zip(callers, starts, strict=True):
            caller.sendall(start)
        answers = [b"".join(iter(partial(caller.recv, 2**16), b"")) for caller in callers]
    assert [answer[9:12] for answer in answers] == [b""] * 3 + [b"400"] * 2 + [b"404"] * 2


def test_under_plain_gunicorn_a_body_that_is_cut_off_stores_nothing(tmp_path):
    port, path = free_port(), "/models/m/train?target=sex"
    command = [sys.executable, "-m", "gunicorn", "--no-control-socket", "-b", f"127.0.0.1:{port}"]
    command += ["-e", "LOGITD_STATE_DIR=state", "logitd.web.app:create_app()"]
    with subprocess.Popen(command, cwd=tmp_path) as gunicorn:
        try:
            eventually(lambda: requests.get(f"http://127.0.0.1:{port}/readyz").ok)
            half = post(path, PEOPLE).removesuffix(PEOPLE[PEOPLE.index(b"\n", 4000) + 1 :])
            assert b"incomplete_upload" in exchange(port, half)
            assert b'"version":1,' in exchange(port, post(path, PEOPLE))
        finally:
            gunicorn.terminate()


@pytest.mark.parametrize("route", ["predict", "train?target=sex"])
def test_a_request_whose_body_the_parser_drops_is_refused(server, route):
    sent = post(f"/models/people/{route}", ONE, H2C * 17)
    assert b"incomplete_upload" in exchange(server.port, sent)
