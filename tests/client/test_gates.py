"""The commands whose exit code is a verdict."""

import json

import pytest

from logitd import Client
from tests.servers import eventually, new_name
from tests.tables import CUSTOMER, as_csv, customers


@pytest.fixture
def model(client):
    """`live` is version 1, which is shrunk almost to the base rate. 2 and 3 are plain fits."""
    name = client.train(new_name(), customers(), target="left", penalty="l2", strength=9)["model"]
    client.promote(name, 1)
    for _ in range(2):
        client.train(name, customers(), target="left")
    return name


@pytest.fixture
def later(tmp_path):
    (path := tmp_path / "later.csv").write_bytes(as_csv(customers(seed=1)))
    return path


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        ("", 0, "Version 3 is better."),
        ("--check", 0, "Version 3 is better."),
        ("--a 2 --b 1", 5, "Version 2 is better."),
        ("--a 2", 0, "do not show which"),
        ("--a 2 --check", 5, "do not show which"),
    ],
)
def test_compare_fails_for_a_worse_version(logitd, model, later, flags, code, said):
    assert said in logitd("compare", model, later, *flags.split(), code=code).stdout


def test_only_a_better_version_is_promoted(logitd, client, model, later):
    logitd("promote", model, 2, "--if-better", later, "--dry-run")
    assert client.model(model)["serving"] == 1
    move = json.loads(logitd("promote", f"{model}@2", "--if-better", later, "--json").stdout)
    assert (move["version"], move["comparison"]["verdict"]) == (2, "b")
    for ref in (1, 3):
        logitd("promote", model, ref, "--if-better", later, code=5)
    assert "is version 2 already" in logitd("promote", model, 2, "--if-better", later).stdout
    assert client.history(model)[-1]["reason"] == "Better than version 1 on 600 rows."


def test_a_version_that_was_rolled_back_is_promoted_only_by_force(logitd, client, model, later):
    client.promote(model, 2)
    client.rollback(model, reason="Paged.")
    refusal = logitd("promote", model, 2, "--if-better", later, code=1).stderr
    assert "'Paged.'" in refusal
    assert "--force rolled_back" in refusal
    logitd("promote", model, 2, "--force", "new_input,no_skill", code=1)
    logitd("promote", model, 2, "--force=roled_back", code=1)
    assert client.model(model)["serving"] == 1
    logitd("promote", model, 2, "--force", "new_input,rolled_back")
    client.rollback(model)
    logitd("promote", "--force", model, 2)
    client.promote(model, 3)
    assert client.promote(model, 2)["breaking"] == []


@pytest.mark.parametrize(
    "command", ["promote {} 2", "rollback {} --version 1", "unset {}", "delete {}@2 --yes"]
)
def test_a_command_that_finds_its_work_done_says_so(logitd, client, model, command):
    client.promote(model, 3)
    words = command.format(model).split()
    assert "already" not in logitd(*words).stdout
    history = client.history(model)
    assert "already" in logitd(*words).stdout
    assert client.history(model) == history


def test_a_canary_is_started_shown_raised_and_ended(logitd, client, model):
    assert "no canary" in logitd("canary", model, code=1).stderr
    logitd("canary", f"{model}@2", "--reason", "Try it.")
    logitd("canary", model, "--share", 1)
    assert client.predict(model, CUSTOMER)["version"] == 2
    eventually(lambda: client.canary(model)["canary"]["rows"])
    assert logitd("canary", model).stdout.splitlines()[-1].split()[:4] == [
        "canary",
        "2",
        "100%",
        "1",
    ]
    logitd("canary", model, 2, "--end", code=2)
    assert "has ended" in logitd("canary", model, "--end").stdout
    assert "no canary" in logitd("canary", model, "--end").stdout
    assert "canary change at 100%" in logitd("history", model).stdout


def test_work_that_cannot_be_done_still_fails(logitd, model):
    logitd("delete", f"{model}@9", "--yes", code=1)
    logitd("rollback", model, "--version", 2, code=1)
    logitd("unset", "nobody", code=1)


def test_the_history_says_what_took_over_after_an_unset_and_a_deletion(logitd, client, model):
    client.unset(model)
    client.delete_version(model, 2)
    client.delete_version(model, 3)
    assert [event["began_serving"] for event in client.history(model)[-3:]] == [3, None, 1]
    assert logitd("history", model).stdout.split()[-3:] == ["delete", "3", "1"]


def test_metrics_of_different_tables_are_not_subtracted(logitd, model, later):
    def auc_cells(output):
        return next(line for line in output.splitlines() if line.startswith("AUC")).split()

    assert len(auc_cells(logitd("show", f"{model}@2").stdout)) == 4
    output = logitd("train", later, "--name", model, "--target", "left").stdout
    assert len(auc_cells(output)) == 3
    assert "do not say which is better" in " ".join(output.split())


def test_a_move_during_the_comparison_stops_the_promotion(
    logitd, client, model, later, monkeypatch
):
    compare = Client.compare

    def interrupted(*arguments, **options):
        client.promote(model, 3)
        return compare(*arguments, **options)

    monkeypatch.setattr(Client, "compare", interrupted)
    assert "position" in logitd("promote", model, 2, "--if-better", later, code=1).stderr
    assert client.model(model)["serving"] == 3


def test_a_file_without_the_flag_promotes_nothing(logitd, client, model, later):
    logitd("promote", model, 2, later, code=2)
    logitd("promote", model, 2, "--recorded", code=2)
    assert client.model(model)["serving"] == 1


def test_drift_fails_its_check_only_once_inputs_have_moved(logitd, client, model):
    logitd("drift", model, "--check")
    client.predict(model, customers(seed=1).assign(months=500))
    eventually(lambda: client.drift(model)["status"] == "drifted")
    assert "drifted" in logitd("drift", model).stdout
    logitd("drift", model, "--check", code=5)
