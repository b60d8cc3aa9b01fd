"""The one splitter of rows into folds: stratified, by group, or by time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from logitd.arrays import Floats, weighted
from logitd.gam.blocks import Response
from logitd.gam.linear import Fold
from logitd.training.dependence import Dependence
from logitd.training.rows import RowSample, TableTotals

_TIME_CUTS = (0.85, 0.7, 0.55)
"""The share of the rows that come before each fold, the latest fold first."""


@dataclass(frozen=True)
class KeyFold:
    """The rows whose key lies in a range, which may differ by outcome."""

    low: tuple[float, float]
    high: tuple[float, float]
    splits_counts: bool = False
    """Whether a row's observations are spread evenly over the keys, starting from its own."""

    def held_out(self, response: Response) -> Floats:
        """How much of each row's weight is in this fold."""
        assert response.keys is not None
        keys, weights = response.keys, response.weights
        if self.splits_counts and weights is not None:
            whole = np.maximum(weights.round(), 1)
            start, end = (
                np.ceil((response.by_outcome(*ends) - keys) * whole)
                for ends in (self.low, self.high)
            )
            held: Floats = (end - start) * (weights / whole)
            return held
        inside = np.zeros(len(keys), np.bool_)
        for sign, low, high in zip((-1, 1), self.low, self.high, strict=True):
            inside |= (response.signs == sign) & (low <= keys) & (keys < high)
        return weighted(inside.astype(np.float64), weights)

    def kept(self, response: Response) -> Floats:
        """How much of each row's weight the fit for this fold may use."""
        whole = 1 if response.weights is None else response.weights
        return np.maximum(whole - self.held_out(response), 0)


@dataclass(frozen=True)
class TimeFold:
    """The rows of one period, which are scored by a fit on earlier rows only."""

    start: float
    end: float
    groups: KeyFold | None = None
    """If rows have groups: those that are held out. The fit sees none of their earlier rows."""

    def held_out(self, response: Response) -> Floats:
        assert response.times is not None
        within = (self.start <= response.times) & (response.times < self.end)
        weights = self.groups.held_out(response) if self.groups else response.weights
        return weighted(within.astype(np.float64), weights)

    def kept(self, response: Response) -> Floats:
        assert response.times is not None
        weights = self.groups.kept(response) if self.groups else response.weights
        return weighted((response.times < self.start).astype(np.float64), weights)


@dataclass(frozen=True)
class Split:
    folds: list[Fold]
    kind: str
    """What the folds are, in words."""
    totals: TableTotals
    share: float = 0
    """The share of the rows that one fold holds."""
    is_stratified: bool = False

    def enough(self, rows: int = 12_000, of_the_rarer: int = 1_000) -> list[Fold]:
        """As many folds as hold so many rows. The defaults give an AUC to about 0.01."""
        needed = max(rows / sum(self.totals.rows), of_the_rarer / min(self.totals.rows))
        return self.folds[: math.ceil(needed / (self.share or 1))]

    def method(self, scored: int) -> str:
        count = len(self.folds)
        if not scored:
            return f"none: {self.kind}"
        if starts := {fold.start for fold in self.folds[:scored] if isinstance(fold, TimeFold)}:
            periods = "period" if len(starts) == 1 else f"{len(starts)} periods"
            return f"held out by time: the latest {periods} {self.kind}, scored by earlier rows"
        if scored == count:
            return f"{count}-fold {self.kind} cross-validation"
        return f"held out: {scored} of {count} {self.kind} folds"


