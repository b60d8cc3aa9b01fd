"""The other protocols are guarded and counted as our own routes are."""

import pytest

from tests.servers import Server, eventually, ok
from tests.tables import PEOPLE, PERSON

ROW = list(PERSON.values())


def infer_body(rows):
    return {"inputs": [{"name": "x", "datatype": "FP64", "shape": [rows, 3], "data": ROW * rows}]}


@pytest.fixture(scope="module")
def guarded(server, tmp_path_factory):
    """A server with tokens, on the same registry. Requests to it carry none."""
    home = tmp_path_factory.mktemp("guarded")
    with Server(home, 1, registry=server.registry, token="all", predict_token="some") as running:
        running.token = None
        yield running


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/v2", None, "error"),
        ("/v2/models/people", None, "error"),
        ("/v2/models/people/ready", None, "error"),
        ("/v2/models/people/infer", infer_body(1) | {"id": "1"}, "error"),
        ("/models/people/ping", None, "message"),
        ("/models/people/invocations", {"inputs": [ROW]}, "message"),
    ],
)
def test_the_predict_token_is_needed_and_is_enough(server, guarded, path, body, field):
    method = "POST" if body else "GET"
    refused = guarded.request(method, path, json=body)
    assert refused.headers["Content-Type"] == "application/json"
    assert "needs a token" in ok(refused, 401)[field]
    assert refused.headers["WWW-Authenticate"].startswith("Bearer")
    served = guarded.request(method, path, json=body, headers={"Authorization": "Bearer some"})
    assert ok(served) == ok(server.request(method, path, json=body))


@pytest.mark.parametrize("probe", ["live", "ready"])
def test_the_probes_are_open(guarded, probe):
    assert ok(guarded.get(f"/v2/health/{probe}")) == {"live": True, "ready": True}


def test_rows_count_into_the_metrics_and_the_drift_report(server):
    name = server.train(PEOPLE, target="sex")["model"]
    for rows in (1, 10):
        ok(server.post(f"/v2/models/{name}/infer", json=infer_body(rows)))
        ok(server.post(f"/models/{name}/invocations", json={"instances": [PERSON] * rows}))
    ok(server.post(f"/models/{name}/invocations", "age,weight,height\n" + "34,81,183\n" * 100))
    counted = f'logitd_predictions_total{{model="{name}",version="1"}} 122.0'
    eventually(lambda: counted in server.get("/metrics").text)
    eventually(lambda: ok(server.get(f"/models/{name}/drift"))["rows"] == 22)
    assert ok(server.get(f"/models/{name}/drift"))["files"]["rows"] == 100
