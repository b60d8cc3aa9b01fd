"""Each training option gives one model, however the rows reach the fit."""

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from logitd.training.prepare import sampling
from tests.in_process import probabilities, retrain, train
from tests.tables import bent, messages

ROWS = 3000
random = np.random.default_rng(0)
FRAME = bent(ROWS).assign(
    income=random.lognormal(10, 1, ROWS).round(),
    seen=pd.date_range("2024-01-01", periods=ROWS, freq="5h").astype(str),
    message=messages(ROWS).message,
    clinic=random.integers(0, 200, ROWS),
    n=random.integers(1, 6, ROWS),
)
FRAME["cases"] = random.binomial(FRAME.n, 0.2 + 0.5 * FRAME.y)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for number in range(3):
        FRAME[number * ROWS // 3 :][: ROWS // 3].to_csv(root / f"{number}.csv", index=False)
    return str(root)


@pytest.fixture(scope="module")
def scheduler():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as running:
        yield running.scheduler_address


@pytest.mark.parametrize(
    "option",
    [
        {"form": "pairs"},
        {"form": "curves", "increasing": "a"},
        {"form": "steps", "decreasing": "c", "points": 600},
        {"log": "income", "features": "a,income"},
        {"interactions": "c:kind"},
        {"dates": "seen", "features": "a,seen"},
        {"text": "message", "features": "a,message"},
        {"offset": "d"},
        {"group": "clinic"},
        {"time": "seen"},
        {"counts": "n"},
        {"trials": "n", "target": "cases"},
        {"true_base_rate": 0.05},
    ],
    ids=lambda option: "+".join(option),
)
def test_an_option_holds_with_like_on_disk_and_on_a_cluster(root, scheduler, monkeypatch, option):
    for limit in ("_WHOLE_ROWS", "_SAMPLE_ROWS"):  # so that the fit has to read the shards
        monkeypatch.setattr(sampling, limit, ROWS // 2)
    options = {"target": "y", "features": "a,c,kind"} | option
    expected = train(FRAME, **options)
    on_disk = {"data_root": root, "training_memory_bytes": 1}
    for version in (
        retrain(expected, FRAME, like="1"),
        train(b"", on_disk, source="*.csv", **options),
        train(b"", {"data_root": root, "dask_address": scheduler}, source="*.csv", **options),
    ):
        assert version.metrics.log_loss == pytest.approx(expected.metrics.log_loss, rel=1e-4)
        assert probabilities(version, FRAME[:200]) == pytest.approx(
            probabilities(expected, FRAME[:200]), abs=1e-4
        )


@pytest.mark.parametrize(("step", "group"), [(0, "patient_id"), (1500, None)])
def test_an_identifier_that_repeats_only_across_files_is_the_group(tmp_path, step, group):
    for month in range(3):
        frame = bent(1500, month).assign(patient_id=np.arange(1500) + month * step)
        frame.to_parquet(tmp_path / f"{month}.parquet")
    settings = {"data_root": str(tmp_path)}
    assert train(b"", settings, target="y", source="*.parquet", form="linear").fit.group == group
