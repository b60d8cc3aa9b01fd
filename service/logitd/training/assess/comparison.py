"""Two versions on the same rows, with a paired interval for each difference.

Each row has an influence on the log-loss, and by DeLong's method on the AUC. So one error serves
both differences, and it allows for the versions' group and time.
"""

from functools import partial
from typing import Literal

import numpy as np

from logitd.errors import Invalid
from logitd.model.arrays import Mask, sigmoids
from logitd.model.evaluation import Comparison, Difference
from logitd.model.expression import Floats
from logitd.model.spelling import fold, level_key
from logitd.model.version import Version
from logitd.options import CompareOptions
from logitd.phrases import quote
from logitd.scoring.predictions import is_positive
from logitd.scoring.scorer import Scorer
from logitd.tables.table import Table, no_rows
from logitd.training.assess.clustering import Clusters, mean_error
from logitd.training.assess.labelled import LabelledTable, present, training_data_notes
from logitd.training.assess.metrics import auc_influences
from logitd.training.fit.kernel import pointwise

_NEGLIGIBLE = 1e-9  # a difference in log-loss that is only rounding


def compare(
    a: Scorer, b: Scorer, table: Table, options: CompareOptions, data_sha256: str | None = None
) -> Comparison:
    first, second = a.version, b.version
    is_flipped = _is_flipped(first, second)
    target = present(first.target, table)
    labelled = LabelledTable([a, b], table, options, None, target)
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

    positive = np.concatenate([part.positive for part in parts])
    observations = weights / np.concatenate([part.observations for part in parts])
    difference = partial(_difference, observations, Clusters.join([p.clusters for p in parts]))
    log_loss = difference(*(_log_loss(x, positive, weights) for x in (one, other)))
    auc = Difference(a=None, b=None, difference=None, low=None, high=None)
    if positive.any() and not positive.all():
        auc = difference(
            *(auc_influences(x, weights * positive, weights * ~positive) for x in (one, other))
        )
    update = {
        "log_loss": log_loss,
        "auc": auc,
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


def _log_loss(log_odds: Floats, positive: Mask, weights: Floats) -> tuple[float, Floats]:
    """With how far each row moves it."""
    losses, shares = (
        pointwise(np.where(positive, log_odds, -log_odds)).loss,
        weights / weights.sum(),
    )
    mean = float(losses @ shares)
    return mean, (losses - mean) * shares


def _difference(
    observations: Floats, clusters: Clusters, a: tuple[float, Floats], b: tuple[float, Floats]
) -> Difference:
    """`a` and `b` are each version's figure, and the rows' influences on it."""
    difference, low, high = b[0] - a[0], None, None
    if error := mean_error(b[1] - a[1], observations, clusters):
        low, high = difference - error.margin, difference + error.margin
    return Difference(a=a[0], b=b[0], difference=difference, low=low, high=high)
