"""How good some predictions are: the part of a document that training and evaluation share."""

import math
from typing import Any

from logitd.arrays import Z_95
from logitd.documents import Data


class Confusion(Data):
    """How many rows had each label and outcome, at the threshold."""

    tp: int | float
    """Labelled 1, and positive."""
    fp: int | float
    """Labelled 1, but negative."""
    tn: int | float
    """Labelled 0, and negative."""
    fn: int | float
    """Labelled 0, but positive."""


class Cuts(Data):
    """The rows labelled 1 at each of the 101 thresholds 0, 0.01, ..., 1."""

    tp: list[int | float]
    """The positive ones."""
    fp: list[int | float]
    """The negative ones."""


class RocPoint(Data):
    fpr: float
    """The share of negative rows that are labelled 1."""
    tpr: float
    """The share of positive rows that are labelled 1."""


class CalibrationPoint(Data):
    predicted: float
    """The mean probability of a group of rows."""
    observed: float
    """The share of them that were positive."""
    rows: int | float
    """The size of the group."""


class Metrics(Data):
    method: str
    """Which rows were scored, and by which fit."""
    rows: int | float = 0
    """How many they were, or their total weight."""
    log_loss: float | None = None
    """The mean of -log(the probability given to what happened)."""
    log_loss_std_error: float | None = None
    """Its standard error."""
    auc: float | None = None
    """The chance that a positive row is scored above a negative one."""
    auc_low: float | None = None
    """The lower end of the AUC's 95% interval."""
    auc_high: float | None = None
    """The upper end of the AUC's 95% interval."""
    average_precision: float | None = None
    """The mean precision at the score of each positive row."""
    ks: float | None = None
    """The Kolmogorov-Smirnov statistic: the ROC curve's greatest height above the diagonal."""
    brier: float | None = None
    """The mean squared error of the probability."""
    accuracy: float | None = None
    """The share of labels that were right."""
    base_rate: float | None = None
    """The share of rows with the positive outcome."""
    label_rate: float | None = None
    """The share of rows that were labelled 1."""
    majority_accuracy: float | None = None
    """The accuracy of always guessing the commoner outcome."""
    precision: float | None = None
    """The share of the rows labelled 1 that were positive."""
    recall: float | None = None
    """The share of the positive rows that were labelled 1."""
    confusion: Confusion | None = None
    """The counts behind those."""
    roc: list[RocPoint] = []
    """Points along the ROC curve."""
    calibration: list[CalibrationPoint] = []
    """Up to ten groups of rows, from the lowest probabilities to the highest."""
    cuts: Cuts | None = None
    """What other thresholds would give."""

    @property
    def auc_error(self) -> float:
        """The standard error that its interval shows. With none, the largest that it can have."""
        if self.auc_low is not None and self.auc_high is not None:
            return (self.auc_high - self.auc_low) / 2 / Z_95
        auc, rate = self.auc or 0.5, self.base_rate or 0
        return math.sqrt(auc * (1 - auc) / max(self.rows * min(rate, 1 - rate), 1))


def label_metrics(tp: float, fp: float, tn: float, fn: float) -> dict[str, Any]:
    """The fields of `Metrics` that depend on the threshold."""
    rows = tp + fp + tn + fn
    return {
        "accuracy": (tp + tn) / rows,
        "label_rate": (tp + fp) / rows,
        "precision": tp / (tp + fp) if tp + fp else None,
        "recall": tp / (tp + fn) if tp + fn else None,
        "confusion": Confusion(tp=as_count(tp), fp=as_count(fp), tn=as_count(tn), fn=as_count(fn)),
    }


def as_count(weight: float) -> int | float:
    return round(weight) if abs(weight - round(weight)) < 1e-9 else float(weight)


class Baseline(Data):
    """A simpler method, on the same held-out rows."""

    name: str
    """`base_rate`, `naive_bayes`, `perceptron` or `linear_regression`."""
    accuracy: float | None
    """As in `metrics`."""
    auc: float | None
    """As in `metrics`."""
    log_loss: float | None
    """As in `metrics`."""
    brier: float | None
    """As in `metrics`."""
