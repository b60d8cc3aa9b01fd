import io

import pandas as pd
import pytest

from tests.servers import ok, refused
from tests.tables import CUSTOMER, PEOPLE, PERSON, as_csv, as_rows, customers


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
    ok(move(server, model, 4))
    assert server.delete(f"{model}/versions/2").status_code == 204
    assert [ok(server.post(f"{model}/aliases/live/rollback"))["version"] for _ in "ab"] == [3, 1]
    refused(server.post(f"{model}/aliases/live/rollback"), 409, "nothing_to_roll_back")
    assert served(server, model) == 1
    actions = [event["action"] for event in ok(server.get(f"{model}/history"))["history"]]
    assert actions == ["train"] * 4 + ["promote"] + ["delete"] + ["rollback"] * 2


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
        (FRAME, {"threshold": 0.25}, "threshold_changed", "0.25, in place of 0.5"),
        (FRAME.assign(months=FRAME.months * 30), {}, "scale_changed", "30.0 times larger"),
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


def history(server, model):
    return ok(server.get(f"{model}/history"))["history"]


def roll_back(server, model, **options):
    return server.post(f"{model}/aliases/live/rollback", json=options)


@pytest.fixture
def narrow(server):
    """The name of a model whose only version does without `age`."""
    return server.train(PEOPLE, target="sex", exclude="age")["model"]


def test_a_version_that_would_break_callers_is_stored_and_held_back(server, narrow):
    model, version = f"/models/{narrow}", server.train(PEOPLE, narrow, target="sex")
    assert list(version)[:5] == ["model", "version", "serving", "notes", "metrics"]
    assert "covariance" not in version
    assert (version["serving"], version["notes"][0]["code"]) == (False, "held_back")
    assert "'age'" in version["notes"][0]["message"]
    assert ok(server.get(f"{model}/versions/2")) == version
    assert served(server, model) == ok(server.get(model))["serving"] == 1

    method, path = version["notes"][0]["message"].split()[-2:]
    ok(server.request(method, path))
    promoted = ok(server.get(f"{model}/versions/2"))
    assert (promoted["serving"], promoted["notes"]) == (True, version["notes"][1:])


def test_an_import_is_held_back_as_a_training_is(server, narrow):
    export, path = server.get("/models/people/export").content, f"/models/{narrow}/import"
    assert ok(server.post(path, export), 201)["serving"] is False
    assert ok(server.post(f"{path}?force=true", export), 201)["serving"] is True


def test_force_with_codes_overrides_only_those(server, narrow):
    def takes_over(force):
        return server.train(PEOPLE, narrow, target="sex", threshold=0.3, force=force)["serving"]

    assert not takes_over("new_input")
    refusal = move(server, f"/models/{narrow}", 2, force=["new_input"])
    assert "'age'" not in refused(refusal, 409, "breaking_change")
    assert takes_over("new_input, threshold_changed")
    refused(move(server, f"/models/{narrow}", 2, force=["all"]), 422, "invalid_option")


def test_an_alias_does_not_return_to_what_it_was_rolled_back_from(server, model):
    ok(roll_back(server, model))
    assert "rolled back" in refused(move(server, model, 4), 409, "breaking_change")
    refused(server.delete(f"{model}/aliases/live"), 409, "breaking_change")
    assert ok(move(server, model, 4, alias="staging"))["breaking"] == []


def test_force_takes_over_once_and_can_be_rolled_back(server, narrow):
    model = f"/models/{narrow}"
    body = {"target": "sex", "force": True, "rows": as_rows(pd.read_csv(io.BytesIO(PEOPLE)))}
    assert ok(server.post(f"{model}/train", json=body), 201)["serving"] is True
    assert server.train(PEOPLE, narrow, like=2, positive="female")["serving"] is False
    steps = [(e["previous"], e["serving"], e["forced"]) for e in history(server, model)]
    assert steps == [(None, 1, False), (1, 2, True), (None, 2, False)]
    assert ok(roll_back(server, model, expected=2))["version"] == served(server, model) == 1
    assert server.train(PEOPLE, narrow, target="sex", force=True)["serving"] is False  # live is set


def test_a_first_promotion_and_an_unset_can_be_rolled_back(server, model):
    assert ok(move(server, model, 2))["previous"] == 4
    assert ok(roll_back(server, model))["version"] == 4
    ok(move(server, model, 1))
    server.delete(f"{model}/aliases/live")
    assert ok(roll_back(server, model))["version"] == served(server, model) == 1


def test_deleting_the_served_version_never_serves_one_that_was_held_back(server, narrow):
    model = f"/models/{narrow}"
    server.train(PEOPLE, narrow, target="sex")
    assert server.train(PEOPLE, narrow, like=1)["serving"] is True
    assert server.delete(f"{model}/versions/3").status_code == 204
    assert served(server, model) == history(server, model)[-1]["serving"] == 1
    refused(server.delete(f"{model}/versions/1"), 409, "version_in_use")


def test_a_pinned_rollback_does_what_its_dry_run_showed_or_nothing(server, model):
    ok(move(server, model, 1))
    ok(move(server, model, 2))
    shown = ok(roll_back(server, model, dry_run=True))
    assert (shown["version"], served(server, model)) == (1, 2)
    ok(move(server, model, 3))
    position = ok(move(server, model, 2))["position"]
    stale = {"expected_position": shown["position"]}
    for pin in ({"version": 1}, stale):
        refused(roll_back(server, model, expected=2, **pin), 409, "alias_moved")
    refused(move(server, model, 4, **stale), 409, "alias_moved")
    refused(server.delete(f"{model}/aliases/live", json=stale), 409, "alias_moved")
    assert history(server, model)[-1]["position"] == position
    ok(roll_back(server, model, expected_position=position, version=3))


def test_a_rollback_and_a_dry_run_say_what_they_break(server):
    name = server.train(PEOPLE, target="sex")["model"]
    model = f"/models/{name}"
    server.train(PEOPLE, name, target="sex", exclude="age")
    shown = ok(move(server, model, 1, dry_run=True))
    assert ([note["column"] for note in shown["breaking"]], served(server, model)) == (["age"], 2)
    assert ok(roll_back(server, model))["breaking"] == shown["breaking"]


def test_each_move_keeps_its_reason(server, model):
    reasons = ["better on\nmarch", "<b>paged</b>", "back to automatic"]
    ok(move(server, model, 2, reason=reasons[0]))
    ok(roll_back(server, model, reason=reasons[1]))
    server.delete(f"{model}/aliases/live", params={"reason": reasons[2]})
    assert [event["reason"] for event in history(server, model)[4:]] == reasons


def test_a_week_with_no_blank_and_one_level_fewer_takes_over_with_the_same_threshold(server):
    name = server.train(as_csv(FRAME), target="left", threshold=0.25)["model"]
    week = customers(seed=1, gaps=False).query("plan != 'basic'")
    version = server.train(as_csv(week), name, target="left")
    assert (version["serving"], version["threshold"]) == (True, 0.25)
    assert server.predict(name, CUSTOMER | {"spend": None, "plan": "basic"})["version"] == 2
