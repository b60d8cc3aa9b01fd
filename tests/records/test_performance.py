"""The verdict on live performance, over many simulated trainings and over time."""

from contextlib import closing

import numpy as np
import polars as pl

from logitd.jobs.performance import measure
from logitd.monitoring.records import ids, recorder
from logitd.monitoring.records.archive import open_archive
from logitd.monitoring.records.folder import Folder, microseconds
from logitd.options import PerformanceOptions, PredictOptions, RecordingOptions
from logitd.scoring.predictions import Ids, Predictions
from logitd.settings import Settings
from tests.in_process import batch_of, train
from tests.tables import customers

DAY = 86_400 * 10**6


def report(home, monkeypatch, version, days):
    """Of predictions made on consecutive days, up to today. A day's frame has its outcomes."""
    folder = Folder(settings := Settings(state_dir=home), "m")
    folder.start(RecordingOptions())
    today = microseconds()
    with closing(recorder.Recorder(settings)) as writer:
        for day, frame in enumerate(days, 1 - len(days)):
            monkeypatch.setattr(recorder, "microseconds", lambda day=day: today + day * DAY)
            batch = batch_of(version, frame)
            own = Ids(f"{day}/")
            writer.record_batch(Predictions.of(batch, PredictOptions(), own))
            outcomes = pl.DataFrame({"id": own.listed(len(frame)), "outcome": list(frame.left)})
            with open_archive(folder) as archive:
                ids.post_outcomes(archive, outcomes)
    with open_archive(folder) as archive:
        return measure(archive, version, PerformanceOptions())


def shuffled(frame):
    return frame.assign(left=np.random.default_rng(0).permutation(frame.left))


def test_an_unchanged_world_is_seldom_degraded_and_a_useless_model_nearly_always(
    tmp_path, monkeypatch
):
    unchanged, useless = [], []
    for seed, (training_rows, rows) in enumerate([(200, 5000), (1000, 500), (5000, 150)] * 15):
        version = train(customers(training_rows, seed), target="left", form="linear")
        frame = customers(rows, seed=100 + seed)
        unchanged.append(report(tmp_path / f"a{seed}", monkeypatch, version, [frame]).status)
        useless.append(
            report(tmp_path / f"b{seed}", monkeypatch, version, [shuffled(frame)]).status
        )
    print(f"degraded: {unchanged.count('degraded')} and {useless.count('degraded')} of 45")
    assert unchanged.count("ok") >= 44
    assert useless.count("degraded") >= 42


def test_a_long_good_history_hides_no_recent_fall(tmp_path, monkeypatch):
    version = train(customers(2000), target="left")
    days = [customers(2000, seed) for seed in range(1, 9)]
    fallen = report(tmp_path / "a", monkeypatch, version, [*days, shuffled(customers(400))])
    assert [period.status for period in fallen.periods] == ["ok"] * 8 + ["degraded"]
    assert (fallen.status, fallen.period) == ("degraded", "day")
    assert fallen.periods[-1].start in fallen.reason

    # Today, only the outcomes that come quickly are in.
    early = customers(2000).assign(
        left=lambda f: f.left.where((f.left == "yes") & (f.index < 600), "")
    )
    waiting = report(tmp_path / "b", monkeypatch, version, [*days, early])
    assert (waiting.status, waiting.periods[-1].status) == ("ok", "degraded")
