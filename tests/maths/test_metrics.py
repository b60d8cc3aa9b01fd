"""Reported metrics, against fresh data and against other libraries."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as oracle
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB

from logitd.training.metrics import Tally, report
from tests.in_process import notes_of, probabilities, train
from tests.tables import measurements


@pytest.mark.parametrize(
    ("rows", "columns", "options"),
    [(24, 22, {"penalty": "firth"}), (40, 400, {}), (200, 40, {"weights": "w"})],
)
def test_no_fold_sees_its_own_labels(rows, columns, options):
    aucs = []
    for seed in range(6):
        frame = measurements(rows, columns, seed).assign(y=np.arange(rows) % 2)
        frame = frame.assign(w=1000.5) if "weights" in options else frame
        aucs.append(train(frame, target="y", **options).metrics.auc)
    assert np.mean(aucs) < 0.65


def test_large_weights_get_a_note_that_they_count_as_copies():
    version = train(measurements(50, 1).assign(w=1000), target="y", weights="w")
    assert notes_of(version, "weights_are_counts") == ["w"]


@pytest.mark.parametrize("penalty", ["auto", "l1"])
def test_pure_noise_averages_an_auc_of_a_half(penalty):
    aucs = []
    for seed in range(30):
        frame = measurements(100, 8, seed)
        frame["y"] = np.random.default_rng(seed + 1000).permutation(frame.y)
        aucs.append(train(frame, target="y", penalty=penalty).metrics.auc)
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.035)


def test_metrics_match_fresh_data_where_the_training_rows_would_flatter():
    fresh, reported, met, flattering = measurements(4000, 25, seed=999), [], [], []

    def scores(version, frame):
        chances = probabilities(version, frame)
        return oracle.roc_auc_score(frame.y, chances), oracle.log_loss(frame.y, chances)

    for seed in range(20):
        frame = measurements(200, 25, seed)
        version = train(frame, target="y")
        reported.append((version.metrics.auc, version.metrics.log_loss))
        met.append(scores(version, fresh))
        flattering.append(scores(version, frame))
    assert np.mean(reported, axis=0) == pytest.approx(np.mean(met, axis=0), abs=0.025)
    assert np.abs(np.mean(flattering, axis=0) - np.mean(met, axis=0)).min() > 0.06


@pytest.mark.parametrize(("rows", "intercept"), [(200, 0), (400, -2.5)])
def test_ks_and_average_precision_of_a_small_table_are_near_those_of_fresh_rows(rows, intercept):
    def table(rows, seed):
        random = np.random.default_rng(seed)
        x = random.normal(size=rows)
        return pd.DataFrame({"x": x, "y": (random.logistic(size=rows) < intercept + x).astype(int)})

    fresh = table(50_000, seed=999)
    false_rates, true_rates, _ = oracle.roc_curve(fresh.y, fresh.x)
    reports = [train(table(rows, seed), target="y", form="linear").metrics for seed in range(12)]
    ks, precision = np.mean([(x.ks, x.average_precision) for x in reports], axis=0)
    assert ks == pytest.approx((true_rates - false_rates).max(), abs=0.07)
    assert precision == pytest.approx(oracle.average_precision_score(fresh.y, fresh.x), abs=0.03)
    for metrics in reports:  # the curve is drawn through only some of its points
        assert metrics.ks == pytest.approx(max(x.tpr - x.fpr for x in metrics.roc), abs=0.03)


def test_scores_that_rank_the_wrong_way_round_have_no_ks():
    log_odds = np.linspace(-2, 2, 50)
    assert report("", [Tally.of(log_odds, log_odds < 0, np.ones(50), 0.5)]).ks == pytest.approx(0)


def test_a_report_is_scikit_learns_with_ties_and_weights():
    random = np.random.default_rng(0)
    log_odds, weights = random.normal(size=500).round(1), random.integers(1, 4, 500).astype(float)
    chances = 1 / (1 + np.exp(-log_odds))
    labels = random.random(500) < chances
    halves = [Tally.of(log_odds[at::2], labels[at::2], weights[at::2], 0.4) for at in (0, 1)]
    ours = report("", [halves[0] + halves[1]])
    for figure, function, guesses in [
        (ours.auc, oracle.roc_auc_score, chances),
        (ours.log_loss, oracle.log_loss, chances),
        (ours.brier, oracle.brier_score_loss, chances),
        (ours.accuracy, oracle.accuracy_score, chances >= 0.4),
        (ours.precision, oracle.precision_score, chances >= 0.4),
        (ours.recall, oracle.recall_score, chances >= 0.4),
    ]:
        assert figure == pytest.approx(function(labels, guesses, sample_weight=weights))
    assert (ours.cuts.tp[40], ours.cuts.fp[40]) == (ours.confusion.tp, ours.confusion.fp)
    assert sum(point.rows for point in ours.calibration) == weights.sum()
    fpr, tpr = np.array([[point.fpr, point.tpr] for point in ours.roc]).T
    assert np.trapezoid(tpr, fpr) == pytest.approx(ours.auc, abs=0.005)


def test_baselines_score_as_the_same_methods_do_elsewhere():
    frame = measurements(4000, 6)
    numbers = frame.drop(columns="y")
    version = train(frame, target="y", baselines=True)
    aucs = {baseline.name: baseline.auc for baseline in version.baselines}
    bayes = cross_val_predict(GaussianNB(), numbers, frame.y, method="predict_proba")[:, 1]
    line = cross_val_predict(LinearRegression(), numbers, frame.y)
    assert aucs == {
        "base_rate": 0.5,
        "naive_bayes": pytest.approx(oracle.roc_auc_score(frame.y, bayes), abs=0.005),
        "perceptron": pytest.approx(version.metrics.auc, abs=0.03),
        "linear_regression": pytest.approx(oracle.roc_auc_score(frame.y, line), abs=0.005),
    }
    assert version.baselines[0].accuracy == pytest.approx(version.metrics.majority_accuracy)


def test_with_few_groups_the_baselines_are_ranked_across_groups_as_the_model_is():
    random, group = np.random.default_rng(0), np.arange(1600) % 8
    frame = pd.DataFrame({"g": group, "z": group / 2 - 1.75, "x": random.normal(size=1600)})
    frame["y"] = (random.logistic(size=1600) < 1.5 * frame.z + 0.4 * frame.x).astype(int)
    version = train(frame, target="y", group="g", form="linear", baselines=True)
    true = oracle.roc_auc_score(frame.y, 1.5 * frame.z + 0.4 * frame.x)
    assert version.metrics.auc == pytest.approx(true, abs=0.02)
    assert [one.auc for one in version.baselines] == [0.5, *[pytest.approx(true, abs=0.02)] * 3]


@pytest.mark.parametrize("side", [1, -1])
def test_errors_are_right_where_the_chance_of_being_sampled_follows_the_score(side):
    random, found = np.random.default_rng(0), []
    for _ in range(400):
        log_odds = random.normal(-2, 1.5, 6000)
        positive = random.logistic(size=6000) < log_odds
        weights = np.where(side * (log_odds + 1.5) > 0, 1.0, 10.0)
        kept = random.random(6000) * weights < 1
        tally = Tally.of(log_odds[kept], positive[kept], weights[kept], 0.5).coarsened(500)
        errors = np.sqrt(tally.auc_variance()), tally.log_loss_error().size
        found.append([(tally.ranking.auc, tally.loss / weights[kept].sum()), errors])
    figures, errors = np.transpose(found, (1, 0, 2))
    assert errors.mean(axis=0) == pytest.approx(figures.std(axis=0), rel=0.1)


def test_under_a_true_base_rate_the_error_of_the_log_loss_is_its_spread_over_tables():
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    tables = (pd.DataFrame({"x": random.normal(labels), "y": labels}) for _ in range(40))
    reports = [train(x, target="y", form="linear", true_base_rate=0.03).metrics for x in tables]
    spread = np.std([metrics.log_loss for metrics in reports], ddof=1)
    assert np.mean([x.log_loss_std_error for x in reports]) == pytest.approx(spread, rel=0.3)
