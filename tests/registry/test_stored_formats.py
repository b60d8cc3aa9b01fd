"""A registry that a release wrote opens, whole, in every later one. Never rewrite a fixture."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from logitd.arrays import Z_95
from logitd.model.covariance import against_average, unpack
from logitd.model.version import Version
from logitd.registry.store import FORMAT
from tests.servers import Server, new_name, ok
from tests.tables import CUSTOMER, as_csv, customers

HERE = Path(__file__).parent


@pytest.fixture(params=range(1, FORMAT + 1))
def number(request):
    return request.param


@pytest.fixture
def stored(number, tmp_path):
    with Server(tmp_path, 1, registry=tmp_path / "copy") as server:
        shutil.copytree(HERE / f"format-{number}", server.registry, dirs_exist_ok=True)
        yield server


def answers(number):
    return json.loads((HERE / f"answers-{number}.json").read_text())


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.json*")}


def test_a_stored_registry_answers_as_it_did_and_takes_changes(stored, number):
    for path, body, answer in answers(number):
        given = ok(stored.post(path, json=body))
        assert {name: given[name] for name in answer} == pytest.approx(answer, abs=1e-12)

    model = ok(stored.get("/models/customers"))
    assert ([v["version"] for v in model["versions"]], model["aliases"]) == ([1, 2], {"live": 2})
    actions = [event["action"] for event in ok(stored.get("/models/customers/history"))["history"]]
    assert actions == ["train", "promote", "train", "promote", "train", "delete"]
    assert files(stored.registry) == files(HERE / f"format-{number}")

    assert stored.train(as_csv(customers()), "customers", like="live")["version"] == 4
    ok(stored.post("/models/customers/aliases/live/rollback"))
    assert stored.predict("customers", CUSTOMER)["version"] == 1


def test_a_stored_version_is_revised_into_one_that_is_guarded_and_rolled_back(stored):
    path = "/models/customers/versions/2/revise"
    made = ok(stored.post(path, params={"threshold": "rate:0.2"}, json={"points": 600}), 201)
    assert (made["version"], made["revised_from"], made["serving"]) == (4, 2, False)
    assert made["metrics"]["label_rate"] == pytest.approx(0.2, abs=0.02)
    assert [note["code"] for note in made["changes"]["breaking"]] == ["threshold_changed"]
    before = stored.predict("customers", CUSTOMER)
    ok(stored.put("/models/customers/aliases/live?version=4&force=true"))
    after = stored.predict("customers", CUSTOMER)
    assert (after["probability"], after["threshold"]) == (before["probability"], made["threshold"])
    assert "version 4" in stored.get("/ui/models/customers/versions").text
    assert ok(stored.post("/models/customers/aliases/live/rollback"))["version"] == 2


def test_a_stored_versions_coefficients_name_their_effects(server, number):
    for file in (HERE / f"format-{number}").glob("*/1/version.json"):
        version = ok(server.post(f"/models/{new_name()}/import", file.read_bytes()), 201)
        named = {coefficient["effect"] for coefficient in version["coefficients"][1:]}
        assert named <= {effect["name"] for effect in version["effects"]}
        assert "terms" not in version


def test_a_stored_version_imports_as_an_export(server, number):
    name, (_, body, answer) = new_name(), answers(number)[0]
    export = (HERE / f"format-{number}/customers/2/version.json").read_bytes()
    ok(server.post(f"/models/{name}/import", export), 201)
    given = server.predict(name, body["features"])
    assert given["probability"] == pytest.approx(answer["probability"], abs=1e-12)


def test_the_checksum_of_an_export_is_what_the_docs_say(server):
    name = server.train(as_csv(customers()), target="left")["model"]
    text = server.get(f"/models/{name}/export").text
    sealed = json.loads(text, parse_int=float, parse_float=lambda digits: float(digits) + 0.0)
    canonical = json.dumps(sealed["document"], sort_keys=True, separators=(",", ":"))
    assert sealed["checksum"] == f"sha256:{hashlib.sha256(canonical.encode()).hexdigest()}"


@pytest.mark.parametrize("name", ["pairs", "products"])
def test_format_2_gives_each_effect_its_own_rows_of_the_covariance(server, name):
    """Its effects were fitted in another order than they are listed in, and its bands are right."""
    model = new_name()
    ok(server.post(f"/models/{model}/import", (HERE / f"exports-2/{name}.json").read_bytes()), 201)
    version = Version.model_validate(ok(server.get(f"/models/{model}/export"))["document"])
    assert sum(len(effect.inputs) == 2 for effect in version.effects) >= 2
    for effect in version.effects:
        root, (_, mesh) = unpack(effect.covariance), effect.mesh(version.scope)
        errors = np.linalg.norm(against_average(root, effect, version.scope, mesh), axis=1)
        margins = [point["high"] - point["log_odds"] for point in effect.points]
        assert Z_95 * errors == pytest.approx(margins, abs=1e-6)
