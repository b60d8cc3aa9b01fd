"""Each sentence of the report is what the API gives, for the row that Try it opens on."""

import csv
import html
import io
import math
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from scipy.stats import norm

from logitd.phrases import percent, signed
from logitd.scoring.profiles import TypicalRow
from logitd.web.pages.wording import odds_change
from tests.in_process import log_odds, train
from tests.pages.using import DESCRIBED, opening_row, words_of
from tests.servers import new_name, ok
from tests.tables import as_csv, customers, real

VALUE = r"(“[^”]*”|[−\d][\d,.e−+]*\d|\d)"


def entangled(rows=1500, seed=0):
    """The skewed `dose` acts with `age` and with `plan`, and `years` has a jump."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.normal(50, 10, rows),
            "dose": random.lognormal(0, 0.6, rows),
            "plan": random.choice(["a", "b", "c"], rows, p=[0.2, 0.5, 0.3]),
            "years": 2000 + random.random(rows),
        }
    )
    truth = (frame.age - 50) / 8 * np.log(2 * frame.dose) + 2 * frame.dose * (frame.plan == "b")
    truth += 3 * (frame.years > 2000.5) - 2.5
    frame["y"] = truth + random.logistic(size=rows) > 0
    return frame.assign(age=frame.age.mask(random.random(rows) < 0.1))


MODELS = {
    "lines": lambda: (as_csv(customers()), {"target": "left", "form": "linear", "log": "spend"}),
    "curves": lambda: (as_csv(entangled()), {"target": "y", "form": "curves"}),
    "steps": lambda: (as_csv(entangled()), {"target": "y", "form": "steps"}),
    "pairs": lambda: (as_csv(entangled()), {"target": "y", "form": "pairs"}),
    "products": lambda: (
        as_csv(entangled()),
        {"target": "y", "form": "linear", "log": "dose", "interactions": "age:dose,plan:dose"},
    ),
    "titanic": lambda: (real("titanic_train.csv"), {"target": "Survived", "form": "pairs"}),
}


def sentences(server, name):
    page = server.get(f"/ui/models/{name}").text
    findings = re.search(r'id="findings".*?</section>', page, re.S)[0]
    items = re.findall(r"<li>\s*<b>(.*?)</b>(.*?)</li>", findings, re.S)
    return {html.unescape(effect): words_of(sentence) for effect, sentence in items}


def cell(text):
    """A value as a sentence names it. Of an interval, a number just inside."""
    if ends := re.fullmatch(r"“[\[(](.*), (.*)\)”", text):
        return float(ends[2]) - 1e-3 if ends[1] == "-inf" else float(ends[1])
    return text[1:-1] if text[0] == "“" else float(text.replace(",", "").replace("−", "-"))


def changes_in(sentence, inputs, row):
    """The changes of the row that a sentence is about, each with the sign of its log-odds."""
    name, other = inputs[0], inputs[-1]
    if said := re.search(f"Where .* is {VALUE} and .* is {VALUE}, the combination", sentence):
        first, second = {name: cell(said[1])}, {other: cell(said[2])}
        return [(1, first | second), (-1, first), (-1, second), (1, {})]
    if said := re.search(f"Each {VALUE} more", sentence):
        return [(1, {name: row[name] + cell(said[1])}), (-1, {})]
    if said := re.search(f"Going from {VALUE} to {VALUE}", sentence):
        return [(1, {name: cell(said[2])}), (-1, {name: cell(said[1])})]
    said = re.search(f"(?:A missing value|{VALUE}) in place of {VALUE}", sentence)
    assert cell(said[2]) == row[name] or said[1] == "1" or said[2].endswith(")”")
    return [(1, {name: said[1] and cell(said[1])}), (-1, {name: cell(said[2])})]


def check_the_sentences(server, version):
    name, effects = version["model"], {e["name"]: e["inputs"] for e in version["effects"]}
    row, said = opening_row(server, name), sentences(server, name)
    assert said.keys() == effects.keys()
    for effect, sentence in said.items():
        signs, changes = zip(*changes_in(sentence, effects[effect], row), strict=True)
        rows = [row | change for change in changes]
        answers = ok(server.post(f"/models/{name}/predict", json={"rows": rows}))["predictions"]
        rise = logit([answer["probability"] for answer in answers]) @ signs
        assert odds_change(rise) in sentence, effect
        is_paired = any(set(effects[effect]) < set(inputs) for inputs in effects.values())
        assert ("That depends on" in sentence) == is_paired
    return said


@pytest.mark.parametrize("kind", MODELS)
def test_the_api_gives_each_sentences_figure(server, kind):
    table, options = MODELS[kind]()
    said = check_the_sentences(server, server.train(table, **options))
    assert any(":" in effect for effect in said) == (kind not in ("lines", "curves", "steps"))


@pytest.mark.parametrize(("fill", "rise"), [("a", 0), ("b", 0.5)])
def test_an_imports_missing_value_does_what_its_fill_does(server, fill, rise):
    features = [
        {"name": "months", "mean": 40, "fill": 30},
        DESCRIBED["features"][1] | {"fill": fill},
    ]
    described = DESCRIBED | {"features": features, "coefficients": {"months": 0.01, "plan=b": 0.5}}
    version = ok(server.post(f"/models/{new_name()}/import", json=described), 201)
    assert odds_change(rise) in check_the_sentences(server, version)["plan=(missing)"]


@pytest.fixture(scope="module")
def multiplied():
    return train(entangled().dropna(), target="y", form="linear", interactions="age:dose")


def test_a_bar_is_how_far_the_training_values_move_the_typical_row(multiplied):
    frame, row = entangled().dropna(), TypicalRow(multiplied)
    for profile in (profile for profile in row.profiles() if profile.shape != "pair"):
        others = {name: cell for name, cell in row.cells.items() if name != profile.name}
        scores = log_odds(multiplied, frame.assign(**others))
        assert profile.effect.importance == profile.importance
        assert profile.importance == pytest.approx(np.abs(scores - scores.mean()).mean(), rel=0.01)


def test_the_error_of_a_change_is_that_of_its_terms(multiplied):
    """With the dose counted from its typical value, that slope in age is a coefficient."""
    frame, row = entangled().dropna(), TypicalRow(multiplied)
    centred = frame.assign(dose=frame.dose - row.cells["dose"])
    again = train(centred, target="y", form="linear", interactions="age:dose")
    (age,) = (term for term in again.coefficients if term.term == "age")
    change = {"age": [row.cells["age"] + 1]}
    found = [*row.rises(change), *row.errors(change)]
    assert found == pytest.approx([age.estimate, age.std_error], rel=1e-4)


@pytest.mark.parametrize("z", [1.8, 2.1])
def test_chance_is_judged_at_the_typical_row(multiplied, z):
    """The coefficient of age is moved until its slope there is so many errors from 0."""
    row = TypicalRow(multiplied)
    change = {"age": [row.cells["age"] + 1]}
    shift = z * row.errors(change)[0] - row.rises(change)[0]
    effects = [
        effect.model_copy(update={"values": [effect.values[0] + shift * (effect.name == "age")]})
        if effect.kind == "line"
        else effect
        for effect in multiplied.effects
    ]
    profiles = TypicalRow(multiplied.model_copy(update={"effects": effects})).profiles()
    (age,) = (profile for profile in profiles if profile.name == "age")
    assert age.could_be_chance(60.0) == (z < norm.isf(0.025))


def test_a_version_with_no_covariance_has_about_the_same_errors():
    version = train(entangled(), target="y", form="pairs")
    effects = [effect.model_copy(update={"covariance": None}) for effect in version.effects]
    bare = version.model_copy(update={"effects": effects, "covariance": None})
    for exact, rough in zip(*(TypicalRow(x).profiles() for x in (version, bare)), strict=True):
        widths = [math.fsum(p["high"] - p["low"] for p in one.points) for one in (exact, rough)]
        assert 0.7 < widths[1] / widths[0] < 1.8, exact.name


def test_the_scorecard_is_that_of_the_export(server):
    name = server.train(as_csv(entangled()), target="y", form="steps", points=500, pdo=40)["model"]
    text = words_of(server.get(f"/ui/models/{name}").text).replace("−", "-")
    exported = server.get(f"/ui/models/{name}/versions/1/export?format=scorecard").text
    base, *bins = csv.DictReader(io.StringIO(exported))
    assert f"the base of {base['points']} ," in text
    assert "At 500 the odds are 50 to 1 against “True”, and each 40 more" in text
    assert len(bins) > 10
    for line in bins:
        rate, points = percent(float(line["positive_rate"])), int(line["points"])
        assert f"{line['bin']} {int(line['rows']):,} {rate} {signed(points, 0)}" in text
