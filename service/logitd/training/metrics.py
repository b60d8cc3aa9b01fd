"""How good some predictions are, from a summary that can be added up over blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logitd.arrays import Floats, Mask, sigmoids
from logitd.gam.blocks import pointwise
from logitd.gam.covariance import Clusters, Error, mean_error
from logitd.model.metrics import CalibrationPoint, Confusion, Cuts, Metrics, RocPoint
from logitd.scoring.predictions import is_positive

_EXACT_SCORES = 2**19
_ROC_POINTS = 40


@dataclass(frozen=True)
class Tally:
    totals: Floats
    """Weighted sums: log-loss, squared error, tp, fp, tn, fn, and for each outcome the weight
    of one observation, from which its effective number of rows follows."""
    scores: Floats
    """(3, n): log-odds, with the weight of positive and of negative rows at each."""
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
        sizes = scores[1:] @ (weights if observations is None else observations)
        sums = [weights @ loss, weights @ residual**2, tp, fp, tn, fn, *sizes]
        return Tally(np.array(sums), scores, clusters or Clusters())

    @staticmethod
    def join(tallies: Sequence["Tally"]) -> "Tally":
        if len(tallies) == 1:
            return tallies[0]
        whole = Tally(
            np.sum([tally.totals for tally in tallies], axis=0),
            np.hstack([tally.scores for tally in tallies]),
            Clusters.join([tally.clusters for tally in tallies]),
        )
        return whole.coarsened(2**16) if whole.scores.shape[1] > _EXACT_SCORES else whole

    def __add__(self, other: "Tally") -> "Tally":
        return Tally.join([self, other])

    def shifted(self, log_odds: float) -> "Tally":
        """With so much added to its scores, for ranking them."""
        return replace(self, scores=self.scores + np.array([[log_odds], [0], [0]]))

    @cached_property
    def ranked(self) -> Floats:
        """`scores`, highest first, with ties joined."""
        scores = self.scores[:, np.argsort(-self.scores[0])]
        starts = np.flatnonzero(np.diff(scores[0], prepend=np.inf))
        return np.vstack([scores[0, starts], np.add.reduceat(scores[1:], starts, axis=1)])

    def coarsened(self, most: int) -> "Tally":
        """With neighbouring scores joined, so that a summary stays small. Totals stay exact."""
        if self.scores.shape[1] <= most or self.clusters:
            return self
        log_odds, *weights = self.ranked
        starts = np.arange(0, len(log_odds), -(-len(log_odds) // most))
        joined = np.add.reduceat([log_odds * sum(weights), *weights], starts, axis=1)
        joined[0] /= joined[1] + joined[2]
        return Tally(self.totals, joined)

    @property
    def observations(self) -> Floats:
        """The effective number of positive rows, and of negative ones."""
        effective: Floats = self.scores[1:].sum(axis=1) ** 2 / np.maximum(self.totals[-2:], 1e-300)
        return effective

    def log_loss_error(self) -> Error | None:
        log_odds, positives, negatives = self.scores
        weight = self.totals[2:6].sum()
        if_positive = np.logaddexp(0, -log_odds) - self.totals[0] / weight
        apart = np.array([if_positive, if_positive + log_odds])  # each loss, less their mean
        if self.clusters.usable():
            influences = (apart * self.scores[1:]).sum(axis=0) / weight
            return mean_error(influences, positives + negatives, self.clusters)
        squares = (apart**2 * self.scores[1:]).sum(axis=1) / weight
        sizes = self.scores[1:].sum(axis=1) / weight / np.maximum(self.observations, 1e-300)
        return Error(math.sqrt(squares @ sizes))

    def ranking(self) -> "Ranking | None":
        """None unless there are both outcomes."""
        if not self.scores[1:].any(axis=1).all():
            return None
        _, positives, negatives = self.ranked
        precision = np.cumsum(positives) / np.cumsum(positives + negatives)
        positives, negatives = positives / positives.sum(), negatives / negatives.sum()
        found, alarms = np.cumsum(positives), np.cumsum(negatives)
        # DeLong's placements: the share of the other outcome that a row is ranked rightly against.
        of_negatives, of_positives = found - positives / 2, 1 - alarms + negatives / 2
        auc = float(of_negatives @ negatives)
        variances = np.array(
            [positives @ (of_positives - auc) ** 2, negatives @ (of_negatives - auc) ** 2]
        )
        variance = float((variances / np.maximum(self.observations - 1, 1)).sum())
        return Ranking(
            auc, variance, float(precision @ positives), float(np.abs(found - alarms).max())
        )


class Ranking(NamedTuple):
    auc: float
    auc_variance: float
    average_precision: float
    ks: float


class Learning(NamedTuple):
    """What makes a cross-validated AUC vary more than that of one fixed model.

    Each row also moves the fits that score the other rows. In all that amounts to the fit's
    optimism, which is like a chi-squared on its parameters, with a relative error of sqrt(2 / k).
    """

    own_auc: float
    """The fit's, on the rows that it learned from."""
    parameters: float


