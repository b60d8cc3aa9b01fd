"""Two versions on the same rows, with a paired interval for each difference.

Both metrics are means of one number per row: its loss, or for the AUC the share of the other
outcome's rows that it outranks (DeLong's method). So one variance serves both, and it is
clustered on the version's group if the table has that column.
"""

import math
from typing import Literal

import numpy as np
import polars as pl
from scipy.special import stdtrit

from logitd.errors import Invalid
from logitd.model.arrays import Codes, Mask, sigmoids
from logitd.model.evaluation import Comparison, Difference
from logitd.model.expression import Floats
from logitd.model.spelling import fold, level_key
from logitd.model.version import Version
from logitd.options import CompareOptions
from logitd.phrases import quote
from logitd.scoring.predictions import is_positive
from logitd.scoring.scorer import Scorer
from logitd.tables.cells import read_cells
from logitd.tables.table import Table, no_rows
from logitd.training.assess.labelled import LabelledTable, present, training_data_notes
from logitd.training.fit.kernel import pointwise
from logitd.training.prepare.selection import group_hashes

_NEGLIGIBLE = 1e-9  # a difference in log-loss that is only rounding


def compare(
    a: Scorer, b: Scorer, table: Table, options: CompareOptions, data_sha256: str | None = None
) -> Comparison:
    first, second = a.version, b.version
    is_flipped = _is_flipped(first, second)
    target = present(first.target, table)
    groups = (present(version.fit.group, table) for version in (first, second) if version.fit)
    labelled = LabelledTable([a, b], table, options, next(filter(None, groups), None), target)
    parts = list(labelled)
    if not (rows := sum(part.used for part in parts)):
        raise no_rows(f"Rows need a value for the target, {quote(first.target)}.")

    one, other = np.hstack([part.log_odds for part in parts])
    differ = is_positive(sigmoids(one), first.threshold) ^ is_flipped
    differ ^= is_positive(sigmoids(other), second.threshold)
    other = -other if is_flipped else other
    weights = np.concatenate([part.weights for part in parts])
    comparison = Comparison(
        model=first.model,
        a=first.version,
        b=second.version,
        rows=rows,
        labels_changed=float(np.average(differ, weights=weights)),
        probability_change=float(
            np.average(np.abs(sigmoids(one) - sigmoids(other)), weights=weights)
        ),
        notes=[*training_data_notes([first, second], data_sha256), *labelled.notes()],
    )
    if target is None:
        return comparison

    clusters = None
    if extras := [part.extra for part in parts if part.extra is not None]:
        hashes = group_hashes(read_cells(pl.concat(extras), None, a.missing), a.missing, 0)
        clusters = np.unique(hashes, return_inverse=True)[1]
    positive = np.concatenate([part.positive for part in parts])
    paired = _Paired(weights, np.concatenate([part.observations for part in parts]), clusters)
    log_loss = paired.log_loss(one, other, positive)
    update = {
        "log_loss": log_loss,
        "auc": paired.auc(one, other, positive),
        "verdict": _verdict(log_loss),
    }
    return comparison.model_copy(update=update)


def _is_flipped(a: Version, b: Version) -> bool:
    """Whether b gives the probability of a's negative outcome."""
    ours, theirs = (list(map(level_key, side.outcomes)) for side in (a, b))
    if fold(a.target) != fold(b.target) or ours not in (theirs, theirs[::-1]):
        detail = (
            f"Version {a.version} predicts {a.question}, and version {b.version} {b.question}. "
            "Compare versions of one target."
        )
        raise Invalid("different_targets", detail)
    return ours != theirs


def _verdict(log_loss: Difference) -> Literal["a", "b", "unclear"]:
    if log_loss.low is None or log_loss.high is None:
        return "unclear"
    return "a" if log_loss.low > _NEGLIGIBLE else "b" if log_loss.high < -_NEGLIGIBLE else "unclear"


class _Paired:
    def __init__(self, weights: Floats, observations: Floats, clusters: Codes | None) -> None:
        self._weights, self._observations, self._clusters = weights, observations, clusters

    def log_loss(self, a: Floats, b: Floats, positive: Mask) -> Difference:
        first, second = (pointwise(np.where(positive, x, -x)).loss for x in (a, b))
        means = [float(np.average(losses, weights=self._weights)) for losses in (first, second)]
        influence = (second - first - (means[1] - means[0])) / self._weights.sum()
        return self._difference(means, influence)

    def auc(self, a: Floats, b: Floats, positive: Mask) -> Difference:
        if positive.all() or not positive.any():
            return Difference(a=None, b=None, difference=None, low=None, high=None)
        first, second = (self._placements(x, positive) for x in (a, b))
        own = self._weights * positive
        means = [float(np.average(placements, weights=own)) for placements in (first, second)]
        totals = np.where(positive, own.sum(), self._weights.sum() - own.sum())
        return self._difference(means, (second - first - (means[1] - means[0])) / totals)

    def _placements(self, scores: Floats, positive: Mask) -> Floats:
        """For each row, the share of the other outcome's rows that it is ranked rightly with."""
        places = np.unique(scores, return_inverse=True)[1]
        below = []
        for own in (~positive, positive):
            masses = np.bincount(places, self._weights * own)
            below.append(((np.cumsum(masses) - masses / 2) / masses.sum())[places])
        placements: Floats = np.where(positive, below[0], 1 - below[1])
        return placements

    def _difference(self, means: list[float], influence: Floats) -> Difference:
        """`influence` is what one unit of each row's weight adds to the difference's error."""
        if self._clusters is None:
            variance = influence**2 @ (self._weights * self._observations)
            units = (self._weights / self._observations).sum()
        else:
            sums = np.bincount(self._clusters, influence * self._weights)
            variance, units = np.square(sums, dtype=np.float64).sum(), len(sums)
        difference, low, high = means[1] - means[0], None, None
        if units >= 2:
            margin = float(stdtrit(units - 1, 0.975)) * math.sqrt(variance * units / (units - 1))
            low, high = difference - margin, difference + margin
        return Difference(a=means[0], b=means[1], difference=difference, low=low, high=high)
