"""A list of versions comes from their summaries, and is the same without them."""

import shutil
from pathlib import Path

import pytest

from logitd.errors import Unavailable
from logitd.options import Page
from logitd.registry.releases import describe_model, list_history, publish
from logitd.registry.store import Store
from tests.in_process import train
from tests.tables import PEOPLE


@pytest.fixture
def store(tmp_path):
    store, draft = Store(tmp_path, 8), train(PEOPLE, target="sex", description="first")
    for _ in range(7):
        publish(store, "m", draft, "train")
    return store


def listed(store, name="m"):
    return describe_model(store, name, Page()).versions


def test_a_list_opens_no_version_and_equals_one_that_does(store, monkeypatch):
    with monkeypatch.context() as patched:
        patched.delattr(Store, "read_version")
        quick = listed(store)
    assert (quick[0].description, quick[0].rows) == ("first", 500)
    (store.root / "m/1/summary.json").unlink()
    (store.root / "m/2/summary.json").write_text("{")
    assert listed(store) == quick


def test_a_list_names_the_versions_that_are_damaged(store):
    store.version_file("m", 1).write_text("{}")
    newest = store.version_file("m", 7)
    newest.write_text(newest.read_text().replace("first", "firsT"))
    assert [entry.version for entry in listed(store) if hasattr(entry, "error")] == [1, 7]


def test_only_a_version_whose_bytes_are_as_written_is_spared_its_checksum(store, monkeypatch):
    with monkeypatch.context() as patched:
        patched.delattr("logitd.registry.store._checksum")
        assert store.read_version("m", 1).description == "first"
    file = store.version_file("m", 1)
    file.write_text(file.read_text().replace("first", "firsT"))
    with pytest.raises(Unavailable, match="checksum"):
        store.read_version("m", 1)


def test_format_1_is_listed_with_what_was_served_and_is_not_rewritten(tmp_path):
    shutil.copytree(Path(__file__).parent / "format-1", tmp_path, dirs_exist_ok=True)

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    store, before = Store(tmp_path, 8), files()
    assert [entry.target for entry in listed(store, "customers")] == ["left", "left"]
    entries = list_history(store, "customers", Page()).history
    assert [entry.serving for entry in entries] == [1, 1, 1, 2, 2, 2]
    assert files() == before
