"""Words and very many levels: the fit that forms no Hessian."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder

from logitd.errors import Invalid
from logitd.model.inputs.text import split_words
from tests.in_process import effect_of, notes_of, probabilities, score_file, train
from tests.tables import messages, real, with_outcome


def clicks(rows, levels, seed=0):
    values = np.random.default_rng(0).normal(size=levels)
    sites = np.random.default_rng(seed + 1).integers(levels, size=rows)
    return with_outcome(pd.DataFrame({"site": [f"s{n}" for n in sites]}), values[sites], seed)


def test_thousands_of_levels_get_scikit_learns_ridge():
    frame = clicks(40_000, 2000)
    version = train(frame, target="y", penalty="l2", strength=1e-4, min_level_rows=0)
    coded = OneHotEncoder().fit_transform(frame[["site"]])
    oracle = LogisticRegression(C=1 / 4, tol=1e-10, max_iter=999).fit(coded, frame.y)
    assert probabilities(version, frame) == pytest.approx(
        oracle.predict_proba(coded)[:, 1], abs=1e-3
    )
    assert (version.fit.solver, version.fit.ci_method, version.covariance) == ("lbfgs", None, None)
    assert notes_of(version, "no_standard_errors") == [None]


@pytest.mark.parametrize("penalty", ["auto", "l1"])
def test_the_strength_is_chosen_out_of_sample_and_the_report_holds(penalty):
    version, fresh = (
        train(clicks(40_000, 2000), target="y", penalty=penalty),
        clicks(40_000, 2000, 1),
    )
    met = log_loss(fresh.y, probabilities(version, fresh))
    assert met < 0.635
    assert -0.005 < version.metrics.log_loss - met < 0.012


def test_only_the_strongest_of_very_many_terms_are_listed():
    version = train(clicks(40_000, 12_000), target="y", min_level_rows=0)
    assert len(version.features[0].levels) > 11_000
    assert (len(version.coefficients), len(version.effects[0].points)) <= (201, 100)


def test_free_text_alone_is_used_by_its_words():
    frame, fresh = messages(1500), messages(1500, seed=1)
    version = train(frame[["message", "y"]].reset_index(names="id"), target="y")
    words = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(frame.message)
    peers = (
        LogisticRegression(C=c).fit(words.transform(frame.message), frame.y) for c in (1, 10, 100)
    )
    best = min(
        log_loss(fresh.y, peer.predict_proba(words.transform(fresh.message))) for peer in peers
    )
    assert log_loss(fresh.y, probabilities(version, fresh)) < 1.02 * best
    assert notes_of(version, "text_used") == ["message"]
    assert effect_of(version, "message").points[0]["at"][0] in ("prize", "winner", "free")


def test_text_stays_out_beside_other_inputs_until_it_is_named():
    frame = messages(600)
    assert "text=" in next(
        n.message for n in train(frame, target="y").notes if n.column == "message"
    )
    version = train(frame, target="y", text="message")
    assert [feature.type for feature in version.features] == ["text", "number"]
    rows = pd.DataFrame(
        {"message": ["You WINNER, a prize!", "", "zzz qqq", "x" * 100_001], "links": 1}
    )
    known, empty, unseen, long = score_file(version, rows, explain=True)
    assert {word["word"] for word in known["explanation"]["contributions"][0]["words"][:2]} == {
        "winner",
        "prize",
    }
    assert empty["probability"] == unseen["probability"] < known["probability"]
    assert "100,000" in long["error"]["detail"]
    with pytest.raises(Invalid, match="100,000"):
        train(pd.concat([frame, rows.assign(y=1)]), target="y", text="message")


def test_the_vocabulary_holds_nobodys_details():
    frame = messages(300)
    frame["message"] += " write to jo.bloggs@example.org or call 020 7946 0958, order 12345678"
    frame.loc[:9, "message"] = "Dear Wolfeschlegel, a prize"
    stored = train(frame, target="y", text="message").model_dump_json()
    assert [
        x for x in ("bloggs", "example", '"7946', '"12345678', "wolfeschlegel") if x in stored
    ] == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It's FREE!", ["it", "s", "free", "!"]),
        ("Straße ＣＡＦÉ", ["strasse", "café"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("免费wifi", ["wifi", "免", "费", "免费"]),
        ("£5 😀", ["£", "5", "😀"]),
    ],
)
def test_a_word_in_any_script(text, words):
    assert split_words(text) == words


def test_real_reviews_score_as_well_as_tf_idf():
    assert train(real("reviews.csv.gz"), target="sentiment").metrics.log_loss < 0.309
