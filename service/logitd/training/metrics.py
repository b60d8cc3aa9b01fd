"""How good some predictions are, from a summary that can be added up over blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logitd.arrays import Z_95, Floats, Mask, sigmoids
from logitd.gam.blocks import pointwise
from logitd.gam.covariance import Clusters, Error, mean_error
from logitd.model.cutoffs import Cutoffs
from logitd.model.evaluation import Band
from logitd.model.metrics import CalibrationPoint, Cuts, Metrics, RocPoint, as_count, label_metrics
from logitd.scoring.batch import is_positive

_EXACT_SCORES = 2**19
_ROC_POINTS = 40


@dataclass(frozen=True)
class Tally:
    totals: Floats
    """Weighted sums: log-loss, squared error, tp, fp, tn, fn."""
    scores: Floats
    """(3, n): log-odds, with the weight of positive and of negative rows at each."""
    squares: Floats
    """(2, n): the same for the squares of the observations' weights, from which errors follow."""
    clusters: Clusters = field(default_factory=Clusters)
    """Of rows that depend on each other. Each then keeps a column of `scores` to itself."""

    @staticmethod
    def of(
        log_odds: Floats,
        positive: Mask,
        weights: Floats,
        threshold: float,
        observations: Floats | None = None,
        clusters: Clusters | None = None,
    ) -> "Tally":
        """`observations` is the weight of one observation of each row. By default a row is one."""
        loss, residual, _ = pointwise(np.where(positive, log_odds, -log_odds))
        flagged = is_positive(sigmoids(log_odds), threshold)
        scores = np.array([log_odds, weights * positive, weights * ~positive])
        (tp, fp), (fn, tn) = scores[1:] @ flagged, scores[1:] @ ~flagged
        squares = scores[1:] * (weights if observations is None else observations)
        sums = [weights @ loss, weights @ residual**2, tp, fp, tn, fn]
        return Tally(np.array(sums), scores, squares, clusters or Clusters())

    @staticmethod
    def join(tallies: Sequence["Tally"]) -> "Tally":
        if len(tallies) == 1:
            return tallies[0]
        whole = Tally(
            np.sum([tally.totals for tally in tallies], axis=0),
            np.hstack([tally.scores for tally in tallies]),
            np.hstack([tally.squares for tally in tallies]),
            Clusters.join([tally.clusters for tally in tallies]),
        )
        return whole.coarsened(2**16) if whole.scores.shape[1] > _EXACT_SCORES else whole

    def __add__(self, other: "Tally") -> "Tally":
        return Tally.join([self, other])

    def shifted(self, log_odds: float) -> "Tally":
        """With so much added to its scores, for ranking them."""
        return replace(self, scores=self.scores + np.array([[log_odds], [0], [0]]))

    @property
    def loss(self) -> float:
        """The weighted sum of the rows' log-loss."""
        return float(self.totals[0])

    @cached_property
    def ranking(self) -> "Ranking":
        return Ranking(self.scores)

    def coarsened(self, most: int) -> "Tally":
        """With neighbouring scores joined, so that a summary stays small. Totals stay exact.

        The highest scores stay apart, since a rare outcome's threshold lies among them.
        """
        if self.scores.shape[1] <= most or self.clusters:
            return self
        log_odds, *sums = Ranking(np.vstack([self.scores, self.squares])).table
        count, half = len(log_odds), most // 2
        starts = np.r_[: min(half, count), half : count : max((count - 1) // half, 1)]
        joined = np.add.reduceat([log_odds * sum(sums[:2]), *sums], starts, axis=1)
        joined[0] /= joined[1] + joined[2]
        return Tally(self.totals, joined[:3], joined[3:])

    @property
    def observations(self) -> Floats:
        """The effective number of positive rows, and of negative ones."""
        effective: Floats = self.scores[1:].sum(axis=1) ** 2 / self.squares.sum(axis=1).clip(1e-300)
        return effective

    def error_of_mean(self, values: Floats) -> Error | None:
        """`values` are what a positive and a negative row have at each score: (2, n), or (n,)."""
        weights = self.scores[1:]
        shares = weights / weights.sum()
        apart = values - (values * shares).sum()
        if clusters := self.clusters.usable():
            return mean_error((apart * shares).sum(axis=0), weights.sum(axis=0), clusters)
        return Error(math.sqrt((apart**2 * self.squares).sum()) / float(weights.sum()))

    def auc_variance(self) -> float:
        """For independent rows."""
        shares = self.squares / self.squares.sum(axis=1, keepdims=True).clip(1e-300)
        spreads = (self.ranking.deviations() ** 2 * shares).sum(axis=1)
        return float((spreads / np.maximum(self.observations - 1, 1)).sum())

    def log_loss_error(self, is_base_rate_set: bool = False) -> Error | None:
        """Under a base rate that was set, chance moves only each outcome's own mean loss."""
        if_positive = np.logaddexp(0, -self.scores[0])
        losses, weights = np.array([if_positive, if_positive + self.scores[0]]), self.scores[1:]
        if is_base_rate_set and weights.any(axis=1).all():
            losses -= np.average(losses, axis=1, weights=weights, keepdims=True)
        return self.error_of_mean(losses)


class Ranking:
    """How well scores put positive rows above negative ones, by DeLong's placements.

    A row's placement is the share of the other outcome's rows that it is ranked rightly against.
    """

    def __init__(self, scores: Floats) -> None:
        """`scores` are as in a tally."""
        self._scores, self._order = scores, np.argsort(-scores[0])
        ordered = scores[:, self._order]
        self._is_new = np.diff(ordered[0], prepend=np.inf) != 0
        starts = np.flatnonzero(self._is_new)
        self.table = np.vstack([ordered[0, starts], np.add.reduceat(ordered[1:], starts, axis=1)])
        """The scores, highest first, with ties joined."""

    @staticmethod
    def of(log_odds: Floats, positive: Mask, weights: Floats) -> "Ranking":
        return Ranking(np.array([log_odds, weights * positive, weights * ~positive]))

    @cached_property
    def _shares(self) -> Floats:
        """Of all the positive rows at each score, and of the negative. From here on, both occur."""
        shares: Floats = self.table[1:] / self.table[1:].sum(axis=1, keepdims=True)
        return shares

    @cached_property
    def _placements(self) -> Floats:
        found, alarms = np.cumsum(self._shares, axis=1) - self._shares / 2
        return np.array([1 - alarms, found])

    @cached_property
    def auc(self) -> float:
        return float(self._placements[1] @ self._shares[1])

    def deviations(self) -> Floats:
        """A positive and a negative row's placement less the AUC, at each column of the scores."""
        ranks = np.empty_like(self._order)
        ranks[self._order] = np.cumsum(self._is_new) - 1
        return (self._placements - self.auc)[:, ranks]

    def influences(self) -> Floats:
        """How far each column of the scores moves the AUC."""
        shares = self._scores[1:] / self._scores[1:].sum(axis=1, keepdims=True)
        influences: Floats = (self.deviations() * shares).sum(axis=0)
        return influences

    def average_precision(self) -> float:
        found, alarms = np.cumsum(self.table[1:], axis=1)
        return min(float(found / (found + alarms) @ self._shares[0]), 1)

    def ks(self) -> float:
        return float(np.cumsum(self._shares[0] - self._shares[1]).max().clip(0, 1))


class Learning(NamedTuple):
    """What makes a cross-validated AUC vary more than that of one fixed model.

    Each row also moves the fits that score the other rows. In all that amounts to the fit's
    optimism, which is like a chi-squared on its parameters, with a relative error of sqrt(2 / k).
    """

    own_auc: float
    """The fit's, on the rows that it learned from."""
    parameters: float


def _clustered_auc_error(folds: Sequence[Tally], mean: float, clusters: Clusters) -> Error | None:
    """A fold's influences add up to zero, so its rows also share its distance from the mean."""
    influences, weights = [], []
    for fold in folds:
        auc, moves = fold.ranking.auc, fold.ranking.influences()
        weights.append(fold.scores[1:].sum(axis=0))
        influences.append((moves + (auc - mean) * weights[-1] / weights[-1].sum()) / len(folds))
    return mean_error(np.concatenate(influences), np.concatenate(weights), clusters)


def _ranking_metrics(
    tallies: Sequence[Tally], pooled: Ranking, learning: Learning | None
) -> dict[str, Any]:
    """The AUC is the folds' mean, as scores of different fits do not rank against each other.

    KS and average precision are biased upwards on few rows, and so are of the folds `pooled`.
    """
    if not (folds := [fold for fold in tallies if fold.scores[1:].any(axis=1).all()]):
        return {}
    auc = min(float(np.mean([fold.ranking.auc for fold in folds])), 1)
    clusters = Clusters.join([fold.clusters for fold in folds]).usable()
    if not (clusters and (error := _clustered_auc_error(folds, auc, clusters))):
        variance = sum(fold.auc_variance() for fold in folds)
        error = Error(math.sqrt(variance) / len(folds))
    if learning:
        more = max(learning.own_auc - auc, 0) * math.sqrt(2 / learning.parameters)
        error = error._replace(size=math.hypot(error.size, more)) if error.size else error
    if error.size and 0 < auc < 1:  # on the logit scale, where the estimate is nearer to normal
        margin = error.margin / (auc * (1 - auc))
        low, high = sigmoids(math.log(auc / (1 - auc)) + np.array([-margin, margin])).tolist()
    else:  # so many rows were all ranked alike, which by the rule of three leaves this much open
        margin = 3 / max(min(sum(fold.observations.min() for fold in folds), error.freedom), 3)
        low, high = max(auc - margin, 0), min(auc + margin, 1)
    return {
        "auc": auc,
        "auc_low": low,
        "auc_high": high,
        "average_precision": pooled.average_precision(),
        "ks": pooled.ks(),
    }


def report(
    method: str,
    folds: Sequence[Tally],
    ranked: Sequence[Tally] | None = None,
    learning: Learning | None = None,
    is_base_rate_set: bool = False,
) -> Metrics:
    """Scores are ranked within each of `ranked`, or else within each fold."""
    tally, ranked = Tally.join(folds), ranked or folds
    pooled = ranked[0] if len(ranked) == 1 else tally
    loss, squares, tp, fp, tn, fn = tally.totals.tolist()
    rows, error = tp + fp + tn + fn, tally.log_loss_error(is_base_rate_set)
    cutoffs = Cutoffs.of_scores(tally.ranking.table)
    found = np.array([cutoffs.tp, cutoffs.fp])
    at_cuts = found[:, cutoffs.index_at(np.arange(101) / 100)]
    return Metrics(
        method=method,
        rows=as_count(rows),
        log_loss=loss / rows,
        log_loss_std_error=error.size if error else None,
        **_ranking_metrics(ranked, pooled.ranking, learning),
        brier=squares / rows,
        base_rate=(tp + fn) / rows,
        majority_accuracy=max(tp + fn, tn + fp) / rows,
        **label_metrics(tp, fp, tn, fn),
        roc=_roc(found) if found[:, -1].all() else [],
        calibration=_calibration(tally),
        cuts=Cuts(tp=list(map(as_count, at_cuts[0])), fp=list(map(as_count, at_cuts[1]))),
    )


def _roc(found: Floats) -> list[RocPoint]:
    """Points spaced evenly along the curve."""
    rates = found / found[:, -1:]
    indexes = np.searchsorted(rates.sum(axis=0), np.linspace(0, 2, _ROC_POINTS + 1))
    points = rates[:, np.unique(indexes.clip(max=rates.shape[1] - 1))].round(5)
    return [RocPoint(fpr=fpr, tpr=tpr) for tpr, fpr in points.T.tolist()]


def _calibration(tally: Tally) -> list[CalibrationPoint]:
    """Up to ten groups of about equal size, from the lowest probabilities to the highest."""
    count = int(np.clip((tally.observations.sum() + 1e-6) // 10, 1, 10))
    return [
        CalibrationPoint(
            predicted=round(band.predicted, 6), observed=round(band.rate, 6), rows=band.rows
        )
        for band in reversed(bands(tally, count))
    ]


def bands(tally: Tally, count: int) -> list[Band]:
    """Up to so many of about equal size, the highest probabilities first."""
    log_odds, positives, negatives = tally.ranking.table
    probabilities, rows = sigmoids(log_odds), positives + negatives
    numbers = ((np.cumsum(rows) - rows / 2) / rows.sum() * count).astype(np.intp)
    starts = np.flatnonzero(np.diff(numbers.clip(max=count - 1), prepend=-1))
    sums = np.add.reduceat([rows, rows * probabilities, positives], starts, axis=1)
    ends = np.minimum.reduceat(probabilities, starts), probabilities[starts]
    all_rows, _, all_found = sums.sum(axis=1).tolist()
    return [
        Band(
            low=low,
            high=high,
            rows=as_count(size),
            predicted=predicted / size,
            rate=found / size,
            lift=found / size * all_rows / all_found if all_found else None,
            share_of_positives=found / all_found if all_found else None,
        )
        for low, high, size, predicted, found in np.vstack([*ends, sums]).T.tolist()
    ]


def label_rate_interval(tally: Tally, threshold: float) -> tuple[float, float]:
    """Wilson's, for as many independent rows as would give the rate's own standard error.

    That is Korn and Graubard's effective size. A rate of 0 or 1 shows no error to go by.
    """
    _, _, tp, fp, tn, fn = tally.totals.tolist()
    weight = tp + fp + tn + fn
    rate, rows, z = (tp + fp) / weight, weight**2 / float(tally.squares.sum()), Z_95
    error = tally.error_of_mean(is_positive(sigmoids(tally.scores[0]), threshold))
    if error is None:  # a single cluster
        rows = 1
    elif 0 < rate < 1 and error.size:
        rows, z = min(rows, rate * (1 - rate) / error.size**2), error.margin / error.size
    else:
        rows = min(rows, error.freedom + 1)
    middle = rows * rate + z**2 / 2
    margin = z * math.sqrt(rows * rate * (1 - rate) + z**2 / 4)
    low, high = (middle - margin) / (rows + z**2), (middle + margin) / (rows + z**2)
    return min(max(low, 0), rate), max(min(high, 1), rate)