def split_rows(sample: RowSample, totals: TableTotals, dependence: Dependence) -> Split:
    """Ten folds for a small table and five for others, or by time three periods."""
    response, group, time = sample.response, ", ".join(dependence.group), dependence.time
    if time:
        return _by_time(sample, totals, time, group)
    assert response.keys is not None
    count = 10 if sum(totals.observations) < 500 else 5
    if group:
        keys = np.unique(response.keys)
        cuts = _cuts(keys, len(keys) if len(keys) <= 10 else count)  # few are left out one by one
        both = list(zip(cuts, cuts, strict=True))
        kind = f"grouped (by {group})"
    elif totals.has_counts:
        count = min(count, max(min(totals.rows), int(min(totals.weights))))
        both, kind = [(at / count, at / count) for at in range(count + 1)], "stratified"
    else:
        sides = [np.unique(response.keys[response.signs == sign]) for sign in (-1, 1)]
        count = min(count, *map(len, sides))
        both, kind = list(zip(*(_cuts(keys, count) for keys in sides), strict=True)), "stratified"
    splits_counts = totals.has_counts and not group
    folds: list[Fold] = [
        KeyFold(both[at], both[at + 1], splits_counts) for at in range(len(both) - 1)
    ]
    if not (folds := _usable(folds, response)):
        unit = "group" if group else "row"
        return Split([], f"an outcome has a single {unit}, so no {unit} can be held out", totals)
    return Split(folds, kind, totals, 1 / (len(both) - 1), is_stratified=not group)


def _cuts(keys: Floats, count: int) -> list[float]:
    """Borders that put as many of these rising keys into each fold."""
    return [0.0, *keys[len(keys) * np.arange(1, count) // count].tolist(), 1.0]


def _by_time(sample: RowSample, totals: TableTotals, time: str, group: str) -> Split:
    times = sample.response.times
    assert times is not None
    rows = sample.response.by_outcome(1 / sample.rates[0], 1 / sample.rates[1])
    sides = [times[sample.response.signs == sign] for sign in (-1, 1)]
    starts = np.quantile(times, _TIME_CUTS, weights=rows, method="inverted_cdf").tolist()
    periods = list(zip(starts, [math.inf, *starts], strict=False))
    if any(len({*map(partial(_is_within, *span), sides)}) > 1 for span in periods):
        # A period lacks an outcome, so the periods share out the rows of the one that is scarcer.
        scarcer = min(sides, key=lambda side: np.count_nonzero(side >= starts[-1]))
        starts = np.quantile(scarcer, _TIME_CUTS, method="inverted_cdf").tolist()
        periods = list(zip(starts, [math.inf, *starts], strict=False))
    thirds = _thirds_of_groups(sample.response) if group else []
    held: Sequence[KeyFold | None] = thirds if thirds else [None]

    def usable(*periods: tuple[float, float]) -> list[Fold]:
        mixed = [span for span in periods if all(_is_within(*span, side) for side in sides)]
        folds: list[Fold] = [TimeFold(*span, groups) for span in mixed for groups in held]
        return _usable(folds, sample.response)

    # Where one time fills most of the table, only the very last can be held out.
    folds = usable(*periods) or usable((times.max(), math.inf))
    if not folds:
        return Split([], f"no period of {time} has both outcomes, with both before it", totals)
    kind = f"of {time}, in unseen groups (by {group})" if thirds else f"of {time}"
    return Split(folds, kind, totals, (1 - _TIME_CUTS[0]) / max(len(thirds), 1))


def _is_within(start: float, end: float, times: Floats) -> bool:
    """Whether any of the times is."""
    return bool(((start <= times) & (times < end)).any())


def _thirds_of_groups(response: Response) -> list[KeyFold]:
    """The groups in three folds. A single group cannot be held out, and gives none."""
    assert response.keys is not None
    keys = np.unique(response.keys)
    cuts = _cuts(keys, min(3, len(keys))) if len(keys) > 1 else []
    return [KeyFold((low, low), (high, high)) for low, high in pairwise(cuts)]


def _usable(folds: list[Fold], response: Response) -> list[Fold]:
    """The folds that hold some row, and leave both outcomes to learn from."""
    positive = response.signs > 0
    return [
        fold
        for fold in folds
        if fold.held_out(response).any() and np.bincount(positive, fold.kept(response), 2).all()
    ]
