"""The route that compares two versions. The statistics are tested under maths/."""

import pytest

from tests.servers import ok, refused
from tests.tables import as_csv, as_rows, customers


@pytest.fixture(scope="module")
def path(server):
    """Version 1 has one input and is served. Version 2 has all, and so is held back."""
    name = server.train(as_csv(customers()), target="left", features="paper")["model"]
    assert not server.train(as_csv(customers()), name, target="left")["serving"]
    return f"/models/{name}/compare"


def test_by_default_the_served_version_meets_the_newest(server, path):
    comparison = ok(server.post(path, as_csv(customers(seed=1))))
    assert [comparison[key] for key in ("a", "b", "verdict", "rows")] == [1, 2, "b", 600]
    assert comparison["log_loss"]["high"] < 0 < comparison["auc"]["low"]


def test_the_versions_may_be_named_beside_json_rows(server, path):
    body = {"rows": as_rows(customers(seed=1)), "a": "latest", "b": 1}
    assert ok(server.post(path, json=body))["verdict"] == "a"
    refused(server.post(path, json=body | {"b": 9}), 404, "unknown_version")


def test_without_labels_only_the_changes_are_given(server, path):
    comparison = ok(server.post(path, as_csv(customers(seed=1).drop(columns="left"))))
    assert (comparison["verdict"], comparison["log_loss"]) == (None, None)
    assert 0 < comparison["labels_changed"] < 1
