"""Intervals and p-values in the cases that simulation does not reach, and what is told first."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import t as student

from logitd.errors import Invalid
from tests.in_process import effect_of, evaluate, note_on, notes_of, score_file, train
from tests.tables import bent, customers, measurements, messages, real, with_outcome


def sites(count, rows=2000, seed=0):
    random = np.random.default_rng(seed)
    site = random.integers(count, size=rows)
    frame = pd.DataFrame({"site": site, "c": random.choice(list("abcdef"), rows)})
    frame["x"] = random.normal(size=rows)
    return with_outcome(frame, 0.5 * frame.x + random.normal(size=count)[site] / 2, seed)


def with_intervals(version, frame):
    return pd.DataFrame(score_file(version, frame, interval=True)).filter(like="probability")


@pytest.mark.parametrize("options", [{}, {"form": "linear", "interactions": "d:kind,a:c"}])
def test_the_variances_of_the_training_rows_add_up_to_the_effective_parameters(options):
    frame = bent(3000)[["kind", "d", "y", "a", "c", "b"]]
    version = train(frame, target="y", **options)
    chance, low, high = with_intervals(version, frame).to_numpy().T
    errors = np.log(high / (1 - high) * (1 - low) / low) / 2 / 1.959964
    parameters = (version.fit.aic - version.fit.deviance) / 2
    assert errors**2 @ (chance * (1 - chance)) == pytest.approx(parameters, rel=0.01)


def test_columns_that_repeat_each_other_give_one_fit_in_any_order():
    frame = bent(2000).assign(has=lambda f: np.where(f.kind == "p", "no", "yes"))
    first, second = (train(x, target="y") for x in (frame, frame[frame.columns[::-1]]))
    assert first.fit.form == "pairs"
    assert with_intervals(second, frame).to_numpy() == pytest.approx(
        with_intervals(first, frame), abs=1e-5
    )


def test_few_groups_widen_an_interval_and_cannot_test_many_terms():
    version = train(sites(4), target="y", group="site", penalty="none")
    assert (effect_of(version, "c").p_value, effect_of(version, "x").p_value < 0.05) == (None, True)
    assert "'c'" in note_on(version, "few_groups")
    x = version.coefficients[-1]
    assert (x.ci_high - x.estimate) / x.std_error == pytest.approx(student.ppf(0.975, 3), rel=0.03)


def test_a_term_that_rests_on_one_group_has_no_interval():
    frame = sites(12)
    version = train(frame.assign(pilot=frame.site == 0), target="y", group="site", penalty="none")
    *_, x, pilot = version.coefficients
    assert (pilot.ci_low, pilot.p_value, effect_of(version, "pilot").p_value) == (None,) * 3
    assert x.p_value < 0.001


def test_clustered_errors_of_trials_count_the_tables_rows():
    frame = sites(10, 40).assign(n=25, k=np.random.default_rng(0).integers(5, 20, 40))
    outcomes = np.column_stack([frame.k, frame.n - frame.k])
    model = sm.GLM(outcomes, sm.add_constant(frame.x), sm.families.Binomial())
    oracle = model.fit(tol=1e-12, cov_type="cluster", cov_kwds={"groups": frame.site})
    version = train(frame, target="k", trials="n", group="site", features="x", penalty="none")
    assert [c.std_error for c in version.coefficients] == pytest.approx(list(oracle.bse), rel=1e-5)


@pytest.mark.parametrize("empty", [("north", "basic"), ("west", "plus")])
def test_an_empty_cell_of_an_interaction_is_dropped(empty):
    random = np.random.default_rng(0)
    regions, plans = (
        random.choice(["east", "north", "west"], 900),
        random.choice(["basic", "plus"], 900),
    )
    frame = with_outcome(pd.DataFrame({"region": regions, "plan": plans}), np.zeros(900))
    frame = frame[(frame.region != empty[0]) | (frame.plan != empty[1])]
    version = train(frame, target="y", interactions="region:plan", penalty="none")
    assert (len(version.coefficients), notes_of(version, "repeated_terms")) == (5, ["region"])


def test_firth_gives_a_term_one_p_value():
    version = train(customers(150, gaps=False), target="left", penalty="firth")
    terms = {c.effect: c.p_value for c in version.coefficients}
    for name in ("months", "spend", "paper"):
        assert effect_of(version, name).p_value == pytest.approx(terms[name], rel=1e-4)


def test_a_slight_curve_that_is_not_fitted_widens_the_intervals_of_predictions():
    frames = (measurements(1500, 1, seed) for seed in range(30))
    frames = (with_outcome(f, 0.05 * (f.x0 - 5) ** 2, seed) for seed, f in enumerate(frames))
    frame, version = next((f, v) for f in frames if notes_of(v := train(f, target="y"), "may_bend"))
    straight = train(frame, target="y", form="linear")
    assert version.coefficients == straight.coefficients
    wider, narrower = (with_intervals(one, frame) for one in (version, straight))
    assert (wider.probability_low < narrower.probability_low).all()


@pytest.mark.parametrize("weight", [1e-200, 1e-13, 1e13])
def test_weights_past_their_limits_are_refused(weight):
    frame = measurements(200, 2)
    version = train(frame.assign(w=1), target="y", weights="w")
    with pytest.raises(Invalid, match="Divide the weights"):
        train(frame.assign(w=weight), target="y", weights="w")
    with pytest.raises(Invalid, match="Divide the weights"):
        evaluate(version, frame.assign(w=weight))


@pytest.mark.parametrize("weight", [1e-12, 1e12])
def test_weights_at_their_limits_give_the_same_curves(weight):
    frame = bent(800)
    plain, scaled = (train(frame.assign(w=w), target="y", weights="w") for w in (1, weight))
    assert with_intervals(scaled, frame).to_numpy() == pytest.approx(
        with_intervals(plain, frame), abs=1e-4
    )


def test_what_a_product_holds_of_one_input_counts_for_that_input():
    frame = bent(20_000).assign(a=lambda frame: frame.a + 50)
    frame = with_outcome(frame, 1.5 * (frame.kind == "r") + 0.3 * (frame.a - 50))
    options = {"target": "y", "features": "a,kind", "penalty": "none"}
    alone, multiplied = train(frame, **options), train(frame, **options, interactions="a:kind")
    for name in ("a", "kind"):
        expected = effect_of(alone, name).importance
        assert effect_of(multiplied, name).importance == pytest.approx(expected, rel=0.1)
    assert effect_of(multiplied, "a:kind").importance < 0.1


def test_words_are_drawn_by_what_they_do_to_a_text():
    frame = messages(3000)
    version, text = train(frame, target="y", text="message"), frame.message[0]
    points = [p for p in effect_of(version, "message").points if p["at"][0] not in text.split()]
    texts = pd.DataFrame({"message": [text, *(f"{text} {p['at'][0]}" for p in points)], "links": 0})
    plain, *others = (row["probability"] for row in score_file(version, texts))
    moves = np.log(np.divide(others, np.subtract(1, others)) * (1 - plain) / plain)
    assert np.corrcoef(moves, [point["log_odds"] for point in points])[0, 1] > 0.99


def test_a_leak_is_named_in_a_pooled_column_and_in_a_few_deciding_levels():
    frame, random = measurements(2000, 2), np.random.default_rng(0)
    lengths = np.minimum(random.geometric(0.03, 2000), 150).astype(str)
    says = np.where(random.random(2000) < 0.98, frame.y, 1 - frame.y)
    tags = np.array([["rang", "lost"], ["paid", "won"]])[says, random.integers(2, size=2000)]
    frame["length"] = np.char.add(lengths, np.where(frame.y, " parts", " min"))
    frame["tag"] = np.where(random.random(2000) < 0.4, "open", tags)
    frame["weak"] = np.where(
        random.random(2000) < 0.5, "open", np.where(frame.x0 > 5, "up", "down")
    )
    assert sorted(notes_of(train(frame, target="y"), "possible_leak")) == ["length", "tag"]


def test_like_notes_are_one_and_a_leak_comes_first():
    frame = measurements(1000, 12)
    frame = frame.mask(
        (np.random.default_rng(0).random(frame.shape) < 0.05) & (frame.columns != "y")
    )
    version = train(frame.assign(flat=1, level=2, paid=frame.y * 3 + 0.5), target="y")
    codes = [note.code for note in version.notes]
    assert (codes[0], len(codes)) == ("possible_leak", len(set(codes)))
    assert (len(notes_of(version, "missing_values")), notes_of(version, "constant")) == (
        12,
        ["flat", "level"],
    )
    assert f"'x3' in {frame.x3.isna().sum()} rows" in note_on(version, "missing_values").replace(
        " is missing", ""
    )


def test_a_note_counts_the_rows_that_the_table_has():
    frame = measurements(150, 12)
    frame = pd.concat([frame, frame[:12]])
    rarer = frame.y.value_counts().min()
    assert f"the rarer outcome has {rarer} rows" in note_on(train(frame, target="y"), "ridge_used")


def test_telcos_intervals_are_as_narrow_in_any_order_of_its_columns():
    frame = pd.read_csv(io.BytesIO(real("telco_churn.csv")))
    one, other = (
        with_intervals(train(x, target="Churn"), frame) for x in (frame, frame[sorted(frame)])
    )
    assert one.to_numpy() == pytest.approx(other, abs=1e-5)
    assert (one.probability_high - one.probability_low).mean() == pytest.approx(0.1, abs=0.015)
