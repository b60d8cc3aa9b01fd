import math

import numpy as np
import pandas as pd
import pytest

from logitd.model.version import Version
from logitd.scoring.scorer import Scorer
from logitd.web.pages import wording
from logitd.web.pages.effects import effects, stepped_terms
from tests.servers import ok
from tests.tables import as_csv, as_rows, customers


def scorer_of(server, frame):
    return Scorer(Version.model_validate(server.train(as_csv(frame), target="left")))


def test_an_inputs_pull_is_its_mean_share_of_the_log_odds(server):
    frame = customers()
    scorer = scorer_of(server, frame)
    body = {"rows": as_rows(frame), "explain": True}
    rows = ok(server.post(f"/models/{scorer.version.model}/predict", json=body))["predictions"]
    shares = pd.DataFrame([share for row in rows for share in row["explanation"]["contributions"]])
    expected = shares.log_odds.abs().groupby(shares.feature).mean().to_dict()
    assert {e.name: e.pull for e in effects(scorer)} == pytest.approx(expected, rel=0.15)


def test_units_change_the_step_but_neither_the_ranking_nor_the_effect(server):
    frame = customers()
    plain = effects(scorer_of(server, frame))
    scaled = effects(scorer_of(server, frame.assign(months=frame.months / 1000)))
    assert [effect.name for effect in scaled] == [effect.name for effect in plain]
    assert (plain[0].change, scaled[0].change) == ("Each 20 more", "Each 0.02 more")
    assert scaled[0].log_odds == pytest.approx(plain[0].log_odds)


def test_whole_numbers_take_whole_steps_and_an_outlier_does_not_stretch_one(server):
    frame = customers(gaps=False)
    frame["rank"] = np.random.default_rng(0).choice([1, 2, 3], len(frame), p=[0.1, 0.8, 0.1])
    frame.loc[0, "spend"] = 100_000
    steps = {term.input: term.comparison for term in stepped_terms(scorer_of(server, frame))}
    assert (steps["rank"], steps["spend"]) == ("per 1 more", "per 1,000 more")


@pytest.mark.parametrize(
    ("log_odds", "words"),
    [
        (0, "leaves the odds as they are"),
        (math.log(1.25), "raises the odds by 25%"),
        (math.log(0.6), "lowers the odds by 40%"),
        (math.log(3.14), "multiplies the odds by 3.1"),
        (math.log(1 / 1200), "divides the odds by 1,200"),
        (900, "multiplies the odds by over a million"),
    ],
)
def test_an_effect_is_said_in_plain_words(log_odds, words):
    assert wording.odds_change(log_odds) == words


def test_a_chance_is_never_shown_as_a_certainty():
    assert list(map(wording.chance, (0, 0.5, 1))) == ["under 0.1%", "50%", "over 99.9%"]
