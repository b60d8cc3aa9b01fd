"""Thresholds by rule and revisions, against a search through every held-out score."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import logitd
from logitd.errors import Invalid
from logitd.model.cutoffs import Cutoffs, revise
from logitd.model.upgrade import upgrade_version
from logitd.model.version import Version
from logitd.options import ReviseOptions, TrainOptions, parse
from logitd.registry.changes import breaking
from logitd.registry.store import unseal
from logitd.training.metrics import Tally
from tests.in_process import evaluate, notes_of, retrain, train
from tests.tables import measurements, with_outcome

RULES = ["cost:50", "precision:0.2", "recall:0.8", "rate:0.004"]


def revised(version, **options):
    return revise(version, parse(ReviseOptions, options))


def stored(path):
    sealed = json.loads((Path(__file__).parents[1] / f"registry/{path}/version.json").read_text())
    return Version.model_validate(unseal(sealed, upgrade_version))


def rare(rows, seed, intercept=-6.5):
    frame = measurements(rows, 2, seed).drop(columns="y")
    standard = (frame.x0 - frame.x0.mean()) / frame.x0.std()
    return with_outcome(frame, intercept + 1.8 * standard, seed + 1)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("rule", RULES)
def test_a_rule_is_exact_for_a_rare_outcome_even_on_what_is_stored(rule, is_weighted):
    random = np.random.default_rng(0)
    log_odds = np.sort(random.normal(-7.5, 2, 60_000))[::-1]
    chances = expit(log_odds)
    positive = random.random(60_000) < chances
    weights = random.uniform(0.5, 2, 60_000) if is_weighted else np.ones(60_000)
    tally = Tally.of(log_odds, positive, weights, 0.5).coarsened(30_000)
    packed = Cutoffs.of_scores(tally.ranking.table).packed()
    cutoffs = Cutoffs.stored_in(Version.model_construct(cutoffs=packed))
    threshold = cutoffs.settle(rule, positive.sum())

    tp, labelled = np.cumsum(weights * positive), np.cumsum(weights)
    last, index = (chances >= threshold).sum() - 1, cutoffs.index_at(threshold)
    assert [cutoffs.tp[index], cutoffs.fp[index]] == pytest.approx(
        [tp[last], labelled[last] - tp[last]]
    )
    if rule == "cost:50":
        assert last == np.argmin(labelled - tp + 50 * (tp[-1] - tp))
    elif rule == "recall:0.8":
        assert last == np.argmax(tp / tp[-1] >= 0.8)
    elif rule == "rate:0.004":
        assert labelled[last] == pytest.approx(0.004 * labelled[-1], abs=2)
    else:
        assert tp[last] / labelled[last] >= 0.2
        assert tp[last] == tp[tp / labelled >= 0.2].max()
    assert len(packed) < 150_000


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"true_base_rate": 0.002}], ids=str)
def test_a_rules_metrics_are_those_of_its_number_by_training_and_by_revising(options):
    frame = rare(6000, 0, -4).assign(w=np.arange(6000) % 3 + 0.5)
    options = {"target": "y", "form": "linear", "features": "x0,x1", "baselines": True, **options}
    by_rule = train(frame, threshold="recall:0.8", **options)
    by_number = train(frame, threshold=by_rule.threshold, **options)
    assert 0.8 <= by_rule.metrics.recall < 0.81
    assert by_rule.baselines == by_number.baselines
    again = revised(revised(by_number, threshold=0.9), threshold="recall:0.8")
    assert (again.threshold, again.effects) == (by_rule.threshold, by_rule.effects)
    for version in (by_rule, again):
        assert dict(version.metrics.confusion) == pytest.approx(dict(by_number.metrics.confusion))
        assert version.metrics.precision == pytest.approx(by_number.metrics.precision)
    assert [one.name for one in again.baselines if one.accuracy] == ["perceptron"]


def test_a_rule_holds_on_fresh_rows_at_the_true_base_rate():
    population, fresh = rare(60_000, 0, -5), rare(30_000, 2, -5)
    balanced = population[(population.y == 1) | (np.arange(60_000) % 12 == 0)]
    options = {"target": "y", "form": "linear", "true_base_rate": population.y.mean()}
    version = train(balanced, threshold="rate:0.05", **options)
    assert evaluate(version, fresh).metrics.label_rate == pytest.approx(0.05, abs=0.01)


def test_any_number_is_exact_on_a_small_table_and_a_note_tells_where_it_is_not():
    small, large = measurements(400, 2), measurements(9000, 2)
    version = revised(train(small, target="y"), threshold=0.31415)
    assert version.metrics == train(small, target="y", threshold=0.31415).metrics
    assert not notes_of(version, "coarse_threshold")
    version = train(large, target="y", form="linear", threshold=0.314)
    assert revised(revised(version, threshold=0.7), threshold=0.314).metrics == version.metrics
    between = (revised(version, threshold=0.3141 + step / 10_000) for step in range(8))
    coarse = next(one for one in between if notes_of(one, "coarse_threshold"))
    assert not notes_of(revised(coarse, threshold=0.3), "coarse_threshold")


def test_a_precision_out_of_reach_is_refused_with_one_that_is_not():
    version = train(rare(3000, 0, -4.5), target="y", form="linear")
    with pytest.raises(Invalid, match=r"The most is precision:0\.\d+, which finds") as refusal:
        revised(version, threshold="precision:0.999")
    rule = refusal.value.detail.split("The most is ")[1].split(",")[0]
    metrics = revised(version, threshold=rule).metrics
    assert metrics.precision >= float(rule.split(":")[1])
    assert metrics.confusion.tp >= 10


@pytest.mark.parametrize(
    "bad", ["cost:0", "cost:inf", "recall:80", "f1:0.5", "rate:", 2, "nan", [1]]
)
def test_a_threshold_that_is_no_share_and_no_rule_is_refused(bad):
    with pytest.raises(Invalid, match="or a rule such as"):
        parse(TrainOptions, {"threshold": bad})


def test_like_repeats_the_rule_and_that_breaks_no_caller():
    first = revised(train(measurements(500, 2), target="y"), threshold="Rate: 0.10")
    later = measurements(700, 2, seed=1)
    second = retrain(first, later, like="1")
    assert (second.options["threshold"], second.metrics.label_rate) == ("rate:0.1", 0.1)
    assert second.threshold != first.threshold
    assert "threshold_changed" not in [note.code for note in breaking(first, second)]
    assert retrain(first, later, target="y").threshold == first.threshold
    assert retrain(revised(first, threshold=0.3), later, like="1").threshold == 0.3


@pytest.mark.parametrize("number", [1, 2])
def test_a_version_of_an_earlier_release_is_revised_as_far_as_its_cuts_allow(number):
    old = stored(f"format-{number}/customers/1")
    tp, fp = np.array(old.metrics.cuts.tp), np.array(old.metrics.cuts.fp)
    exact = revised(old, threshold=0.3)
    assert (exact.metrics.confusion.tp, exact.metrics.confusion.fp) == (tp[30], fp[30])
    assert exact.notes == old.notes
    cheapest = revised(old, threshold="cost:3")
    assert (fp - 3 * tp)[round(cheapest.threshold * 100)] == (fp - 3 * tp).min()
    assert "steps of 0.01" in cheapest.notes[0].message
    unknown = revised(old, threshold=0.305)
    assert (unknown.metrics.recall, unknown.metrics.auc) == (None, old.metrics.auc)
    assert "unknown" in unknown.notes[0].message
    assert revised(old, description="the same").metrics == old.metrics


def test_an_imported_model_takes_a_number_and_no_rule():
    old = stored("format-1/imported/1")
    assert revised(old, threshold=0.2).threshold == 0.2
    with pytest.raises(Invalid, match="held-out rows"):
        revised(old, threshold="cost:5")
    with pytest.raises(Invalid, match="Say what to revise"):
        revised(old)


def test_a_revision_gives_a_scale_of_points_and_keeps_what_it_does_not_name():
    old = stored("format-1/customers/2")
    with pytest.raises(Invalid, match="need points"):
        revised(old, pdo=40)
    version = revised(revised(old, points=500, odds=10), pdo=40)
    assert (version.points, version.odds, version.pdo, version.threshold) == (500, 10, 40, 0.4)
    assert (version.metrics, version.baselines) == (old.metrics, old.baselines)


def test_the_library_revises_a_copy():
    model = logitd.fit(measurements(300, 2), target="y")
    answer = model.revise(threshold="recall:1", on_unknown="average").predict({"x0": None, "x1": 5})
    assert (answer["label"], model.document["threshold"]) == (1, 0.5)
    assert "cutoffs" not in model.document
