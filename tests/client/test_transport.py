import io
import pickle
import socket
import subprocess
import sys
import time

import pytest

from logitd.client import Client, LogitdError, Unreachable
from tests.client.scripted import HANG_UP, STALL, problem, reply, scripted

CHANGES = {
    "train": lambda client: client.train("m", b"a,y\n", target="y"),
    "import": lambda client: client.import_model("m", {"target": "y"}),
    "promote": lambda client: client.promote("m", 2),
    "rollback": lambda client: client.rollback("m"),
    "delete": lambda client: client.delete_version("m", "latest"),
}
READS = {
    "predict": lambda client: client.predict("m", {"a": 1}),
    "evaluate": lambda client: client.evaluate("m", b"a,y\n"),
    "show": lambda client: client.show("m", 1),
}
FAULTS = pytest.mark.parametrize(
    "fault", [HANG_UP, problem(503), reply(502, body=b"<html>"), reply(content_length=99)]
)


def test_the_client_loads_nothing_but_requests():
    code = (
        "import sys, requests; before = set(sys.modules); from logitd import Client; "
        "Client(); print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    foreign = {name for name in loaded if name.split(".")[0] not in sys.stdlib_module_names}
    others = {name for name in foreign if not name.startswith("logitd.client")}
    assert others == {"logitd", "logitd.phrases"}


@FAULTS
@pytest.mark.parametrize("call", CHANGES.values(), ids=CHANGES)
def test_a_change_that_may_have_been_accepted_is_not_repeated(call, fault):
    with scripted(fault, reply()) as fake, Client(fake.url) as client, pytest.raises(LogitdError):
        call(client)
    assert len(fake.seen) == 1


@FAULTS
@pytest.mark.parametrize("call", READS.values(), ids=READS)
def test_a_call_that_changes_nothing_is_repeated(call, fault):
    with scripted(fault, reply(document={"a": 1})) as fake, Client(fake.url) as client:
        assert call(client) == {"a": 1}


def test_a_busy_server_gets_the_whole_table_again_when_it_asks_to():
    file = io.BytesIO(b"skipped|a,y\n1,0\n")
    file.seek(8)
    started = time.monotonic()
    with scripted(problem(429, retry_after=1), reply(201)) as fake, Client(fake.url) as client:
        client.train("m", file, target="y")
    assert [request.body for request in fake.seen] == [b"a,y\n1,0\n"] * 2
    assert time.monotonic() - started >= 1
    assert not file.closed


def test_retries_end_with_the_servers_error():
    with scripted(problem(429)) as fake, Client(fake.url, retries=1) as client:  # noqa: SIM117
        with pytest.raises(LogitdError) as caught:
            client.models()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.status, error.code, error.detail, len(fake.seen)) == (429, "busy", "No.", 2)


def test_a_silent_server_times_out_once():
    with scripted(STALL) as fake, Client(fake.url, timeout=0.2) as client:  # noqa: SIM117
        with pytest.raises(Unreachable) as caught:
            client.predict("m", {"a": 1})
    assert (caught.value.code, len(fake.seen)) == ("timeout", 1)


def test_with_no_server_the_error_says_how_to_start_one():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        client = Client(f"127.0.0.1:{deaf.getsockname()[1]}", retries=0)
        with client, pytest.raises(Unreachable, match="logitd serve"):
            client.models()


@pytest.mark.parametrize("answer", [reply(body=b"<html>"), reply(307, location="/elsewhere")])
def test_another_programs_answer_is_an_error(answer):
    with scripted(answer) as fake, Client(fake.url) as client:  # noqa: SIM117
        with pytest.raises(LogitdError, match="unexpected_answer"):
            client.show("m", 1)
    assert len(fake.seen) == 1


def test_calls_share_a_connection():
    with scripted(reply()) as fake, Client(fake.url) as client:
        for call in (*READS.values(), *CHANGES.values()):
            call(client)
    assert len({request.port for request in fake.seen}) == 1


@pytest.mark.parametrize(
    ("argument", "variables", "sent"),
    [
        (None, {}, None),
        (None, {"LOGITD_PREDICT_TOKEN": "p\n"}, "Bearer p"),
        (None, {"LOGITD_PREDICT_TOKEN": "p", "LOGITD_TOKEN": "t"}, "Bearer t"),
        ("a", {"LOGITD_TOKEN": "t"}, "Bearer a"),
    ],
)
def test_the_environment_gives_what_the_arguments_do_not(monkeypatch, argument, variables, sent):
    with scripted(reply()) as fake:
        for name, value in (variables | {"LOGITD_URL": f"{fake.url}/prefix/"}).items():
            monkeypatch.setenv(name, value)
        with Client(token=argument) as client:
            client.show("a b?#%", 1)
    assert fake.seen[0].headers["Authorization"] == sent
    assert fake.seen[0].call == "GET /prefix/models/a%20b%3F%23%25/versions/1"


@pytest.mark.parametrize("ref", ["", ".", "..", "../..", "1/"])
def test_a_name_cannot_lead_to_another_route(ref):
    with scripted(reply()) as fake, Client(fake.url) as client:  # noqa: SIM117
        with pytest.raises(LogitdError, match="invalid_name"):
            client.delete_version("m", ref)
    assert not fake.seen


@pytest.mark.parametrize("url", ["ftp://localhost", "http://", "localhost:port", "a:b@localhost"])
def test_a_wrong_url_is_refused_at_once(url):
    with pytest.raises(LogitdError, match="invalid_url"):
        Client(url)


def test_a_list_is_read_to_its_last_page():
    pages = [reply(document={"models": page, "total": 3}) for page in ([1, 2], [3])]
    with scripted(*pages) as fake, Client(fake.url) as client:
        assert client.models() == [1, 2, 3]
    assert fake.seen[1].call == "GET /models?offset=2"


def test_a_download_that_is_cut_off_leaves_the_old_file(tmp_path):
    (output := tmp_path / "scores.csv").write_text("old")
    half = reply(body=b"probability\n0.5\n", content_length=999, content_type="text/csv")
    with scripted(half) as fake, Client(fake.url) as client, pytest.raises(Unreachable):
        client.predict_file("m", b"a\n1\n", output)
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(output, "old")]
