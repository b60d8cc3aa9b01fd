"""The fast lane is transport only: the bare Flask app gives the same answers."""

import json

import pytest

from logitd.settings import Settings
from logitd.web.app import create_app
from tests.servers import refused
from tests.tables import PEOPLE, PERSON

ONE = json.dumps({"features": PERSON})


@pytest.fixture(scope="module")
def flask(server, tmp_path_factory):
    app = create_app(Settings(registry=server.registry, state_dir=tmp_path_factory.mktemp("state")))
    yield app.test_client()
    app.extensions["logitd"].close()


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/models/people/predict", ONE),
        ("POST", "/models/people/versions/1/predict?explain=true&threshold=0.99", ONE),
        ("POST", "/models/people/predict", json.dumps({"rows": [PERSON, {"age": 1}]})),
        ("POST", "/models/people/predict?keep=sex", PEOPLE),
        ("POST", "/models/people/predict?nonsense=1", ONE),
        ("POST", "/models/people/predict", ONE[:-1]),
        ("POST", "/models/people/predict", ONE.replace("34", "NaN")),
        ("POST", "/models/people/predict", ""),
        ("POST", "/models/nobody/predict", ONE),
        ("POST", "/models/No/predict", ONE),
        ("POST", "/models/people/versions/9/predict", ONE),
        ("GET", "/models/people/predict", ""),
        ("GET", "/healthz", ""),
        ("HEAD", "/readyz", ""),
    ],
    ids=lambda value: value[:60] if isinstance(value, str) else "file",
)
def test_the_lane_and_flask_answer_alike(server, flask, method, path, body):
    ours = server.request(method, path, data=body)
    with flask.open(path, method=method, data=body) as theirs:
        assert (ours.status_code, ours.content) == (theirs.status_code, theirs.data)
    for header in ("Content-Type", "Content-Length", "X-Model-Version"):
        assert ours.headers.get(header) == theirs.headers.get(header)


def test_flask_alone_trains_and_refuses_a_body_that_is_cut_off(flask):
    path = "/models/from-flask/train?target=sex"
    short = flask.post(
        path, data=PEOPLE, environ_overrides={"CONTENT_LENGTH": str(len(PEOPLE) + 1)}
    )
    assert (short.status_code, short.json["code"]) == (400, "incomplete_upload")
    assert flask.post(path, data=PEOPLE).json["version"] == 1


def test_flasks_own_errors_have_the_one_shape(server):
    refused(server.get("/nowhere"), 404, "not_found")
    refused(server.get("/models?limit=0"), 422, "invalid_option")
    answer = server.get("/models/people/train")
    refused(answer, 405, "method_not_allowed")
    assert "POST" in answer.headers["Allow"]
