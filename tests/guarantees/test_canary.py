"""The end of a canary is an alarm that is asked again and again, as outcomes come in.

`make verify` gives the rates from many more repetitions.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

from logitd.jobs.canaries import is_clearly_worse
from tests.guarantees.promises import ALARM, FALSE_ALARM
from tests.in_process import compare, train
from tests.tables import with_outcome

WORLDS = {
    "even odds": {"intercept": 0},
    "rare positives": {"intercept": -5},
    "returning subjects": {"intercept": 0, "subjects": 150},
}


def traffic(rows, seed, intercept, subjects=None):
    """`u` and `v` tell equally much. Subjects keep theirs, and a leaning that nothing shows."""
    random = np.random.default_rng(seed)
    who = random.integers(0, subjects, rows) if subjects else np.arange(rows)
    u, v, leaning = random.normal(size=(3, subjects or rows))[:, who]
    frame = pd.DataFrame({"who": who, "u": u, "v": v, "nothing": random.normal(size=rows)})
    return with_outcome(frame, intercept + u + v + leaning * bool(subjects), seed)


def pairs_of_versions(world):
    """Served version and canary: two pairs with the same true log-loss, and a clearly worse one."""
    frame = traffic(8000, 10**6, **world)
    options = {"target": "y", "form": "linear"} | ({"group": "who"} if "subjects" in world else {})
    mirrored = frame.rename(columns={"u": "v", "v": "u"})
    by_u, by_v = train(frame, features="u", **options), train(mirrored, features="v", **options)
    pairs = {
        "equal": (by_u, by_v),
        "worse": tuple(train(frame, features=x, **options) for x in ("u,v", "nothing")),
    }
    if "subjects" not in world:
        pairs["equal, and higher"] = equally_far_off(
            pairs["worse"][0], traffic(400_000, 1, **world)
        )
    return pairs


def equally_far_off(version, population):
    """One that is too low and one that is too high: until a positive comes, the first wins."""
    intercept, u, v = (term.estimate for term in version.coefficients)
    log_odds = (intercept + u * population.u + v * population.v).to_numpy()
    signs = 1 - 2 * population.y.to_numpy()

    def loss(shift):
        return np.logaddexp(0, signs * (log_odds + shift)).mean()

    shifts = -1, brentq(lambda shift, low=loss(-1): loss(shift) - low, 0, 3, xtol=1e-3)  # noqa: B008
    return tuple(version.model_copy(update={"baseline": version.baseline + x}) for x in shifts)


def rates(world, repetitions, looks):
    """For each pair, how often the canary is ended, and how often a plain 95% verdict would."""
    found = {}
    for name, pair in pairs_of_versions(world).items():
        ended = plain = 0
        for seed in range(repetitions):
            frame = traffic(looks[-1], seed, **world)
            seen = [compare(*pair, frame[:rows]) for rows in looks]
            ended += any(map(is_clearly_worse, seen))
            plain += any(comparison.verdict == "a" for comparison in seen)
        found[name] = ended / repetitions, plain / repetitions
    return found


@pytest.mark.parametrize("world", WORLDS)
def test_only_a_worse_canary_is_ended(world):
    found = rates(WORLDS[world], 4, [100, 300, 1000, 8000])
    assert {name for name, (ended, _) in found.items() if ended} == {"worse"}
    assert found["worse"][0] == 1


if __name__ == "__main__":
    for title, each in WORLDS.items():
        measured = rates(each, 200, np.geomspace(30, 8000, 20).astype(int))
        for pair, (share, of_verdicts) in measured.items():
            print(f"canary, {title}, {pair}: ended {share:.1%}, a plain verdict {of_verdicts:.1%}")
            assert share >= ALARM.low if pair == "worse" else share <= FALSE_ALARM.high
