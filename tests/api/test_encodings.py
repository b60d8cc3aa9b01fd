"""Code pages cannot be told apart, so every answer says which one was assumed."""

import json

import pytest

from tests.servers import ok, refused
from tests.tables import as_csv, customers

TEXT = "city,y\n" + "Тула,1\nОмск,0\nТула,0\nОмск,1\nТула,1\n" * 10
CYRILLIC, AS_READ = TEXT.encode("cp1251"), "Òóëà"


def assumption(notes):
    (message,) = (note["message"] for note in notes if note["code"] == "encoding_assumed")
    return message


def test_each_answer_shows_a_word_as_it_was_read_and_names_the_option(server):
    version = server.train(CYRILLIC, target="y")
    path = f"/models/{version['model']}"
    as_json = {"Accept": "application/json"}
    for notes in (
        version["notes"],
        json.loads(server.post(f"{path}/predict", CYRILLIC).headers["X-Notes"]),
        ok(server.post(f"{path}/predict", CYRILLIC, headers=as_json))["notes"],
        ok(server.post(f"{path}/evaluate", CYRILLIC))["notes"],
    ):
        assert AS_READ in assumption(notes)
        assert "encoding=" in assumption(notes)
    assert AS_READ in refused(server.try_train(CYRILLIC, target="цель"), 422, "missing_column")


@pytest.mark.parametrize("encoding", ["cp1251", "koi8-r", "shift_jis", "utf-16-le", "UTF-8"])
def test_a_named_encoding_is_used_on_every_route(server, encoding):
    content, named = TEXT.encode(encoding), {"encoding": encoding}
    name = server.train(content, target="y", **named)["model"]
    assert server.predict(name, {"city": "Тула"})["probability"] > 0.5
    scored = server.post(f"/models/{name}/predict", content, params=named)
    assert (scored.headers["X-Failed-Rows"], scored.headers.get("X-Notes")) == ("0", None)
    assert ok(server.post(f"/models/{name}/evaluate", content, params=named))["rows"] == 50


@pytest.mark.parametrize("encoding", ["klingon", "base64", "a\0b"])
def test_an_unknown_encoding_is_refused(server, encoding):
    refused(server.try_train(CYRILLIC, target="y", encoding=encoding), 422, "invalid_option")


@pytest.mark.parametrize("encoding", ["cp1251", "shift_jis"])
@pytest.mark.parametrize("retraining", [{"like": "latest"}, {"target": "y"}])
def test_a_model_reads_later_tables_in_its_own_code_page_or_in_utf_8(server, encoding, retraining):
    own = TEXT.encode(encoding)
    name = server.train(own, target="y", encoding=encoding)["model"]
    for content in (own, TEXT.encode(), own):
        version = ok(server.post(f"/models/{name}/train", content, params=retraining), 201)
        assert version["features"][0]["levels"] == ["Омск", "Тула"]
        assert server.post(f"/models/{name}/predict", content).headers["X-Failed-Rows"] == "0"
        for route in ("evaluate", "compare"):
            assert ok(server.post(f"/models/{name}/{route}", content))["rows"] == 50
    assert f"read as {encoding}, in which it has 'Ту" in assumption(version["notes"])


def test_utf_8_with_a_stray_byte_is_refused_and_not_read_in_the_models_code_page(server):
    name = server.train(CYRILLIC, target="y", encoding="cp1251")["model"]
    refused(
        server.try_train(TEXT.encode() + b"\xe0,1\n", name, target="y"), 400, "unreadable_table"
    )


@pytest.mark.parametrize("stored", ["klingon", "ascii", "cp65001"])
def test_a_stored_encoding_that_is_no_code_page_is_passed_over(server, stored):
    name = server.train(customers().to_parquet(), target="left", encoding=stored)["model"]
    western = as_csv(customers()).decode().encode("cp1252")
    assert server.post(f"/models/{name}/predict", western).headers["X-Failed-Rows"] == "0"


def test_like_keeps_the_encoding_of_its_own_version(server):
    western = as_csv(customers()).decode().encode("cp1252")
    name = server.train(western, target="left")["model"]
    server.train(CYRILLIC, name, target="y", encoding="cp1251", force="true")
    assert "encoding" not in server.train(western, name, like="1")["options"]
