"""The drift report: recent counts against training, by the population stability index.

    psi = sum((recent share - training share) * log(recent share / training share))

over an input's bins, with "missing" and "unknown" as two more.
"""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from logitd.documents import Data
from logitd.model.inputs import AnyInput
from logitd.model.version import Version
from logitd.monitoring.drift import KEPT_HOURS, Counts
from logitd.options import Options

_ENOUGH_ROWS = 100
_DRIFTED = 0.2
_MOST_LEVELS = 20

Status = Literal["ok", "drifted", "too_few"]


class Window(Options):
    hours: int = Field(default=24, ge=0, le=KEPT_HOURS)
    """How many whole hours before the present one to include."""


class Stability(Data):
    psi: float | None
    status: Status


class FeatureDrift(Stability):
    name: str
    missing_rate: float | None
    unknown_rate: float | None
    training_missing_rate: float


class DriftReport(Data):
    model: str
    version: int
    hours: int
    rows: int
    features: list[FeatureDrift]
    score: Stability


def drift_report(version: Version, counts: Counts, hours: int) -> DriftReport:
    *by_feature, scores = counts
    shares = version.score_histogram.shares if version.score_histogram else None
    return DriftReport(
        model=version.model,
        version=version.version,
        hours=hours,
        rows=sum(by_feature[0]),
        features=[
            _feature_drift(feature, own, version.rows)
            for feature, own in zip(version.features, by_feature, strict=True)
        ],
        score=_compare(scores, shares, version.rows),
    )


def _feature_drift(feature: AnyInput, counts: list[int], training_rows: int | None) -> FeatureDrift:
    *known, missing, unknown = counts
    if feature.type == "number":
        shares = feature.histogram.shares if feature.histogram else [1.0]
    elif feature.type != "category":
        shares = [1.0]
    else:  # many levels are dealt into few bins, the commonest first, so that chance stays small
        order = np.argsort(np.negative(feature.shares), kind="stable")
        ranked = np.array(feature.shares)[order]
        bins = np.arange(len(order))
        if len(order) > _MOST_LEVELS:
            bins = ((np.cumsum(ranked) - ranked) * _MOST_LEVELS).astype(np.intp)
        known = np.bincount(bins, np.array(known)[order]).tolist()
        shares = np.bincount(bins, ranked).tolist()
    expected = [share * (1 - feature.missing_rate) for share in shares] + [feature.missing_rate, 0]
    rows = sum(counts)
    return FeatureDrift(
        **dict(_compare([*known, missing, unknown], expected, training_rows)),
        name=feature.name,
        missing_rate=missing / rows if rows else None,
        unknown_rate=unknown / rows if rows else None,
        training_missing_rate=feature.missing_rate,
    )


def _compare(counts: list[int], shares: list[float] | None, training_rows: int | None) -> Stability:
    rows = sum(counts)
    if not rows or not shares or not training_rows:  # a model fitted elsewhere brings no shares
        return Stability(psi=None, status="too_few")
    # Each share is padded by half a row of the smaller side, so that an empty bin is finite.
    pad = 0.5 / min(rows, training_rows)
    recent, trained = np.array(counts) / rows + pad, np.array(shares) + pad
    psi = float((recent - trained) @ np.log(recent / trained))
    if rows < _ENOUGH_ROWS:
        return Stability(psi=psi, status="too_few")
    # Without drift, psi / (1/n + 1/m) is chi-squared. Chance passes this bound once in thousands.
    freedom = max(sum(map(bool, shares)) - 1, 1)
    chance = (freedom + 4 * math.sqrt(2 * freedom) + 5) * (1 / rows + 1 / training_rows)
    return Stability(psi=psi, status="drifted" if psi > max(_DRIFTED, chance) else "ok")
