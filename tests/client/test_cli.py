import json
import re
import socket

import click
import pytest

from logitd import options
from logitd.cli import main
from logitd.cli.arguments import in_flags
from logitd.cli.reports import odds_ratio
from tests.servers import new_name
from tests.tables import PEOPLE, PERSON, ROOT, as_csv, customers

PEOPLE_FILE = ROOT / "examples/people.csv"
ONE_ROW = [f"{name}={value}" for name, value in PERSON.items()]


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("train", options.TrainOptions),
        ("import", options.ImportOptions),
        ("revise", options.ReviseOptions),
        ("predict", options.PredictOptions),
        ("evaluate", options.EvaluateOptions),
        ("export", options.ExportOptions),
        ("rollback", options.RollbackOptions),
    ],
)
def test_each_of_the_servers_options_is_a_flag_of_its_type(command, kind):
    command = main.commands[command]
    flags = {flag.name: flag for flag in command.get_params(click.Context(command))}
    for name, schema in kind.model_json_schema()["properties"].items():
        first = schema.get("anyOf", [schema])[0]
        assert set(getattr(flags[name].type, "choices", ())) == set(first.get("enum", ()))
        assert flags[name].multiple == (first["type"] in ("array", "object"))
        assert flags[name].is_flag == (first["type"] == "boolean")
        assert flags[name].help


def test_the_help_lists_no_argument_among_the_flags(logitd):
    flags = logitd("canary", "--help").stdout.partition("Options:\n")[2]
    assert {word[0] for word in re.findall(r"^  (\S+)", flags, re.M)} == {"-"}


def test_the_help_of_train_groups_its_flags_as_the_docs_do(logitd):
    parts = re.split(r"^(\w[\w ]+):\n", logitd("train", "--help").stdout, flags=re.M)[1:]
    flags = (re.findall(r"^  (?:-\w, )?--([\w-]+)", text, re.M) for text in parts[1::2])
    shown = dict(zip(parts[::2], flags, strict=True))
    first = shown.pop(parts[0])
    assert (first[:2], shown.pop("Other options")) == (
        ["name", "target"],
        ["json", "url", "token", "help"],
    )
    docs = (ROOT / "docs/training.md").read_text()
    for title, listed in shown.items():
        table = re.search(rf"^\| \[?{title}\b.*?\n\n", docs, re.M | re.S)[0]
        names = re.findall(r"`([\w-]+)`", " ".join(re.findall(r"^\| ([^|]*)", table, re.M)))
        assert {name.replace("_", "-") for name in names} - set(first) == set(listed)


def test_only_the_flags_that_were_given_are_sent(logitd):
    flags = [
        "--target=left",
        "--exclude=paper",
        "--exclude=spend",
        "--reference=plan:plus",
        "--json",
    ]
    result = logitd("train", "-", "--name", new_name(), *flags, input=as_csv(customers()))
    sent = {name: x for name, x in json.loads(result.stdout)["options"].items() if x is not None}
    assert sent == {"target": "left", "exclude": ["paper", "spend"], "reference": {"plan": "plus"}}
    assert result.stderr == ""


def test_a_revision_is_held_back_until_it_is_forced(logitd):
    name = new_name()
    logitd("train", PEOPLE_FILE, "--name", name, "--target", "sex")
    held = logitd("revise", name, "--threshold", "recall:0.95").stdout
    assert all(text in held for text in ("by the rule recall:0.95", "Version 2 is not served"))
    assert "3 is being served" in logitd("revise", f"{name}@2", "--points=600", "--force").stdout


def test_a_retrain_is_compared_promoted_and_rolled_back(logitd):
    name = new_name()
    train = ("train", PEOPLE_FILE, "--name", name, "--target", "sex")
    first = logitd(*train, "--exclude", "age", "--baselines").stdout
    assert all(text in first for text in ("Version 1 is being served", "naive_bayes", "--positive"))
    logitd("promote", name, 1, "--expected", "none")
    second = logitd(*train).stdout
    for text in (
        "Against version 1",
        "Inputs added: age",
        "needs a new input",
        f"promote {name} 2",
    ):
        assert text in second
    assert second.startswith(logitd("show", f"{name}@2").stdout)
    assert "--force" in logitd("promote", name, 2, code=1).stderr
    logitd("promote", f"{name}@2", "--force")
    assert logitd("rollback", name).stdout == f"{name}@live is version 1 (was 2).\n"
    assert logitd("list", name).stdout.splitlines()[1].split()[:2] == ["*", "1"]
    assert logitd("history", name).stdout.split()[-5:] == ["rollback", "live", "1", "2", "1"]
    assert [name, "1", "2", "live=1"] in map(str.split, logitd("list").stdout.splitlines())
    assert "stored version 2" in logitd("jobs").stdout


def test_deleting_takes_consent_and_no_more_than_was_named(logitd, client):
    name = new_name()
    for _ in range(2):
        client.train(name, PEOPLE, target="sex")
    client.promote(name, 1, alias="old")
    logitd("delete", name, code=2, input="y\n")
    logitd("delete", f"{name}@", "--yes", code=1)
    logitd("delete", f"{name}@latest", "--yes")
    assert client.model(name)["latest"] == 1
    logitd("unset", name, "--alias", "old")
    logitd("delete", name, "--yes")
    assert "`logitd list`" in logitd("show", name, code=1).stderr


