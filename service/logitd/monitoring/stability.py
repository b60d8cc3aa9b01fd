"""The drift report: recent counts against training.

An input has drifted if its distribution has, by the population stability index over its bins,

    psi = sum((recent share - training share) * log(recent share / training share))

or if its rate of missing, unknown or out-of-range values, or of unseen words, has clearly risen.
Each test must pass both a size that matters and what chance would give.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from logitd.arrays import Floats
from logitd.documents import Data
from logitd.model.evaluation import Cause, FeatureDrift, Stability, Status, TrafficDrift
from logitd.model.inputs import AnyInput, CategoryInput, DateInput, NumberInput, TextInput
from logitd.model.version import Version
from logitd.monitoring.bins import Bins, Counts, counted_cells, level_bins
from logitd.monitoring.drift import Recent, Traffic
from logitd.scoring.batch import Batch

_ENOUGH_ROWS = 100
_DRIFTED_PSI = 0.2
_FEWEST_DRAWS = 10_000
_FALSE_ALARMS = 0.001
"""The most that chance may give, for each kind of test over all of a report's inputs."""

_SMALLEST_RISE: dict[Cause, float] = {
    "missing": 0.03,
    "unknown": 0.02,
    "out_of_range": 0.02,
    "unseen_words": 0.05,
}


class _Heading(Data):
    model: str
    """The model's name."""
    version: int
    """The version's number."""
    hours: int
    """The whole hours that were counted, before the present one."""
    status: Status
    """`drifted` if anything has, in live traffic or in files."""
    traffic: Traffic
    """What `rows`, `features` and `score` are of: live traffic, unless only files came."""


class DriftReport(TrafficDrift, _Heading):
    files: TrafficDrift
    """The same of files, and of requests of over 1,000 rows."""


class _Sizes(NamedTuple):
    """What chance depends on."""

    rows: int
    training_rows: int
    inputs: int
    design_effect: float = 1
    """Rows that come in groups tell as much as so many times fewer, in training and in traffic."""


def drift_report(version: Version, recent: Recent) -> DriftReport:
    live, files = (_traffic_drift(version, counts) for counts in (recent.live, recent.files))
    statuses: list[Status] = ["drifted", "ok", "too_few"]
    only_files = files.rows and not live.rows
    return DriftReport(
        **dict(files if only_files else live),
        model=version.model,
        version=version.version,
        hours=recent.hours,
        status=min(live.statuses | files.statuses, key=statuses.index),
        traffic="files" if only_files else "live",
        files=files,
    )


class TableStability:
    """One table against training. It keeps its own counts, which live drift never sees."""

    def __init__(self, version: Version) -> None:
        self._version, self._bins = version, Bins(version)
        self._totals: list[Floats] = []
        self._rows = 0

    def add(self, batch: Batch, weights: Floats) -> None:
        """Bins count rows, so weighted rows are drawn at even steps along their total weight."""
        if not (total := weights.sum()):
            return
        draws = max(len(batch), _FEWEST_DRAWS) if np.ptp(weights) else len(batch)
        rows = np.cumsum(weights).searchsorted((np.arange(draws) + 0.5) * total / draws)
        self._totals.append(self._bins.count(*counted_cells(batch, rows)) * (total / draws))
        self._rows += int(np.count_nonzero(weights))

    def report(self) -> TrafficDrift:
        totals = np.sum(self._totals, axis=0)
        counts = np.rint(totals * self._rows / totals[0]).astype(np.int64)
        return _traffic_drift(self._version, self._bins.counts(counts))


def _traffic_drift(version: Version, counts: Counts) -> TrafficDrift:
    (rows,), scores, *by_input = counts
    sizes = _Sizes(rows, version.rows or 0, len(by_input))
    shares = version.score_histogram.shares if version.score_histogram else []
    inflated = version.fit.design_effects if version.fit else {}
    return TrafficDrift(
        rows=rows,
        features=[
            _feature_drift(
                feature, own, sizes._replace(design_effect=inflated.get(feature.name, 1))
            )
            for feature, own in zip(version.features, by_input, strict=True)
        ],
        score=_compare(
            scores, shares, sizes._replace(design_effect=max(inflated.values(), default=1))
        ),
    )


