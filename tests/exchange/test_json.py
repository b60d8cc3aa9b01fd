import json
import pickle

import pytest

from logitd.model.version import Version
from logitd.registry.store import seal
from tests.servers import Server, new_name, ok, refused
from tests.tables import as_rows, customers


def try_import(server, body, **arguments):
    return server.post(f"/models/{new_name()}/import", body, **arguments)


@pytest.fixture
def exported(server):
    return server.get("/models/customers/export")


def test_an_imported_export_predicts_identically(server, exported):
    response = try_import(server, exported.content)
    copy = ok(response, 201)["model"]
    assert response.headers["Location"] == f"/models/{copy}/versions/1"
    rows = {"rows": as_rows(customers(seed=1)), "explain": True}
    before, after = (
        ok(server.post(f"/models/{x}/predict", json=rows)) for x in ("customers", copy)
    )
    assert before["failed"] == 0
    assert after["predictions"] == before["predictions"]


def test_an_import_keeps_the_report_and_takes_the_next_number(server, exported):
    name = new_name()
    for number in (1, 2):
        version = ok(server.post(f"/models/{name}/import", files={"file": exported.content}), 201)
        assert version["version"] == number
    assert version["changes"]["breaking"] == []
    for field in ("metrics", "coefficients", "features", "options", "data_sha256"):
        assert version[field] == exported.json()["document"][field]
    assert "import" in server.get(f"/models/{name}/history").text


def test_an_export_is_the_registry_file_named_for_its_version(server, exported):
    assert exported.content == (server.registry / "customers/1/version.json").read_bytes()
    assert exported.headers["Content-Disposition"] == 'attachment; filename="customers-1.json"'


def test_an_export_survives_reformatting_but_not_editing(server, exported):
    sealed = exported.json()
    ok(try_import(server, json.dumps(sealed, sort_keys=True)), 201)
    sealed["document"]["effects"][0]["values"][0] += 1e-9
    assert "checksum" in refused(try_import(server, json.dumps(sealed)), 422, "corrupt_export")


def test_a_newer_format_asks_for_an_upgrade(server, exported):
    body = json.dumps(exported.json() | {"format": 99})
    assert "Upgrade" in refused(try_import(server, body), 422, "newer_format")


def test_a_sound_seal_does_not_excuse_an_unsound_model(server, exported):
    version = Version.model_validate(exported.json()["document"])
    body = seal(version.model_copy(update={"features": version.features[1:]}))
    assert "'months'" in refused(try_import(server, body), 422, "invalid_model")


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_is_refused_by_name(server, protocol):
    assert "pickle" in refused(
        try_import(server, pickle.dumps({"a": 1}, protocol)), 400, "invalid_json"
    )


@pytest.mark.parametrize("body", ["", "{}", "[]", "3", '{"rows": []}', '{"document": 1}'])
def test_other_json_is_refused_and_leaves_no_model(server, body):
    name = new_name()
    refused(server.post(f"/models/{name}/import", body), 422)
    assert not (server.registry / name).exists()


def test_a_version_document_is_told_from_an_export(server):
    body = server.get("/models/people/versions/1").content
    assert "/export" in refused(try_import(server, body), 422, "invalid_model")


def test_the_term_limit_holds_for_imports(server, exported, tmp_path):
    with Server(tmp_path, workers=1, max_terms=3) as small:
        assert "LOGITD_MAX_TERMS" in refused(
            try_import(small, exported.content), 413, "too_many_terms"
        )
        ok(try_import(small, server.get("/models/people/export").content), 201)