def auc_influences(log_odds: Floats, positives: Floats, negatives: Floats) -> tuple[float, Floats]:
    """The AUC of rows that have these weights, and how far each row moves it (DeLong's method).

    A row's placement is the share of the other outcome's rows that it is ranked rightly against.
    """
    ranks = np.unique(log_odds, return_inverse=True)[1]
    positives, negatives = positives / positives.sum(), negatives / negatives.sum()
    positives_below, negatives_below = (
        (np.cumsum(masses) - masses / 2)[ranks]
        for masses in (np.bincount(ranks, positives), np.bincount(ranks, negatives))
    )
    auc = float(negatives_below @ positives)
    return auc, (negatives_below - auc) * positives + (1 - positives_below - auc) * negatives


def _clustered_auc_error(folds: Sequence[Tally], mean: float, clusters: Clusters) -> Error | None:
    """A fold's influences add up to zero, so its rows also share its distance from the mean."""
    influences, weights = [], []
    for fold in folds:
        auc, moves = auc_influences(*fold.scores)
        weights.append(fold.scores[1:].sum(axis=0))
        influences.append((moves + (auc - mean) * weights[-1] / weights[-1].sum()) / len(folds))
    return mean_error(np.concatenate(influences), np.concatenate(weights), clusters)


def _ranking_metrics(tallies: Sequence[Tally], learning: Learning | None) -> dict[str, Any]:
    """Each is the mean over the folds: scores of different fits do not rank against each other."""
    if not (ranked := [(fold, ranking) for fold in tallies if (ranking := fold.ranking())]):
        return {}
    folds, rankings = zip(*ranked, strict=True)
    auc, variance, average_precision, ks = np.mean(rankings, axis=0).tolist()
    auc, error = min(auc, 1), Error(math.sqrt(variance / len(folds)))
    if clusters := Clusters.join([fold.clusters for fold in folds]).usable():
        error = _clustered_auc_error(folds, auc, clusters) or error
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
        "average_precision": average_precision,
        "ks": ks,
    }


def report(
    method: str,
    folds: Sequence[Tally],
    ranked: Sequence[Tally] | None = None,
    learning: Learning | None = None,
) -> Metrics:
    """Scores are ranked within each of `ranked`, or else within each fold."""
    tally = Tally.join(folds)
    loss, squares, tp, fp, tn, fn, *_ = tally.totals.tolist()
    rows = tp + fp + tn + fn
    probabilities = sigmoids(tally.ranked[0])
    found = np.hstack([np.zeros((2, 1)), np.cumsum(tally.ranked[1:], axis=1)])
    at_cuts = found[:, np.searchsorted(-probabilities, -np.arange(101) / 100, side="right")]
    return Metrics(
        method=method,
        rows=_count(rows),
        log_loss=loss / rows,
        log_loss_std_error=error.size if (error := tally.log_loss_error()) else None,
        **_ranking_metrics(ranked or folds, learning),
        brier=squares / rows,
        accuracy=(tp + tn) / rows,
        base_rate=(tp + fn) / rows,
        label_rate=(tp + fp) / rows,
        majority_accuracy=max(tp + fn, tn + fp) / rows,
        precision=tp / (tp + fp) if tp + fp else None,
        recall=tp / (tp + fn) if tp + fn else None,
        confusion=Confusion(tp=_count(tp), fp=_count(fp), tn=_count(tn), fn=_count(fn)),
        roc=_roc(found) if found[:, -1].all() else [],
        calibration=_calibration(
            probabilities[::-1], tally.ranked[1:, ::-1], tally.observations.sum()
        ),
        cuts=Cuts(tp=list(map(_count, at_cuts[0])), fp=list(map(_count, at_cuts[1]))),
    )


def _count(weight: float) -> int | float:
    return round(weight) if abs(weight - round(weight)) < 1e-9 else float(weight)


def _roc(found: Floats) -> list[RocPoint]:
    """Points spaced evenly along the curve."""
    rates = found / found[:, -1:]
    indexes = np.searchsorted(rates.sum(axis=0), np.linspace(0, 2, _ROC_POINTS + 1))
    points = rates[:, np.unique(indexes.clip(max=rates.shape[1] - 1))].round(5)
    return [RocPoint(fpr=fpr, tpr=tpr) for tpr, fpr in points.T.tolist()]


def _calibration(
    probabilities: Floats, weights: Floats, observations: float
) -> list[CalibrationPoint]:
    """Up to ten groups of about equal size, from the lowest probabilities to the highest."""
    rows = weights.sum(axis=0)
    groups = int(np.clip((observations + 1e-6) // 10, 1, 10))
    group = ((np.cumsum(rows) - rows / 2) / rows.sum() * groups).astype(np.intp)
    sums = [np.bincount(group, x).tolist() for x in (rows, rows * probabilities, weights[0])]
    return [
        CalibrationPoint(
            predicted=round(predicted / n, 6), observed=round(observed / n, 6), rows=_count(n)
        )
        for n, predicted, observed in zip(*sums, strict=True)
        if n
    ]
