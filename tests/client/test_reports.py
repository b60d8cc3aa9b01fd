"""What `logitd show` and `logitd evaluate` print."""

import numpy as np
import pandas as pd
import pytest

from logitd.cli.reports import show_version
from logitd.phrases import curve_shape, turning_points
from tests.servers import eventually, new_name
from tests.tables import as_csv, customers


@pytest.mark.parametrize(
    ("heights", "words"),
    [
        ([0, 1, 0.98, 2], "rises"),
        ([4, 1, 0, 1, 4], "falls, then rises"),
        ([0, 1, 0, 1, 0], "rises and falls several times"),
        ([0, 0], "flat"),
    ],
)
def test_a_curve_is_told_by_its_large_turns(heights, words):
    assert curve_shape([heights[index] for index in turning_points(heights)]) == words


def test_curves_and_pairs_are_shown(logitd):
    random = np.random.default_rng(0)
    x, u, v = random.uniform(-2, 2, (3, 3000))
    y = random.random(3000) < 1 / (1 + np.exp(1 - x**2 - u * v))
    table = as_csv(pd.DataFrame({"x": x, "u": u, "v": v, "y": y}))
    flags = ("--name", new_name(), "--target", "y", "--form", "pairs")
    lines = logitd("train", "-", *flags, input=table).stdout.splitlines()
    assert "as curves and pairs" in lines[2]
    assert any(line.startswith("x ") and "curve: falls, then rises" in line for line in lines)
    assert any(line.split()[:2] in (["u:v", "pair"], ["v:u", "pair"]) for line in lines)


def test_the_kinds_of_interval_are_named(logitd, client):
    plain = logitd("show", "people@1").stdout
    assert "Wald's 95% confidence interval" in plain
    assert f"interval is {client.show('people', 1)['metrics']['auc_low']:.4f} to" in plain
    ridge = client.train(new_name(), customers(), target="left", penalty="l2")["model"]
    assert "Bayesian interval" in logitd("show", ridge).stdout


@pytest.mark.parametrize(("group", "clusters"), [("shop", "'shop'"), (None, "periods of time")])
def test_clustered_intervals_name_their_clusters(client, capsys, group, clusters):
    version = client.show("customers", 1)
    show_version(version | {"fit": version["fit"] | {"ci_method": "clustered", "group": group}})
    assert f"errors clustered on {clusters}." in capsys.readouterr().out


def test_of_very_many_terms_the_strongest_are_shown(client, capsys):
    version = client.show("customers", 1)
    row = next(row for row in version["coefficients"] if row["effect"] == "plan")
    many = [row | {"term": f"plan={n}", "estimate": n / 1e4} for n in range(20_000)]
    show_version(version | {"coefficients": version["coefficients"] + many})
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 110
    assert sum(line.startswith(("plan=19999 ", "paper=yes ")) for line in lines) == 2


def test_each_group_gets_a_line(logitd):
    table = as_csv(customers(seed=1))
    output = logitd("evaluate", "customers@1", "-", "--by", "paper", input=table).stdout
    groups = output.partition("By paper")[2].splitlines()[2:4]
    assert sorted(line.split()[0] for line in groups) == ["no", "yes"]


def test_an_evaluation_that_refused_a_row_is_printed_and_exits_with_3(logitd):
    table = as_csv(customers(seed=1)) + b"3,5,gold,no,no"
    output = logitd("evaluate", "customers@1", "-", input=table, code=3).stdout
    assert all(text in output for text in ("1 refused", "Lift", "PSI", "'gold'"))


def test_a_whole_number_is_explained_as_it_was_typed(logitd):
    row = ("age=34", "weight=81.05", "height=180")
    lines = logitd("predict", "people", *row, "--explain").stdout.splitlines()
    assert {"=".join(line.split()[:2]) for line in lines} >= set(row)


def test_drift_shows_how_many_words_are_new(logitd, client):
    texts = [f"{words} {n}" for n in range(50) for words in ("win a prize", "see you at lunch")]
    messages = pd.DataFrame({"message": texts, "y": [1, 0] * 50})
    name = client.train(new_name(), messages, target="y", text="message")["model"]
    client.predict(name, {"message": "win crypto"})
    eventually(lambda: client.drift(name)["rows"])
    shown = logitd("drift", name).stdout
    assert "1 row of live traffic" in shown
    assert "New words" in shown
    assert "50%" in shown
