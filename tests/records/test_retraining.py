"""Chains of versions in which some are trained on the records."""

import numpy as np
import pytest

from tests.records.calls import Recorded
from tests.servers import ok
from tests.tables import as_csv, customers

LATER = customers(seed=1)


def test_what_records_go_without_is_still_there_for_the_next_table(server):
    table = customers().assign(w=np.arange(600) % 3 + 1, shop=np.arange(600) // 5)
    model = Recorded(server, as_csv(table), weights="w", group="shop", true_base_rate=0.05)
    first = ok(server.get(f"{model.path}/versions/1"))
    model.live_through(LATER, "a")
    second = ok(model.post("train", recorded="true"), 201)
    assert second["metrics"]["base_rate"] == pytest.approx((LATER.left == "yes").mean())
    assert second["fit"]["group"] is None
    stability = ok(model.post("versions/2/evaluate", as_csv(LATER)))["stability"]
    assert max(feature["psi"] for feature in stability["features"]) < 0.01
    third = ok(model.post("train", as_csv(table), like="latest"), 201)
    assert (third["fit"]["group"], third["baseline"]) == ("shop", pytest.approx(first["baseline"]))


def test_the_models_own_missing_value_is_no_outcome(server):
    table = customers().assign(left=["yes", "no", "moved", "pending"] * 150)
    model = Recorded(server, as_csv(table), positive="yes", negative="*", na_values="pending")
    for id in "abc":
        model.predict(id)
    posted = model.outcomes({"a": "pending", "b": "moved", "c": "NA"})
    assert (posted["matched"], posted["blank"]) == (1, 2)


@pytest.mark.parametrize("name", ["time", "version"])
def test_an_input_named_like_a_records_own_column_leaves_older_records_out(model, name):
    model.live_through(LATER, "a")
    table = LATER.assign(**{name: np.arange(600) % 17})
    ok(model.post("train", as_csv(table), target="left", force="true"), 201)
    model.live_through(table[:400], "b")
    assert ok(model.post("train", recorded="true"), 201)["rows"] == 400


def test_an_imported_copy_has_seen_only_the_records_that_its_original_had(model):
    model.live_through(LATER, "a")
    ok(model.post("train", recorded="true"), 201)
    model.live_through(LATER[:200], "b")
    ok(model.post("import", model.server.get(f"{model.path}/export").content), 201)
    assert ok(model.post("versions/3/evaluate", recorded="true"))["rows"] == 200
