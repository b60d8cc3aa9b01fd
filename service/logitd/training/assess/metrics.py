"""How good some predictions are, from a summary that can be added up over blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from logitd.model.arrays import Mask, sigmoids
from logitd.model.covariance import Z_95
from logitd.model.expression import Floats
from logitd.model.metrics import CalibrationPoint, Confusion, Cuts, Metrics, RocPoint
from logitd.scoring.predictions import is_positive
from logitd.training.fit.kernel import pointwise

_EXACT_SCORES = 2**19
_ROC_POINTS = 40


@dataclass(frozen=True)
class Tally:
    totals: Floats
    """Weighted sums: log-loss, squared error, tp, fp, tn, fn, and for each outcome the weight
    of one observation, from which its effective number of rows follows."""
    scores: Floats
    """(3, n): log-odds, with the weight of positive and of negative rows at each."""

    @staticmethod
    def of(
        log_odds: Floats,
        positive: Mask,
        weights: Floats,
        threshold: float,
        observations: Floats | None = None,
    ) -> "Tally":
        """`observations` is the weight of one observation of each row. By default a row is one."""
        loss, residual, _ = pointwise(np.where(positive, log_odds, -log_odds))
        flagged = is_positive(sigmoids(log_odds), threshold)
        scores = np.array([log_odds, weights * positive, weights * ~positive])
        (tp, fp), (fn, tn) = scores[1:] @ flagged, scores[1:] @ ~flagged
        sizes = scores[1:] @ (weights if observations is None else observations)
        sums = [weights @ loss, weights @ residual**2, tp, fp, tn, fn, *sizes]
        return Tally(np.array(sums), scores)

    def __add__(self, other: "Tally") -> "Tally":
        both = Tally(self.totals + other.totals, np.hstack([self.scores, other.scores]))
        return both.coarsened(2**16) if both.scores.shape[1] > _EXACT_SCORES else both

    @cached_property
    def ranked(self) -> Floats:
        """`scores`, highest first, with ties joined."""
        scores = self.scores[:, np.argsort(-self.scores[0])]
        starts = np.flatnonzero(np.diff(scores[0], prepend=np.inf))
        return np.vstack([scores[0, starts], np.add.reduceat(scores[1:], starts, axis=1)])

    def coarsened(self, most: int) -> "Tally":
        """With neighbouring scores joined, so that a summary stays small. Totals stay exact."""
        if self.scores.shape[1] <= most:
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


def _ranking_metrics(folds: Sequence[Tally], design_effect: float) -> dict[str, Any]:
    """Each is the mean over the folds: scores of different fits do not rank against each other."""
    if not (rankings := [ranking for fold in folds if (ranking := fold.ranking())]):
        return {}
    auc, variance, average_precision, ks = np.mean(rankings, axis=0).tolist()
    auc, error = min(auc, 1), math.sqrt(variance * design_effect / len(rankings))
    if error and 0 < auc < 1:  # on the logit scale, where the estimate is nearer to normal
        ends = math.log(auc / (1 - auc)) + np.array([-Z_95, Z_95]) * error / (auc * (1 - auc))
        low, high = sigmoids(ends).tolist()
    else:  # so many rows were all ranked alike, which by the rule of three leaves this much open
        margin = 3 / max(sum(fold.observations.min() for fold in folds), 3)
        low, high = max(auc - margin, 0), min(auc + margin, 1)
    return {
        "auc": auc,
        "auc_low": low,
        "auc_high": high,
        "average_precision": average_precision,
        "ks": ks,
    }


def report(method: str, folds: Sequence[Tally], design_effect: float = 1) -> Metrics:
    """`design_effect` multiplies the AUC's variance, for rows that are not independent."""
    tally = reduce(add, folds)
    loss, squares, tp, fp, tn, fn, *_ = tally.totals.tolist()
    rows = tp + fp + tn + fn
    probabilities = sigmoids(tally.ranked[0])
    found = np.hstack([np.zeros((2, 1)), np.cumsum(tally.ranked[1:], axis=1)])
    at_cuts = found[:, np.searchsorted(-probabilities, -np.arange(101) / 100, side="right")]
    return Metrics(
        method=method,
        rows=_count(rows),
        log_loss=loss / rows,
        **_ranking_metrics(folds, design_effect),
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
    places = np.searchsorted(rates.sum(axis=0), np.linspace(0, 2, _ROC_POINTS + 1))
    points = rates[:, np.unique(places.clip(max=rates.shape[1] - 1))].round(5)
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
