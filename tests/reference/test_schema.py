"""A version's own schema."""

import jsonschema_rs
import numpy as np
import pandas as pd
import pytest

from tests.servers import ok, refused
from tests.tables import CUSTOMER, as_csv, customers


def schema_of(server, name):
    return ok(server.get(f"/models/{name}/schema"))


@pytest.mark.parametrize("on_unknown", ["reject", "average"])
def test_the_schema_and_the_service_agree_on_plainly_spelled_rows(server, on_unknown):
    name = server.train(as_csv(customers()), target="left", on_unknown=on_unknown)["model"]
    validator = jsonschema_rs.validator_for(schema_of(server, name))
    changes = [{}, {"extra": 1}, {"months": 1e6}, {"months": "many"}, {"plan": "gold"}]
    changes += [{key: None} for key in CUSTOMER]
    for row in [{"months": 1}, *(CUSTOMER | change for change in changes)]:
        assert validator.is_valid(row) == server.try_predict(name, row).ok, row


def test_the_example_fits_the_schema_and_predicts_without_a_warning(server):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "narrow": 1e9 + random.normal(size=400),
            "tiny": random.normal(size=400) * 1e-9,
            "balanced": np.tile([-2, 2, -1, 1, 0], 80),  # its average is the code for missing
            "shop": [f"s{number % 100 if number % 5 else 0}" for number in range(400)],
            "y": random.choice(["a", "b"], 400),
        }
    )
    name = server.train(as_csv(frame), target="y", na_values="0")["model"]
    schema = schema_of(server, name)
    (row,) = schema["examples"]
    assert list(row) == ["narrow", "tiny", "balanced", "shop"]
    assert row["shop"] == "s0"
    jsonschema_rs.validate(schema, row)
    jsonschema_rs.validate(schema, row | {"shop": "a new one"})
    assert "warnings" not in server.predict(name, row)


def test_each_version_has_its_own_schema(server):
    name = server.train(as_csv(customers()), target="left", features="months")["model"]
    server.train(as_csv(customers()), name, target="left", features="plan", force=True)
    assert schema_of(server, f"{name}/versions/1")["required"] == ["months"]
    assert schema_of(server, name)["required"] == ["plan"]
    refused(server.get(f"/models/{name}/versions/3/schema"), 404, "unknown_version")
