"""Drift counts that an earlier release wrote are still read."""

import json
import time

from logitd.monitoring.drift import Drift
from logitd.registry.store import Store
from logitd.settings import Settings
from tests.in_process import batch_of
from tests.tables import ROOT, customers

# What 0.1.0 stored for these rows, and version 1 of the model in the registry fixture.
ROWS = customers(300, seed=3)
FROM_0_1_0 = [
    [30, 34, 36, 34, 26, 35, 30, 26, 27, 22, 0, 0],
    [26, 19, 21, 28, 38, 26, 16, 38, 30, 30, 28, 0],
    [81, 91, 96, 32, 0],
    [148, 152, 0, 0],
    [24, 34, 27, 25, 32, 41, 26, 28, 37, 26],
]


def test_the_counts_of_0_1_0_are_those_that_the_same_rows_give_now(tmp_path):
    version = Store(ROOT / "tests/registry/format-1", 1).version("customers", 1)
    upgraded, fresh = (Drift(Settings(state_dir=tmp_path / name)) for name in "ab")
    (folder := tmp_path / "a/drift/customers.1.20270102053244599").mkdir(parents=True)
    (folder / f"{int(time.time() // 3600)}.json").write_text(json.dumps(FROM_0_1_0))
    fresh.observe_batch(batch_of(version, ROWS), is_file=False)
    assert upgraded.recent(version, 1).live[0] == [300]
    assert upgraded.recent(version, 1) == fresh.recent(version, 1)
