"""How good some predictions are, from a summary that can be added up over blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np

from logitd.model.arrays import Mask, sigmoids
from logitd.model.expression import Floats
from logitd.model.metrics import CalibrationPoint, Confusion, Cuts, Metrics, RocPoint
from logitd.training.kernel import pointwise

_EXACT_SCORES = 2**19
_ROC_POINTS = 40


@dataclass(frozen=True)
class Tally:
    totals: Floats
    """Weighted sums: log-loss, squared error, tp, fp, tn, fn."""
    scores: Floats
    """(3, n): log-odds, with the weight of positive and of negative rows at each."""

    @staticmethod
    def of(log_odds: Floats, positive: Mask, weights: Floats, threshold: float) -> "Tally":
        loss, miss, _ = pointwise(np.where(positive, log_odds, -log_odds))
        flagged = sigmoids(log_odds) >= threshold
        scores = np.array([log_odds, weights * positive, weights * ~positive])
        (tp, fp), (fn, tn) = scores[1:] @ flagged, scores[1:] @ ~flagged
        return Tally(np.array([weights @ loss, weights @ miss**2, tp, fp, tn, fn]), scores)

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
    def auc(self) -> float | None:
        if not self.scores[1:].any(axis=1).all():
            return None
        _, positives, negatives = self.ranked
        above = np.cumsum(positives) - positives / 2
        return float(above @ negatives / (positives.sum() * negatives.sum()))


def report(method: str, folds: Sequence[Tally]) -> Metrics:
    """AUC is taken within each fold: scores of different fits do not rank against each other."""
    tally = reduce(add, folds)
    loss, squares, tp, fp, tn, fn = tally.totals.tolist()
    rows = tp + fp + tn + fn
    aucs = [auc for fold in folds if (auc := fold.auc) is not None]
    probabilities = sigmoids(tally.ranked[0])
    found = np.hstack([np.zeros((2, 1)), np.cumsum(tally.ranked[1:], axis=1)])
    at_cuts = found[:, np.searchsorted(-probabilities, -np.arange(101) / 100, side="right")]
    return Metrics(
        method=method,
        rows=_count(rows),
        log_loss=loss / rows,
        auc=sum(aucs) / len(aucs) if aucs else None,
        brier=squares / rows,
        accuracy=(tp + tn) / rows,
        base_rate=(tp + fn) / rows,
        majority_accuracy=max(tp + fn, tn + fp) / rows,
        precision=tp / (tp + fp) if tp + fp else None,
        recall=tp / (tp + fn) if tp + fn else None,
        confusion=Confusion(tp=_count(tp), fp=_count(fp), tn=_count(tn), fn=_count(fn)),
        roc=_roc(found) if found[:, -1].all() else [],
        calibration=_calibration(probabilities[::-1], tally.ranked[1:, ::-1]),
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


def _calibration(probabilities: Floats, weights: Floats) -> list[CalibrationPoint]:
    """Up to ten groups of about equal size, from the lowest probabilities to the highest."""
    rows = weights.sum(axis=0)
    groups = int(np.clip(rows.sum() // 10, 1, 10))
    group = ((np.cumsum(rows) - rows / 2) / rows.sum() * groups).astype(np.intp)
    sums = [np.bincount(group, x).tolist() for x in (rows, rows * probabilities, weights[0])]
    return [
        CalibrationPoint(predicted=round(hoped / n, 6), observed=round(seen / n, 6), rows=_count(n))
        for n, hoped, seen in zip(*sums, strict=True)
        if n
    ]
