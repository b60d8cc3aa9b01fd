"""A slice of `make verify`: few repetitions, of the worlds in which a figure has gone wrong."""

import numpy as np
import pytest

from tests.guarantees import promises
from tests.guarantees.__main__ import SUBJECTS, run
from tests.guarantees.worlds import World


@pytest.mark.parametrize(
    ("method", "world", "repetitions"),
    [
        ("figures", World("curves", "groups", group_rows=50), 14),
        ("figures", World("straight", "few groups", penalty="none"), 20),
        ("figures", World("straight", "order"), 14),
        ("figures", World("straight", "traits"), 10),
        ("figures", World("faint", rows=200), 20),
        ("figures", World(weighting="weights"), 10),
        ("records", World(**SUBJECTS), 4),
        ("drift", World(dependence="groups"), 10),
        ("alarms", World(seasons=True), 4),
    ],
    ids=str,
)
def test_each_figure_keeps_its_promise(server, method, world, repetitions):
    results = run(server, method, world, repetitions)
    assert len(results) >= 2
    assert [str(result) for result in results if not result.holds] == []


def test_the_ledger_sees_an_interval_that_is_too_narrow_or_too_wide():
    errors = np.random.default_rng(0).normal(size=200)
    broken = {}
    for margin in (1.2, 1.96, 4):
        ledger = promises.Ledger()
        for error in errors:
            ledger.intervals("x", 0, error, error - margin, error + margin)
            ledger.width("x", None, 0, error, error - margin, error + margin)
        broken[margin] = [result.promise for result in ledger.results() if not result.holds]
    assert broken == {1.2: [promises.COVERS], 1.96: [], 4: [promises.WIDTH]}
