"""The OpenAPI document covers every route, and the server keeps to it."""

import subprocess
import sys

import pytest
import schemathesis

from logitd.registry.releases import publish
from logitd.registry.store import Store
from logitd.settings import Settings
from logitd.web.app import create_app
from logitd.web.routing import route_label
from tests.in_process import retrain, train
from tests.servers import Server, ok
from tests.tables import PEOPLE, customers

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance"
CHECKS += ",response_schema_conformance"
# Real names, so that requests get past the 404. What is changed or deleted is a model of its own.
FUZZING = """
[dictionaries.models]
values = ["people", "customers"]
[dictionaries.refs]
values = ["1", "latest", "live"]
[parameters]
"path.name" = { dictionary = "models", probability = 0.9 }
"path.ref" = { dictionary = "refs", probability = 0.9 }
[[operations]]
include-operation-id = [
    "train", "import_model", "delete", "delete_version", "unset", "stop_recording"
]
parameters = { "path.name" = "spare" }
"""


@pytest.fixture(scope="module")
def document(server):
    return ok(server.get("/openapi.json"))


@pytest.fixture
def own_server(tmp_path):
    with Server(tmp_path, workers=1, token="secret") as running:
        store, people = Store(running.registry, 1), train(PEOPLE, target="sex", baselines=True)
        publish(store, "people", people, "train")
        publish(store, "people", retrain(people, PEOPLE, like="1"), "train")
        publish(store, "customers", train(customers(), target="left"), "train")
        for _ in range(2):
            publish(store, "scratch", people, "train")
        for name in ("people", "customers", "scratch"):
            ok(running.put(f"/models/{name}/aliases/live", json={"version": "latest"}))
        ok(running.put("/models/scratch/canary", json={"version": 1}))
        yield running


def operations(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, operation


def example_path(path, operation):
    parameters = [entry for entry in operation["parameters"] if entry["in"] == "path"]
    return path.format(**{entry["name"]: entry["example"] for entry in parameters})


def example_body(operation):
    content = operation.get("requestBody", {}).get("content", {})
    return content.get("application/json", {}).get("example")


def test_the_document_is_valid_openapi_3_1(document):
    assert document["openapi"].startswith("3.1.")
    schemathesis.openapi.from_dict(document).validate()
    names = [operation["operationId"] for _, _, operation in operations(document)]
    assert len(set(names)) == len(names)


def test_every_api_route_is_documented(document, tmp_path):
    app = create_app(Settings(registry=tmp_path / "models", state_dir=tmp_path / "state"))
    app.extensions["logitd"].close()
    routes = {
        (method, route_label(rule))
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
        if not rule.endpoint.startswith("pages.")
    }
    assert {(method, path) for method, path, _ in operations(document)} == routes


def test_every_option_is_explained(document):
    for _, path, operation in operations(document):
        assert all(parameter["description"] for parameter in operation["parameters"]), path


def test_every_field_is_explained(document):
    bare = [
        f"{title}.{name}"
        for title, schema in document["components"]["schemas"].items()
        for name, field in schema.get("properties", {}).items()
        if not field.get("description")
    ]
    assert bare == []


def test_no_example_changes_the_readmes_model(document, own_server):
    before = ok(own_server.get("/models/people/history"))
    for method, path, operation in operations(document):
        own_server.request(method, example_path(path, operation), json=example_body(operation))
    assert ok(own_server.get("/models/people/history")) == before


def test_each_example_works_and_is_answered_as_documented(document, own_server):
    schema = schemathesis.openapi.from_dict(document)
    for method, path, operation in operations(document):
        if method == "DELETE" or "{id}" in path:
            continue
        response = own_server.request(
            method, example_path(path, operation), json=example_body(operation)
        )
        assert response.ok, (path, response.text)
        assert str(response.status_code) in operation["responses"]
        schema[path][method].validate_response(response)


def test_a_route_is_open_exactly_where_the_document_says_so(document, own_server):
    for method, path, operation in operations(document):
        response = own_server.request(
            method, example_path(path, operation), {"Authorization": None}
        )
        assert response.status_code == (401 if operation["security"] else 200), path


def test_generated_requests_get_no_500_and_no_answer_outside_the_document(own_server, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(FUZZING)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{own_server.url}/openapi.json"]
    command += ["--header", "Authorization: Bearer secret", "--checks", CHECKS, "--no-color"]
    command += ["--phases", "examples,fuzzing", "--seed", "1", "--max-examples", "12"]
    command += ["--generation-database", "none", "--suppress-health-check", "all"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stdout + run.stderr
    assert 'logitd_predictions_total{model="people"' in own_server.get("/metrics").text
