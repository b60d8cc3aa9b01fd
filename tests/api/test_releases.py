import pytest

from tests.servers import ok, refused
from tests.tables import CUSTOMER, PEOPLE, PERSON, as_csv, customers


@pytest.fixture
def model(server):
    """The path of a model that has the versions 1 to 4."""
    name = server.train(PEOPLE, target="sex")["model"]
    for _ in range(3):
        server.train(PEOPLE, name, target="sex")
    return f"/models/{name}"


def move(server, model, version, alias="live", **more):
    return server.put(f"{model}/aliases/{alias}", json={"version": version, **more})


def served(server, model):
    return ok(server.post(f"{model}/predict", json={"features": PERSON | CUSTOMER}))["version"]


def test_live_pins_what_is_served_until_it_is_unset(server, model):
    ok(move(server, model, 2))
    ok(move(server, model, 3, alias="canary"))
    refs = ["", "/versions/live", "/versions/canary", "/versions/latest"]
    assert [served(server, model + ref) for ref in refs] == [2, 2, 3, 4]
    assert server.delete(f"{model}/aliases/live").status_code == 204
    assert served(server, model) == 4
    assert ok(server.get(model))["aliases"] == {"canary": 3}


def test_expected_makes_a_move_compare_and_set(server, model):
    ok(move(server, model, 1, expected=None))
    refused(move(server, model, 3, expected=None), 409, "alias_moved")
    refused(move(server, model, 3, expected=2), 409, "alias_moved")
    assert ok(move(server, model, 3, expected=1))["previous"] == 1


def test_each_rollback_steps_further_back_and_skips_deleted_versions(server, model):
    for version in (1, 2, 3, 4, 4):
        ok(move(server, model, version))
    assert server.delete(f"{model}/versions/2").status_code == 204
    assert [ok(server.post(f"{model}/aliases/live/rollback"))["version"] for _ in "ab"] == [3, 1]
    refused(server.post(f"{model}/aliases/live/rollback"), 409, "nothing_to_roll_back")
    assert served(server, model) == 1
    actions = [event["action"] for event in ok(server.get(f"{model}/history"))["history"]]
    assert actions == ["train"] * 4 + ["promote"] * 4 + ["delete"] + ["rollback"] * 2


def test_nothing_that_an_alias_points_at_is_deleted_and_no_number_returns(server, model):
    ok(move(server, model, 4))
    for path in (model, f"{model}/versions/4"):
        refused(server.delete(path), 409, "version_in_use")
    server.delete(f"{model}/aliases/live")
    server.delete(f"{model}/versions/4")
    assert served(server, model) == 3
    refused(server.get(f"{model}/versions/4"), 404, "unknown_version")
    assert server.delete(model).status_code == 204
    refused(server.get(model), 404, "unknown_model")
    assert server.train(PEOPLE, model.removeprefix("/models/"), target="sex")["version"] == 5


@pytest.mark.parametrize(
    ("alias", "body", "status"),
    [
        ("latest", {"version": 1}, 422),
        ("7", {"version": 1}, 422),
        ("live", {}, 422),
        ("live", {"version": True}, 422),
        ("live", {"version": 1, "forse": True}, 422),
        ("live", {"version": 9}, 404),
    ],
)
def test_a_bad_move_is_refused(server, alias, body, status):
    refused(server.put(f"/models/people/aliases/{alias}", json=body), status)


FRAME = customers()


@pytest.mark.parametrize(
    ("frame", "options", "code", "cause"),
    [
        (FRAME.assign(calls=FRAME.months**2 % 17), {}, "new_input", "'calls'"),
        (FRAME[FRAME.plan != "basic"], {}, "level_removed", "'basic'"),
        (FRAME.dropna(subset="spend"), {}, "null_refused", "'spend'"),
        (FRAME, {"positive": "no"}, "outcome_changed", "'no' against 'yes'"),
        (FRAME, {"categorical": "months"}, "type_changed", "'months'"),
    ],
)
def test_a_move_that_would_break_callers_needs_force_and_a_rollback_does_not(
    server, frame, options, code, cause
):
    name = server.train(as_csv(FRAME), target="left")["model"]
    model = f"/models/{name}"
    ok(move(server, model, 1))
    changes = server.train(as_csv(frame), name, target="left", **options)["changes"]
    assert (changes["against"], [note["code"] for note in changes["breaking"]]) == (1, [code])
    assert cause in refused(move(server, model, 2), 409, "breaking_change")
    assert cause in refused(server.delete(f"{model}/aliases/live"), 409, "breaking_change")
    ok(move(server, model, 2, force=True))
    ok(move(server, model, 1, force=True))
    assert ok(server.post(f"{model}/aliases/live/rollback"))["version"] == 2


def test_dropping_an_input_breaks_nobody(server):
    name = server.train(PEOPLE, target="sex")["model"]
    ok(move(server, f"/models/{name}", 1))
    changes = server.train(PEOPLE, name, target="sex", exclude="age")["changes"]
    assert changes["inputs"] == {"added": [], "removed": ["age"]}
    ok(move(server, f"/models/{name}", 2))


def test_a_listed_version_reads_the_same_once_it_is_old(server):
    name = server.train(PEOPLE, target="sex", description="first")["model"]
    (newest,) = ok(server.get(f"/models/{name}"))["versions"]
    for _ in range(5):
        server.train(PEOPLE, name, target="sex")
    assert ok(server.get(f"/models/{name}"))["versions"][0] == newest
    assert (newest["description"], newest["rows"]) == ("first", 500)
    assert newest["auc"] > 0.5