def test_a_row_a_file_and_standard_input_give_one_probability(logitd, server, tmp_path):
    expected = server.predict("people", PERSON)
    (path := tmp_path / "year=2024.csv").write_text("age,weight,height\n34,81,183\n")
    assert json.loads(logitd("predict", "people", *ONE_ROW, "--json").stdout) == expected
    assert f"{expected['probability']:.4g}" in logitd("predict", "people", *ONE_ROW).stdout
    table = logitd("predict", "people@1", path).stdout
    assert float(table.splitlines()[1].split(",")[0]) == pytest.approx(expected["probability"])
    assert logitd("predict", "people", input=path.read_bytes()).stdout == table
    (row,) = json.loads(logitd("predict", "people", path, "--json").stdout)["predictions"]
    assert row["probability"] == pytest.approx(expected["probability"])


def test_one_row_comes_with_its_warnings_and_reasons(logitd):
    result = logitd("predict", "people", "age=34", "weight=81", "height=1.83", "--explain")
    assert "height is far outside" in result.stderr
    assert "height (1.83)" in result.stdout


@pytest.mark.parametrize("style", [(), ("--json",)])
def test_failed_rows_are_written_and_set_the_exit_code(logitd, style):
    result = logitd("predict", "people", *style, input=PEOPLE + b"old,1,2,male\n", code=3)
    assert "1 of 501 rows failed" in result.stderr
    assert "'old'" in result.stdout


@pytest.mark.parametrize("command", [("predict", "customers", PEOPLE_FILE), ("export", "absent")])
def test_a_failed_run_leaves_the_output_as_it_was(logitd, command, tmp_path):
    (output := tmp_path / "out").write_text("old")
    logitd(*command, "--output", output, code=1)
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(output, "old")]


def test_a_file_can_be_scored_onto_itself(logitd, tmp_path):
    (path := tmp_path / "people.csv").write_bytes(PEOPLE)
    assert "500 rows" in logitd("predict", "people", path, "-o", path).stderr
    assert path.read_text().startswith("probability,")


def test_an_export_comes_back_in(logitd, tmp_path):
    logitd("export", "people", "-o", path := tmp_path / "people.json")
    name = new_name()
    assert "height" in logitd("import", path, "--name", name).stdout
    answers = [logitd("predict", model, PEOPLE_FILE).stdout for model in (name, "people")]
    assert answers[0] == answers[1]


def test_an_exports_format_follows_its_extension(logitd, client, tmp_path):
    path = tmp_path / "people.sql"
    logitd("export", "people", "--table", "staff", "--keep", "badge", "-o", path)
    assert path.read_bytes() == client.export("people", format="sql", table="staff", keep=["badge"])
    assert all(name in path.read_text() for name in ("staff", "badge"))
    onnx = logitd("export", "people", "--format", "onnx").stdout_bytes
    assert onnx == client.export("people", format="onnx")


def test_evaluate_drift_and_schema_print_the_servers_figures(logitd, client):
    auc = client.evaluate("people", PEOPLE)["metrics"]["auc"]
    assert f"{auc:.4f}" in logitd("evaluate", "people", PEOPLE_FILE).stdout
    client.predict("people", PEOPLE)
    assert "height" in logitd("drift", "people").stdout
    assert json.loads(logitd("schema", "people").stdout) == client.schema("people")


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (("train", "--name", "a", "--target", "y"), 2, "FILE"),
        (("train", PEOPLE_FILE, "--name", "a"), 2, "--target"),
        (("predict", "people", "age=1", "age=2"), 2, "once"),
        (("promote", "people", "1", "--expected", "soon"), 2, "none"),
        (("predict", "people", "absent.csv"), 1, "absent.csv: No such file"),
        (("export", "people", "-o", "absent/out"), 1, "absent/out: No such file"),
        (("promote", "people"), 2, "version"),
        (("train", PEOPLE_FILE, "--name", "a", "--target", "s\udcffx"), 1, "Is 'sex' meant"),
        (("cancel", "absent"), 1, "`logitd jobs`"),
        (("show", "absent", "--json"), 1, '"code": "unknown_model"'),
    ],
)
def test_a_mistake_is_told_on_standard_error(logitd, arguments, code, said):
    result = logitd(*arguments, code=code)
    assert said in result.stderr
    assert result.stdout == ""


def test_with_no_server_it_says_how_to_start_one(logitd):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert "logitd serve" in logitd("list", "--url", url, code=4).stderr


def test_advice_names_a_command_and_no_route(logitd, server):
    name = server.train(PEOPLE, target="sex")["model"]
    assert f"`logitd record {name}` starts" in logitd("performance", name, code=1).stderr
    assert "NAME 5 --share 0.1`." in logitd("canary", name, "--share", 0.2, code=1).stderr
    logitd("record", name)
    assert f"`logitd recording {name}`." in logitd("evaluate", name, "--recorded", code=1).stderr


def test_advice_is_given_in_flags_and_quoted_text_is_left_alone():
    advice = "The row's 'weights=2' is odd. Use penalty=l2, na_values= or force=true."
    expected = "The row's 'weights=2' is odd. Use --penalty l2, --na-values or --force."
    assert in_flags(advice) == expected


@pytest.mark.parametrize(
    ("odds", "shown"),
    [(1.00031, "1.0003"), (0.9962, "0.996"), (1.5, "1.50"), (144.2, "144"), (12345.6, "12,346")],
)
def test_an_odds_ratio_shows_its_distance_from_one(odds, shown):
    assert odds_ratio(odds) == shown
