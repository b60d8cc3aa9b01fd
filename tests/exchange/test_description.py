import json
import math
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitd.errors import Invalid, TooLarge
from logitd.exchange.importing import read_model
from logitd.settings import Settings
from tests.servers import new_name, ok, refused
from tests.tables import PERSON, ROOT, estimates

AGE = {"name": "age", "fill": 40, "mean": 35}
RANK = {"name": "rank", "levels": [1, 2, 3], "fill": 2}
DESCRIPTION = {
    "target": "admit",
    "positive": "yes",
    "negative": "no",
    "features": [AGE, RANK],
    "intercept": -1,
    "coefficients": {"age": 0.02, "age=(missing)": 0.3, "rank=2": -0.5, "rank=3": -1.25},
}


def sigmoid(log_odds):
    return 1 / (1 + math.exp(-log_odds))


def try_import(server, name=None, **changes):
    return server.post(f"/models/{name or new_name()}/import", json.dumps(DESCRIPTION | changes))


@pytest.mark.parametrize(
    ("features", "row", "log_odds"),
    [
        ([AGE, RANK], {"age": 50, "rank": 1}, -1 + 1),
        ([AGE, RANK], {"age": 10, "rank": "3.0"}, -1 + 0.2 - 1.25),
        ([AGE, RANK], {"age": None, "rank": None}, -1 + 0.8 + 0.3 - 0.5),
        ([AGE | {"fill": None}, RANK], {"age": None, "rank": 1}, -1 + 0.3),
        ([AGE | {"flag": True}, RANK], {"age": True, "rank": 1}, -1 + 0.02),
        ([AGE, RANK | {"levels": [2, 3, "(other)"]}], {"age": 0, "rank": 9}, -1),
        ([AGE, RANK | {"levels": [2, 3, "NA"]}], {"age": "0", "rank": "NA"}, -1),
    ],
)
def test_a_description_scores_by_its_formula(server, features, row, log_odds):
    name = ok(try_import(server, features=features), 201)["model"]
    assert server.predict(name, row)["probability"] == pytest.approx(sigmoid(log_odds), abs=1e-14)


def test_a_null_without_a_fill_is_refused(server):
    name = ok(try_import(server, features=[AGE, RANK | {"fill": None}]), 201)["model"]
    refused(server.try_predict(name, {"age": 1, "rank": None}), 422, "invalid_feature")


def test_the_version_shows_what_was_given_and_serves_every_route(server):
    version = ok(try_import(server, threshold=0.2), 201)
    name, row = version["model"], {"age": 20, "rank": 1}
    assert estimates(version) == {"(Intercept)": -1, **DESCRIPTION["coefficients"]}
    assert version["features"][1]["reference"] == "1"
    answer = server.predict(name, row, explain=True)
    assert answer["outcome"] == "yes"
    shares = {c["feature"]: c["log_odds"] for c in answer["explanation"]["contributions"]}
    assert shares["age"] == pytest.approx(0.02 * (20 - 35))
    ok(server.post(f"/models/{name}/evaluate", "age,rank,admit\n20,1,yes\n,3,no\n"))
    ok(server.get(f"/models/{name}/drift"))
    ok(server.post(f"/models/{name}/import", server.get(f"/models/{name}/export").content), 201)


def test_a_trained_versions_coefficients_describe_it(server):
    coefficients = estimates(ok(server.get("/models/people/versions/1")))
    check = {"features": PERSON, "probability": server.predict("people", PERSON)["probability"]}
    described = {"intercept": coefficients.pop("(Intercept)"), "coefficients": coefficients}
    ok(try_import(server, features=[{"name": x} for x in PERSON], checks=[check], **described), 201)


@pytest.mark.parametrize(
    "bad",
    [
        {"features": {"age": 50, "rank": 1}, "probability": 0.5 + 2e-9},
        {"features": {"age": 50, "rank": 7}, "probability": 0.5},
        {"features": {"age": 50}, "probability": 0.5},
    ],
)
def test_one_failed_check_stores_nothing(server, bad):
    name, good = new_name(), {"features": {"age": 50, "rank": 1}, "probability": 0.5 + 5e-10}
    response = try_import(server, name, checks=[good, bad])
    assert "1 of 2" in refused(response, 422, "check_failed")
    assert [fault["row"] for fault in response.json()["errors"]] == [1]
    refused(server.get(f"/models/{name}"), 404, "unknown_model")


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"intercept": "1"}, "intercept", "number"),
        ({"intercept": math.nan}, "intercept", "finite"),
        ({"positive": None}, "positive", "text"),
        ({"negative": "Yes"}, "negative", "same"),
        ({"target": " "}, "target", "blank"),
        ({"treshold": 0.3}, "treshold", "not a known field"),
        ({"features": []}, "features", "at least 1"),
        ({"features": [AGE, RANK, {"name": "Age"}]}, "features[2].name", "twice"),
        ({"features": [AGE, RANK, {"name": "gpa"}]}, "coefficients", "'gpa' has none"),
        ({"features": [AGE | {"fill": "old"}, RANK]}, "features[0]", "fill must be a number"),
        ({"features": [AGE | {"type": "category"}, RANK]}, "features[0]", "needs levels"),
        ({"features": [AGE, RANK | {"fill": 4}]}, "features[1]", "fill is 4"),
        ({"features": [AGE, RANK | {"levels": [2, 3, "2.0"]}]}, "features[1].levels", "one level"),
        ({"features": [AGE, RANK | {"levels": [2, 3, " "]}]}, "features[1].levels", "(missing)"),
        ({"features": [AGE, RANK, {"name": "rank=2"}]}, "coefficients", "two terms"),
        ({"coefficients": {"age": 1, "AGE": 2}}, "coefficients", "twice"),
        ({"coefficients": {"age": 1, "rank_2": 1}}, "coefficients", "Did you mean 'rank=2'"),
        ({"coefficients": {"age": 1, "(Intercept)": 1}}, "coefficients", "field intercept"),
        ({"coefficients": {"age": 1, "rank=2": None}}, "coefficients['rank=2']", "number"),
        ({"checks": [{"features": {}}]}, "checks[0].probability", "required"),
    ],
)
def test_an_error_names_its_field(server, changes, field, words):
    response = try_import(server, **changes)
    assert words in refused(response, 422, "invalid_model")
    assert [fault["column"] for fault in response.json()["errors"]] == [field]


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
values = scalars | st.lists(scalars, max_size=3) | st.just(10**400)


@given(
    st.dictionaries(st.sampled_from([*DESCRIPTION, "na_values", "checks"]), values, max_size=1),
    st.dictionaries(st.sampled_from(["name", "levels", "fill", "mean"]), values, max_size=2),
)
def test_any_description_is_read_or_refused(changes, feature):
    document = DESCRIPTION | {"features": [AGE | feature, RANK]} | changes
    with suppress(Invalid):
        assert len(read_model(document, Settings()).features) == 2


def test_the_manuals_description_passes_its_own_check(server):
    (body,) = re.findall(r"<<'JSON'\n(.*?)\nJSON", (ROOT / "docs/exchange.md").read_text(), re.S)
    assert json.loads(body)["checks"]
    ok(server.post(f"/models/{new_name()}/import", body), 201)


@pytest.mark.parametrize("setting", ["max_inputs", "max_terms"])
def test_a_model_past_a_limit_is_refused_with_the_setting_to_raise(setting):
    with pytest.raises(TooLarge, match=f"LOGITD_{setting.upper()}"):
        read_model(DESCRIPTION, Settings(**{setting: 1}))