def _feature_drift(feature: AnyInput, counts: list[int], sizes: _Sizes) -> FeatureDrift:
    *bins, missing, unknown, out_of_range = counts
    rates: dict[Cause, tuple[float, float]] = {}
    unseen = _unseen_level_rate(feature, sizes.training_rows) if sizes.rows else 0
    if sizes.rows:
        rates["missing"] = missing / sizes.rows, feature.missing_rate
        rates["unknown"] = unknown / sizes.rows, unseen
        rates["out_of_range"] = out_of_range / sizes.rows, 0
    if isinstance(feature, TextInput) and any(bins):
        rates["unseen_words"] = bins[1] / sum(bins), feature.unseen_rate

    compared = []
    for recent, trained in _distributions(feature, bins) if sizes.rows else ():
        trained = [share * (1 - feature.missing_rate - unseen) for share in trained]
        absent = [feature.missing_rate, unseen]
        compared.append(_compare([*recent, missing, unknown], [*trained, *absent], sizes))
    causes: list[Cause] = ["distribution"] if any(c.status == "drifted" for c in compared) else []
    status: Status = "too_few"
    if sizes.rows >= _ENOUGH_ROWS and sizes.training_rows:
        causes += [cause for cause, pair in rates.items() if _has_risen(cause, *pair, sizes)]
        status = "drifted" if causes else "ok"
    now = {cause: rate for cause, (rate, _) in rates.items()}
    return FeatureDrift(
        name=feature.name,
        psi=max((c.psi for c in compared if c.psi is not None), default=None),
        status=status,
        causes=causes,
        missing_rate=now.get("missing"),
        unknown_rate=now.get("unknown"),
        out_of_range_rate=now.get("out_of_range"),
        unseen_rate=now.get("unseen_words"),
        training_missing_rate=feature.missing_rate,
        training_unseen_rate=feature.unseen_rate if isinstance(feature, TextInput) else None,
    )


def _unseen_level_rate(feature: AnyInput, training_rows: int) -> float:
    """Good and Turing's estimate: new rows bring new levels as often as training saw one once."""
    if not isinstance(feature, CategoryInput) or feature.pooled or not training_rows:
        return 0
    present = 1 - feature.missing_rate
    once = np.count_nonzero(np.array(feature.shares) * present * training_rows < 1.5)
    return min(int(once) / training_rows, present)


def _distributions(feature: AnyInput, bins: list[int]) -> list[tuple[list[int], list[float]]]:
    """Recent counts with training's shares, for whatever of the input can be compared."""
    if isinstance(feature, NumberInput):
        return [(bins, feature.histogram.shares if feature.histogram else [1.0])]
    if isinstance(feature, CategoryInput):
        return [(bins, np.bincount(level_bins(feature), feature.shares).tolist())]
    if not isinstance(feature, DateInput):
        return []
    # Today's dates all share a weekday and a month, and that is no drift. So hours are compared
    # once the dates span a whole day, weekdays once they span a whole month, and months never.
    by_day, compared = np.reshape(bins[24:], (12, 7)), []
    if "hour" in feature.shares and np.count_nonzero(by_day) >= 3:
        compared.append((bins[:24], feature.shares["hour"]))
    if "weekday" in feature.shares and np.count_nonzero(by_day.sum(axis=1)) >= 3:
        compared.append((by_day.sum(axis=0).tolist(), feature.shares["weekday"]))
    return compared


def _compare(counts: Sequence[int], shares: Sequence[float], sizes: _Sizes) -> Stability:
    rows, training_rows = sum(counts), sizes.training_rows
    if not rows or not shares or not training_rows:  # a model fitted elsewhere brings no shares
        return Stability(psi=None, status="too_few")
    # Each share is padded by half a row of the smaller side, so that an empty bin is finite.
    pad = 0.5 / min(rows, training_rows)
    recent, trained = np.array(counts) / rows + pad, np.array(shares) + pad
    psi = float((recent - trained) @ np.log(recent / trained))
    if rows < _ENOUGH_ROWS:
        return Stability(psi=psi, status="too_few")
    # Without drift, psi / (1/n + 1/m) is chi-squared. This is Wilson and Hilferty's quantile.
    freedom = max(sum(map(bool, shares)) - 1, 1)
    variance, z = 2 / (9 * freedom), NormalDist().inv_cdf(1 - _FALSE_ALARMS / sizes.inputs)
    quantile = freedom * (1 - variance + z * math.sqrt(variance)) ** 3
    chance = quantile * (1 / rows + 1 / training_rows) * sizes.design_effect
    return Stability(psi=psi, status="drifted" if psi > max(_DRIFTED_PSI, chance) else "ok")


def _has_risen(cause: Cause, rate: float, trained: float, sizes: _Sizes) -> bool:
    """By the likelihood ratio of two rates against one. Its inverse bounds the p-value."""
    if rate < trained * 1.25 + _SMALLEST_RISE[cause]:
        return False
    rows, training_rows, inputs, design_effect = sizes
    pooled = (rate * rows + trained * training_rows) / (rows + training_rows)
    log_ratio = rows * _divergence(rate, pooled) + training_rows * _divergence(trained, pooled)
    return log_ratio / design_effect > math.log(inputs / _FALSE_ALARMS)


def _divergence(rate: float, other: float) -> float:
    return sum(p * math.log(p / q) for p, q in ((rate, other), (1 - rate, 1 - other)) if p > 0)
