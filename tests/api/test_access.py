import re
import stat

import pytest

from logitd.settings import Settings
from logitd.web.app import create_app
from tests.servers import Server, ok, refused
from tests.tables import PEOPLE, PERSON

OPEN = re.compile(r"/healthz|/readyz|/v2/health/.*|.*/sign-(in|out)|.*/static/.*|/docs/.*")
PREDICT = re.compile(
    r"/metrics|/openapi.json|/docs|/v2.*|.*/(predict|schema|invocations|ping|health)"
)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    home = tmp_path_factory.mktemp("app")
    app = create_app(Settings(registry=home / "models", state_dir=home / "state"))
    yield app
    app.extensions["logitd"].close()


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("guarded"), 1, token="full", predict_token="some"
    ) as server:
        yield server


def test_every_route_but_the_open_ones_needs_its_token(app, guarded):
    rules = list(app.url_map.iter_rules())
    assert len(rules) > 25
    for rule in rules:
        path = re.sub("<[^>]*>", "x", re.sub("<any[^>]*>", "start.js", rule.rule))
        for method in rule.methods:
            statuses = [
                guarded.request(
                    method, path, {"Authorization": token}, data=b"{}", allow_redirects=False
                ).status_code
                for token in ("", "Bearer wrong", "Basic full", "Bearer some", "Bearer full")
            ]
            denials = [status if status in (401, 403) else None for status in statuses]
            if OPEN.fullmatch(path):
                assert method == "POST" or denials == [None] * 5, (method, path)
            else:
                limited = None if PREDICT.fullmatch(path) else 403
                assert denials == [401, 401, 401, limited, None], (method, path)


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Forwarded-For": "203.0.113.9"},
        {"Forwarded": "for=203.0.113.9"},
        {"Host": "rebound.example:8000"},
        {"Host": "127.0.0.1.example"},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_with_no_token_a_caller_from_elsewhere_is_refused(server, headers):
    refused(server.get("/models", headers=headers), 403, "local_only")
    predicted = server.post("/models/people/predict", json={"features": PERSON}, headers=headers)
    refused(predicted, 403, "local_only")


def test_with_no_token_another_machine_is_refused(app):
    answer = app.test_client().get("/models", environ_base={"REMOTE_ADDR": "203.0.113.9"})
    assert answer.status_code == 403


def test_on_an_open_address_a_token_is_made_kept_and_pointed_to(tmp_path):
    with Server(tmp_path, workers=1, host="0.0.0.0") as server:
        refused(server.get("/models"), 401, "unauthorized")
    path = server.state_dir / "token"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    server.token = path.read_text().strip()
    with server:
        ok(server.try_train(PEOPLE, target="sex"), 201)
    assert str(path) in server.log.read_text()
    assert server.token not in server.log.read_text()
