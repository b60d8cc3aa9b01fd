"""A registry that a release wrote opens, whole, in every later one. Never rewrite a fixture."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from tests.servers import Server, ok
from tests.tables import CUSTOMER, as_csv, customers

HERE = Path(__file__).parent


@pytest.fixture(params=[1])
def stored(request, tmp_path):
    with Server(tmp_path, 1, registry=tmp_path / "copy") as server:
        shutil.copytree(HERE / f"format-{request.param}", server.registry, dirs_exist_ok=True)
        yield server


def test_a_stored_registry_answers_as_it_did_and_takes_changes(stored):
    for path, body, answer in json.loads((HERE / "answers.json").read_text()):
        given = ok(stored.post(path, json=body))
        assert given["version"] == answer["version"]
        assert given["probability"] == pytest.approx(answer["probability"], abs=1e-12)

    model = ok(stored.get("/models/customers"))
    assert ([v["version"] for v in model["versions"]], model["aliases"]) == ([1, 2], {"live": 2})
    actions = [event["action"] for event in ok(stored.get("/models/customers/history"))["history"]]
    assert actions == ["train", "promote", "train", "promote", "train", "delete"]
    assert stored.train(as_csv(customers()), "customers", like="live")["version"] == 4
    ok(stored.post("/models/customers/aliases/live/rollback"))
    assert stored.predict("customers", CUSTOMER)["version"] == 1


def test_the_checksum_is_what_the_docs_say():
    text = (HERE / "format-1/customers/1/version.json").read_text()
    sealed = json.loads(text, parse_int=float, parse_float=lambda digits: float(digits) + 0.0)
    canonical = json.dumps(sealed["document"], sort_keys=True, separators=(",", ":"))
    assert sealed["checksum"] == f"sha256:{hashlib.sha256(canonical.encode()).hexdigest()}"
