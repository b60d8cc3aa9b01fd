"""Stored versions on a labelled table: weights, groups of rows, and two compared."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import metrics as oracle

from logitd.errors import Invalid
from tests.in_process import compare, evaluate, probabilities, train
from tests.tables import customers, measurements, with_outcome


def test_evaluating_uses_the_versions_weights_and_knows_the_training_file():
    frame = measurements(500, 2)
    frame["w"] = np.where((frame.x0 > 5) == frame.y, 5.5, 0.5)
    version = train(frame, target="y", weights="w")
    evaluation = evaluate(version, frame)
    expected = oracle.roc_auc_score(frame.y, probabilities(version, frame), sample_weight=frame.w)
    assert evaluation.metrics.auc == pytest.approx(expected)
    assert [note.code for note in evaluation.notes] == ["training_data"]
    assert [note.code for note in evaluate(version, frame.drop(columns="w")).notes] == [
        "no_weights"
    ]


def test_evaluating_reads_trials_as_training_did():
    frame = pd.DataFrame({"dose": [1, 2, 3], "n": [10, 10, 20], "k": [1, 5, 18]})
    metrics = evaluate(train(frame, target="k", trials="n"), frame).metrics
    assert (metrics.rows, metrics.base_rate) == (40, 0.6)


def test_each_value_of_by_gets_the_metrics_of_its_rows():
    version, frame = train(customers(), target="left"), customers(900, seed=1)
    groups = evaluate(version, frame, by="Plan").groups
    assert [group.value for group in groups] == ["basic", "Für Profis", "plus", None]
    own = frame[frame.plan == "plus"]
    labels, chances = own.left == "yes", probabilities(version, own)
    assert groups[2].auc == pytest.approx(oracle.roc_auc_score(labels, chances))
    assert groups[2].average_precision == pytest.approx(
        oracle.average_precision_score(labels, chances)
    )
    assert groups[2].label_rate == pytest.approx((chances >= 0.5).mean())
    false_rates, true_rates, _ = oracle.roc_curve(labels, chances)
    assert groups[2].ks == pytest.approx((true_rates - false_rates).max())
    assert sum(point.rows for point in groups[2].calibration) == len(own)


def test_each_column_of_by_gives_label_rates_with_wilsons_interval_and_their_ratios():
    version, frame = train(customers(), target="left"), customers(900, seed=1)
    frame["store"], frame["owed"] = np.arange(900) % 30, np.maximum(np.arange(900) - 500.5, 0)
    groups = evaluate(version, frame, by="paper,spend,store,owed", categorical="store").groups
    by_column = {name: [g for g in groups if g.column == name] for name in frame}
    assert len(by_column["store"]) == 30
    assert [g.value for g in by_column["owed"]][::3] == ["under 0.5", "220 or more"]

    bands = [g for g in by_column["spend"] if g.value]
    edges = [-np.inf, *(float(g.value.split()[0]) for g in bands[1:]), np.inf]
    labels = pd.Series(probabilities(version, frame) >= 0.5)
    expected = labels.groupby(pd.cut(frame.spend, edges, right=False), observed=True)
    assert [g.rows for g in bands] == expected.size().tolist()
    assert expected.size().to_numpy() == pytest.approx([frame.spend.count() / 5] * 5, rel=0.15)
    lows, highs = sm.stats.proportion_confint(expected.sum(), expected.size(), method="wilson")
    assert [g.label_rate_low for g in bands] == pytest.approx(lows.tolist())
    assert [g.label_rate_high for g in bands] == pytest.approx(highs.tolist())
    rates = labels.groupby(frame.paper).mean()
    assert [g.label_rate_ratio for g in by_column["paper"]] == pytest.approx(
        list(rates / rates.max())
    )


@pytest.mark.parametrize(("common", "last"), [(9999, "9999 or more"), (789.5, "789.5 or more")])
def test_a_common_value_is_not_rounded_into_the_band_below(common, last):
    version, frame = train(customers(), target="left"), customers(1000, seed=1)
    frame["owed"] = np.where(frame.index < 700, frame.index + 0.25, common)
    groups = evaluate(version, frame, by="owed").groups
    assert (groups[-1].value, groups[-1].rows) == (last, 300)


def test_bands_are_the_tenths_by_score():
    version, frame = train(twins(500, 0), target="y"), twins(1000, 1)
    frame["p"] = probabilities(version, frame)
    tenths = list(frame.groupby(pd.qcut(-frame.p, 10, labels=False)))
    for band, (_, rows) in zip(evaluate(version, frame).bands, tenths, strict=True):
        assert dict(band) == pytest.approx(
            {
                "low": rows.p.min(),
                "high": rows.p.max(),
                "scores": None,
                "rows": 100,
                "predicted": rows.p.mean(),
                "rate": rows.y.mean(),
                "lift": rows.y.mean() / frame.y.mean(),
                "share_of_positives": rows.y.sum() / frame.y.sum(),
            }
        )


def test_stability_follows_the_weights():
    frame = twins(2000, 0)
    frame["w"] = np.exp(frame.u)
    version = train(frame, target="y", weights="w")
    same, unweighted = (evaluate(version, x).stability for x in (frame, frame.drop(columns="w")))
    assert max(one.psi for one in [same.score, *same.features]) < 0.002
    assert [one.status for one in unweighted.features] == ["drifted", "ok"]


def test_rows_that_cannot_be_scored_are_counted_by_cause_and_the_others_measured():
    version, good = train(customers(), target="left"), customers(300, seed=1)
    bad = customers(4, seed=2).assign(
        plan=["gold", "gold", "plus", "gold"], months=[1, "x", "x", 1]
    )
    frame = pd.concat([good, bad.assign(left=["no", "no", "no", None])])
    evaluation = evaluate(version, frame)
    assert (evaluation.rows, evaluation.refused_rows, evaluation.dropped_rows) == (300, 3, 1)
    assert evaluation.metrics == evaluate(version, good).metrics
    causes = {note.column: note.message for note in evaluation.notes}
    assert all(text in causes["plan"] for text in ("2 rows", "row 301", "'gold'"))
    assert all(text in causes["months"] for text in ("2 rows", "row 302", "'x'"))
    with pytest.raises(Invalid, match="'gold'"):
        evaluate(version, bad)
    with pytest.raises(Invalid, match="row 301"):
        compare(version, version, frame)


def twins(rows, seed):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 2)), columns=["u", "v"])
    return with_outcome(frame, frame.u + frame.v, seed)


def test_equally_good_versions_are_unclear_nineteen_times_in_twenty():
    frame = twins(2000, 0)
    a = train(frame[["u", "y"]], target="y")
    b = train(frame[["u", "y"]].rename(columns={"u": "v"}), target="y")
    comparisons = [compare(a, b, twins(300, seed)) for seed in range(1, 301)]
    assert np.mean([one.verdict == "unclear" for one in comparisons]) == pytest.approx(
        0.95, abs=0.03
    )
    assert np.mean([one.auc.low < 0 < one.auc.high for one in comparisons]) == pytest.approx(
        0.95, abs=0.03
    )


def test_the_better_version_wins_and_no_labels_give_only_the_changes():
    frame, fresh = twins(2000, 0), twins(1500, 1)
    a, b = train(frame, target="y", features="u"), train(frame, target="y", positive=0)
    comparison = compare(a, b, fresh)
    chances = probabilities(a, fresh), 1 - probabilities(b, fresh)
    assert (comparison.verdict, compare(b, a, fresh).verdict) == ("b", "a")
    for ours, theirs in (
        (comparison.log_loss, oracle.log_loss),
        (comparison.auc, oracle.roc_auc_score),
    ):
        assert [ours.a, ours.b] == pytest.approx([theirs(fresh.y, own) for own in chances])
    unlabelled = compare(a, b, fresh.drop(columns="y"))
    assert (unlabelled.verdict, unlabelled.log_loss) == (None, None)
    assert unlabelled.labels_changed == pytest.approx(
        np.mean((chances[0] >= 0.5) != (chances[1] >= 0.5))
    )
    assert compare(a, a, fresh).verdict == "unclear"


def test_a_comparisons_interval_is_clustered_on_the_versions_group():
    frame, fresh = (twins(900, seed).assign(shop=np.arange(900) % 60) for seed in (0, 1))
    a, b = (train(frame, target="y", features=name, group="shop") for name in "uv")
    before, after = (
        -np.log(np.where(fresh.y, chances, 1 - chances))
        for chances in (probabilities(a, fresh), probabilities(b, fresh))
    )
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": fresh.shop}, "use_t": True}
    (expected,) = sm.OLS(after - before, np.ones(900)).fit(**clustered).conf_int()
    difference = compare(a, b, fresh).log_loss
    assert [difference.low, difference.high] == pytest.approx(expected)


def test_versions_of_two_targets_are_not_compared():
    frame = customers()
    with pytest.raises(Invalid, match="of one target"):
        compare(train(frame, target="left"), train(frame, target="paper"), frame)


def test_evaluating_drops_the_rows_with_gaps_if_training_did():
    frame = customers()
    version = train(frame, target="left", missing="drop")
    evaluation, whole = evaluate(version, frame), frame.dropna()
    assert (evaluation.rows, evaluation.dropped_rows) == (len(whole), len(frame) - len(whole))
    expected = oracle.log_loss(whole.left, probabilities(version, whole))
    assert evaluation.metrics.log_loss == pytest.approx(expected)


def test_evaluating_takes_weights_of_its_own_and_refuses_negative_ones():
    version, frame = train(twins(300, 0), target="y"), twins(300, 1).assign(w=np.arange(300) % 4)
    expected = oracle.log_loss(frame.y, probabilities(version, frame), sample_weight=frame.w)
    assert evaluate(version, frame, weights="W").metrics.log_loss == pytest.approx(expected)
    with pytest.raises(Invalid, match="from 0 up"):
        evaluate(version, frame.assign(w=-1), weights="w")


def test_a_comparison_has_the_same_weights_in_either_order():
    frame = twins(600, 0).assign(w=np.arange(600) % 5 + 1)
    a, b = train(frame, target="y", weights="w"), train(frame, target="y", features="u")
    expected = oracle.log_loss(frame.y, probabilities(b, frame), sample_weight=frame.w)
    assert [compare(a, b, frame).log_loss.b, compare(b, a, frame).log_loss.a] == pytest.approx(
        [expected] * 2
    )
