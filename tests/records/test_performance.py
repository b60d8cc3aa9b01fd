"""The status of live performance, as outcomes come late, in part, or not at all."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from logitd.errors import Invalid
from logitd.monitoring.records.archive import Archive
from logitd.monitoring.records.folder import DAY, as_moment
from tests.in_process import note_on, probabilities, train
from tests.records.history import history
from tests.tables import customers


@pytest.fixture(scope="module")
def version():
    return train(customers(2000), target="left")


def shuffled(frame):
    return frame.assign(left=np.random.default_rng(0).permutation(frame.left))


def positives(outcomes):
    return outcomes[outcomes.left == "yes"]


def batches(count, rows=500):
    return [customers(rows, seed) for seed in range(1, count + 1)]


def test_a_long_good_history_hides_no_recent_fall(version):
    with history(version) as life:
        life.live([customers(9000, seed=1)], days=40)
        life.live(batches(4, rows=80))
        assert life.performance().status == "ok"
        life.live(shuffled(customers(80, seed)) for seed in range(10, 17))
        fallen = life.performance()
    assert (fallen.status, fallen.period) == ("degraded", "day")
    assert {period.status for period in fallen.periods[1:]} == {"too_few"}
    assert fallen.reason.startswith("In the ")


def test_a_file_that_is_sorted_by_outcome_is_judged_whole(version):
    with history(version) as life:
        life.live(frame.sort_values("left") for frame in batches(2))
        assert life.performance().status == "ok"


@pytest.mark.parametrize(("first", "others"), [("yes", 0), ("yes", 60), ("no", 0)])
def test_one_outcome_that_comes_first_is_waited_out(version, first, others):
    with history(version) as life:
        outcomes = life.predict(customers(2000, seed=1))
        life.post(outcomes[(outcomes.left == first) | (outcomes.index < others)])
        early = life.performance()
        assert life.compare(a=1, b=1).verdict is None
        with pytest.raises(Invalid, match="negative_after_days"):
            life.train()
        life.post(outcomes)
        assert (early.status, life.performance().status) == ("waiting", "ok")


def test_pending_outcomes_excuse_no_fall_that_they_could_not_explain(version):
    frame = customers(3000, seed=1)
    worse = frame.assign(left=frame.left.where(frame.index % 2 == 0, "yes"))
    for outcomes_of, posted in [(shuffled(frame), 500), (worse, 2800)]:
        with history(version) as life:
            life.post(life.predict(outcomes_of)[:posted])
            assert life.performance().status == "degraded"


def test_early_outcomes_bias_no_figure_and_no_training(version):
    settled = batches(3)
    with history(version) as life:
        life.live(settled, days=14)
        latest = life.predict(customers(1500, seed=9))
        life.wait(1)
        life.post(positives(latest))
        report, trained = life.performance(), life.train()
        assert (report.status, report.periods[-1].status) == ("ok", "waiting")
        whole = pd.concat(settled)
        truth = log_loss(whole.left == "yes", probabilities(version, whole))
        assert report.metrics.log_loss == pytest.approx(truth)
        assert trained.rows == life.evaluate().rows == 1500
        assert "early_outcomes_left_out" in [note.code for note in trained.notes]
        with pytest.raises(Invalid, match="not typical"):
            life.train(since=latest.as_of[0])

        # The new version has seen none of the latest rows, not even the positive ones.
        life.post(latest)
        assert life.compare(a=1, b=2).rows == 1500


@pytest.mark.parametrize("complete", [0, 3])
def test_prompt_outcomes_do_not_settle_the_early_ones_before_them(version, complete):
    with history(version) as life:
        for frame in batches(complete):
            outcomes = life.predict(frame)
            life.wait(14)
            life.post(outcomes)
        waiting = life.predict(customers(1500, seed=9))
        life.wait(1)
        life.post(positives(waiting))
        life.live([customers(800, seed=10)])
        if complete:
            trained = life.train()
            assert trained.rows == life.evaluate().rows == 500 * complete
            assert "early_outcomes_left_out" in [note.code for note in trained.notes]
        else:
            with pytest.raises(Invalid, match="not typical"):
                life.train()
        life.post(waiting)
        assert life.train().rows == 500 * complete + 2300


def test_a_sample_of_the_outcomes_is_used_whole(version):
    with history(version) as life:
        life.live(batches(1), days=14)
        life.post(life.predict(customers(1000, seed=9))[:400])
        assert life.performance().metrics.rows == life.evaluate().rows == 900


def test_no_outcome_is_a_negative_one_after_so_many_days(version):
    with history(version, negative_after_days=30) as life:
        frames = batches(2, rows=1000)
        life.post(positives(life.predict(frames[0])))
        life.wait(20)
        late = positives(life.predict(frames[1]))
        life.post(late[1:])
        assert life.performance().status == "waiting"
        life.wait(11)
        report, rate = life.performance(), (frames[0].left == "yes").mean()
        assert (report.status, report.metrics.rows, report.metrics.base_rate) == ("ok", 1000, rate)
        assert life.evaluate().metrics.base_rate == rate
        life.wait(20)
        life.post(late[:1])
        trained = life.train(dependence="none")
        assert (trained.rows, life.performance().pending) == (2000, 0)
        assert trained.metrics.base_rate == pytest.approx((pd.concat(frames).left == "yes").mean())


@pytest.mark.parametrize("recording", [{}, {"negative_after_days": 15}])
def test_a_feed_that_stops_is_stale_and_a_slow_one_is_not(version, recording):
    """Outcomes come two weeks late. Those that are due in weeks 6 and 7 come in week 8."""
    statuses, waiting = [], []
    with history(version, **recording) as life:
        for week, frame in enumerate(batches(9, rows=200)):
            waiting.append(life.predict(frame))
            if week not in (6, 7) and waiting[:-2]:
                life.post(pd.concat(waiting[:-2]))
                del waiting[:-2]
            statuses.append(life.performance(since=life.now).status)
            life.wait(7)
    assert [week for week, status in enumerate(statuses) if status == "stale"] == [7]


def test_the_silence_of_a_dead_feed_is_not_taken_for_negatives(version):
    """Positives come after a week, until week 5. The first four weeks had their 10 days by then."""
    frames, due = batches(12, rows=200), None
    with history(version, negative_after_days=10) as life:
        for week, frame in enumerate(frames):
            if 0 < week <= 5:
                life.post(due)
            due = positives(life.predict(frame))
            life.wait(7)
        report, evaluation, trained = life.performance(), life.evaluate(), life.train()
        with pytest.raises(Invalid, match="Check what posts them"):
            life.train(since=as_moment(life.time - 30 * DAY))
    rate = (pd.concat(frames[:4]).left == "yes").mean()
    assert (report.status, report.metrics.rows, evaluation.rows, trained.rows) == (
        "stale",
        *[800] * 3,
    )
    assert report.metrics.base_rate == evaluation.metrics.base_rate == pytest.approx(rate)
    assert "No outcome has come since" in note_on(trained, "early_outcomes_left_out")


def test_a_report_scans_the_records_once(version):
    with history(version) as life:
        life.live(batches(1))
        with patch.object(Archive, "scan", autospec=True, side_effect=Archive.scan) as scan:
            assert life.performance().rows == 500
    assert scan.call_count == 1


def test_a_first_delivery_in_several_requests_sets_no_pace(version):
    with history(version) as life:
        outcomes = life.predict(customers(600, seed=1))
        life.wait(7)
        for start in range(0, 600, 100):
            life.post(outcomes[start : start + 100])
            life.wait(1e-5)
        for frame in batches(4):
            life.predict(frame)
            life.wait(2)
        assert life.performance().status == "ok"


def test_a_pause_in_the_predictions_is_no_dead_feed(version):
    with history(version) as life:
        tables = []
        for day in range(12):
            tables += [life.predict(customers(100, day))] if day < 6 else []
            if day >= 6:
                life.post(tables[day - 6])
            life.wait(1)
        life.wait(20)
        statuses = []
        for day in range(10):
            life.predict(customers(100, day))
            life.wait(1)
            statuses += [life.performance().status] if day in (5, 9) else []
    assert statuses == ["ok", "stale"]


def test_a_version_with_no_metrics_is_held_to_its_first_outcomes(version):
    with history(version.model_copy(update={"metrics": None, "fit": None, "rows": None})) as life:
        life.live([customers(1000, seed=1)])
        first = life.performance()
        life.live([customers(1000, seed=2)])
        assert (first.status, life.performance().status) == ("too_few", "ok")
        since = life.now
        life.live([shuffled(customers(500, seed=3))])
        for report in (life.performance(), life.performance(since=since)):
            assert (report.status, report.held_out.auc) == ("degraded", first.metrics.auc)


def test_records_that_are_alike_in_time_are_a_series_on_every_route(version):
    """Each day has a shock, which moves all of its outcomes."""
    random = np.random.default_rng(0)
    with history(version) as life:
        for day, shock in enumerate(np.repeat(random.normal(size=10), 2)):
            frame = customers(100, seed=day)
            odds = np.exp(shock) / (1 / probabilities(version, frame) - 1)
            is_positive = random.random(len(frame)) < odds / (1 + odds)
            life.live([frame.assign(left=np.where(is_positive, "yes", "no"))])
        live, evaluated, trained = life.performance().metrics, life.evaluate().metrics, life.train()
    assert trained.fit.time == "time"
    assert [note.code for note in trained.notes if note.column in ("id", "time")] == ["time_found"]
    assert evaluated.log_loss_std_error == pytest.approx(live.log_loss_std_error, rel=1e-3)
    assert live.log_loss_std_error > 1.5 * version.metrics.log_loss_std_error


def test_a_subject_that_is_scored_every_week_is_not_memorised(version):
    """Each customer has a leaning that no input explains, and inputs that identify them."""
    random = np.random.default_rng(0)
    people = customers(150, seed=1, gaps=False).assign(id=[f"c{n}" for n in range(150)])
    weeks = [
        people.assign(left=people.left.where(random.random(150) < 0.95, "no")) for _ in "x" * 8
    ]
    with history(version) as life:
        life.live(weeks, days=7)
        trained, live, evaluated = life.train(), life.performance(), life.evaluate()
    as_file = train(pd.concat(weeks), target="left")
    assert (trained.fit.group, trained.fit.form) == (as_file.fit.group, "linear")
    assert trained.metrics.log_loss == pytest.approx(as_file.metrics.log_loss)
    assert live.metrics.auc_high - live.metrics.auc_low > 0.12  # of 150 subjects, not 1,200 rows
    assert evaluated.metrics.auc_low == pytest.approx(live.metrics.auc_low)
