"""`make verify`: every promise, over the whole grid of worlds.

A regular expression picks runs by their titles. `--share` scales the repetitions.
"""

import argparse
import re
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from tests.guarantees.promises import SAME, WIDTH
from tests.guarantees.trials import Trials
from tests.guarantees.worlds import World
from tests.servers import Server

_SEEDS_PER_RIVAL = 20
SUBJECTS = {"dependence": "groups", "group_rows": 5, "shared": 0.9}
KINDS = [
    *(World(form, gaps=form == "straight") for form in ("straight", "curves", "pairs", "text")),
    World("steps"),
    *(World(weighting=weighting) for weighting in ("weights", "trials", "balanced")),
    World(penalty="l1"),
    World(seasons=True),
]
"""The kinds of model that each monitor is tried on."""
MONITORS = {"drift": 100, "alarms": 60}

GRID = [
    *(("figures", World(penalty=penalty), 200) for penalty in ("auto", "none", "l2", "l1")),
    ("figures", World(penalty="firth", rows=400), 120),
    ("figures", World(rows=400, gaps=True), 200),
    ("figures", World("mild"), 400),
    ("figures", World("faint", rows=200), 400),
    ("figures", World("faint", "groups", penalty="l2", group_rows=50), 200),
    ("figures", World("curves", "groups", group_rows=50), 200),
    *(("figures", World(form, gaps=form == "pairs"), 120) for form in ("curves", "pairs", "text")),
    *(
        ("figures", World(form, dependence), 200 if form == "straight" else 120)
        for dependence in ("groups", "few groups", "traits", "time", "order", "both")
        for form in ("straight", "pairs" if dependence in ("groups", "time") else "curves")
    ),
    ("figures", World(dependence="groups", penalty="l2", gaps=True), 120),
    ("figures", World(dependence="groups", penalty="firth"), 120),
    ("figures", World("text", "groups"), 80),
    *(("figures", World("steps", dependence), 120) for dependence in ("none", "time")),
    *(("figures", World("cut curves", dependence), 120) for dependence in ("none", "groups")),
    *(
        ("figures", World(form, dependence, weighting), 120)
        for weighting in ("weights", "trials", "balanced")
        for form, dependence in (("straight", "none"), ("straight", "groups"), ("curves", "none"))
    ),
    ("figures", World(rows=60_000), 40),
    ("figures", World("pairs", "groups", rows=60_000), 40),
    *(("records", World(**traits), 120) for traits in ({}, SUBJECTS)),
    ("records", World("pairs", **SUBJECTS), 80),
    *((monitor, world, count) for world in KINDS for monitor, count in MONITORS.items()),
    *(("drift", World(**traits), 100) for traits in ({"rows": 200}, {"dependence": "groups"})),
    *(("alarms", World(**traits), 60) for traits in (SUBJECTS, {"dependence": "time"})),
]
"""Each run is a method of `Trials`, a world and its repetitions."""


def run(server, method, world, repetitions):
    """The results. The rival version and the population are drawn anew from time to time."""
    seeds = range(repetitions)
    first, *others = (
        getattr(Trials(server, world, seeds[start : start + _SEEDS_PER_RIVAL]), method)()
        for start in seeds[::_SEEDS_PER_RIVAL]
    )
    for ledger in others:
        first.absorb(ledger)
    return first.results()


def _on_a_server(arguments):
    with (
        tempfile.TemporaryDirectory() as home,
        Server(Path(home), workers=1, own_runners=True, cores=1) as server,
    ):
        return run(server, *arguments)


def _summarise(by_promise):
    print("\n| Figure | Measure | Worlds | Mean | Least | Most |\n|---|---|---|---|---|---|")
    for (figure, promise), measures in sorted(by_promise.items()):
        spelling = ".0e" if promise == SAME else ".2f" if promise == WIDTH else ".3f"
        figures = [f"{x:{spelling}}" for x in (np.mean(measures), min(measures), max(measures))]
        print(f"| {figure} | {promise.words} | {len(measures)} | {' | '.join(figures)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--share", type=float, default=1)
    arguments = parser.parse_args()
    runs = [
        (method, world, round(repetitions * arguments.share))
        for method, world, repetitions in GRID
        if re.search(arguments.pattern, f"{method}: {world}")
    ]
    by_promise, broken = defaultdict(list), 0
    with ProcessPoolExecutor(2) as pool:
        for (method, world, count), results in zip(runs, pool.map(_on_a_server, runs), strict=True):
            print(f"{method}: {world}, {count} times", *results, sep="\n    ", flush=True)
            broken += sum(not result.holds for result in results)
            for result in results:
                by_promise[result.figure, result.promise].append(result.measure)
    _summarise(by_promise)
    print(f"\n{sum(map(len, by_promise.values())) - broken} held, {broken} broken")
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
