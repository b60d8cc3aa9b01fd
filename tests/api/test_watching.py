"""Logs."""

import json

from tests.servers import Server
from tests.tables import PEOPLE, PERSON


def test_logs_are_json_lines_with_request_ids_and_no_secrets(tmp_path):
    with Server(tmp_path, workers=1, token="s3cret-token", log_predictions=True) as server:
        server.train(PEOPLE, "people", target="sex")
        own = server.post("/models/people/predict", json={"features": PERSON | {"age": 31.4159}})
        refusal = server.post(
            "/models/people/predict?keep=private-name",
            json={"features": PERSON | {"age": "private-value"}},
            headers={"X-Request-Id": "trace-7"},
        )
        odd = server.get(
            "/models", headers={"X-Request-Id": 'a" b', "Authorization": "Bearer wr0ng"}
        )
    log = server.log.read_text()
    statuses = {
        line.get("request_id"): line.get("status") for line in map(json.loads, log.splitlines())
    }
    assert [statuses[answer.headers["X-Request-Id"]] for answer in (own, refusal, odd)] == [
        200,
        422,
        401,
    ]
    assert refusal.headers["X-Request-Id"] == "trace-7"
    (line,) = (json.loads(x) for x in log.splitlines() if f'"{own.headers["X-Request-Id"]}"' in x)
    assert (line["model"], line["version"]) == ("people", 1)
    assert not [
        secret for secret in ("s3cret", "wr0ng", "31.4159", "private", 'a\\"') if secret in log
    ]
