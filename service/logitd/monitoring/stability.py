"""The drift report: recent counts against training.

An input has drifted if its distribution has, by the population stability index over its bins,

    psi = sum((recent share - training share) * log(recent share / training share))

if one bin's share has changed severalfold, which the index overlooks in a rare bin,
or if its rate of missing, unknown or out-of-range values, or of unseen words, has clearly risen.
Each test must pass both a size that matters and what chance would give.
"""

import math
import re
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from logitd.arrays import Floats
from logitd.documents import Data
from logitd.model.evaluation import Cause, FeatureDrift, Stability, Status, TrafficDrift
from logitd.model.inputs import AnyInput, CategoryInput, DateInput, NumberInput, TextInput
from logitd.model.inputs.date import PARTS
from logitd.model.version import Version
from logitd.monitoring.drift import Bins, Counts, Recent, counted_cells, level_bins
from logitd.scoring.batch import Batch

_ENOUGH_ROWS = 100
_DRIFTED_PSI = 0.2
_FEWEST_DRAWS = 10_000
_SEVERALFOLD, _SMALLEST_SHARE = 3, 0.005
_FALSE_ALARMS = 0.001
"""The most that chance may give, for each kind of test over all of a report's inputs."""

_SMALLEST_RISE: dict[Cause, float] = {
    "missing": 0.03,
    "unknown": 0.02,
    "out_of_range": 0.02,
    "unseen_words": 0.05,
}
_ROWS_PER_PARAMETER = 20
_CYCLES = {"month": 12, "mnth": 12, "quarter": 4, "season": 4, "week": 53, "day": 366, "hour": 24}
_CYCLES |= {"weekday": 7, "dow": 7, "weekend": 1, "hr": 24, "year": 2100, "yr": 2100}
"""The words for a part of the calendar, with the largest value that each can have."""
_CALENDAR = re.compile(
    rf"(?!.*\b(?:per|last|past|this|next|prev|previous) )(?:.* )??({'|'.join(_CYCLES)})"
    r"(?: ?of ?[a-z]+| no| num| number| name)?"
)
_LABELS = {x[:n].lower() for p in ("weekday", "month") for x in PARTS[p].labels for n in (3, 9)}


class _Heading(Data):
    model: str
    """The model's name."""
    version: int
    """The version's number."""
    hours: int
    """The whole hours that were counted, before the present one."""
    status: Status
    """`drifted` if anything has, in live traffic or in files."""


class DriftReport(TrafficDrift, _Heading):
    """`rows`, `features` and `score` are of live traffic."""

    files: TrafficDrift
    """The same of files, and of requests of over 1,000 rows."""


class _Sizes(NamedTuple):
    """What chance depends on."""

    rows: int
    training_rows: float
    inputs: int
    design_effect: float = 1
    """Rows that come in groups tell as much as so many times fewer, in training and in traffic."""

    @property
    def are_enough(self) -> bool:
        return self.rows >= _ENOUGH_ROWS and self.training_rows > 0


def drift_report(version: Version, recent: Recent) -> DriftReport:
    live, files = (_traffic_drift(version, counts) for counts in (recent.live, recent.files))
    statuses: list[Status] = ["drifted", "ok", "too_few"]
    return DriftReport(
        **dict(live),
        model=version.model,
        version=version.version,
        hours=recent.hours,
        status=min(live.statuses | files.statuses, key=statuses.index),
        files=files,
    )


class TableStability:
    """One table against training. It keeps its own counts, which live drift never sees."""

    def __init__(self, version: Version) -> None:
        self._version, self._bins = version, Bins(version)
        self._totals = self._bins.zeros().astype(np.float64)
        self._rows = 0

    def add(self, batch: Batch, weights: Floats) -> None:
        """Bins count rows, so weighted rows are drawn at even steps along their total weight."""
        if not (total := weights.sum()):
            return
        draws = max(len(batch), _FEWEST_DRAWS) if np.ptp(weights) else len(batch)
        rows = np.cumsum(weights).searchsorted((np.arange(draws) + 0.5) * total / draws)
        self._totals += self._bins.count(*counted_cells(batch, rows)) * (total / draws)
        self._rows += int(np.count_nonzero(weights))

    def report(self) -> TrafficDrift:
        counts = np.rint(self._totals * self._rows / self._totals[0, 0]).astype(np.int64)
        return _traffic_drift(self._version, self._bins.counts(counts))


def _traffic_drift(version: Version, counts: Counts) -> TrafficDrift:
    (rows,), scores, *by_input = counts
    training_rows = version.population.rows if version.population else version.rows or 0
    inflated = version.fit.design_effects if version.fit else {}
    sizes = _Sizes(rows, training_rows, len(by_input), max(inflated.values(), default=1))
    shares = _score_shares(version)
    psi = _psi(scores, shares, sizes) if shares else None
    has_drifted = psi is not None and _is_large(psi, scores, shares, sizes)
    has_drifted = has_drifted and not _calendar_explains(version, scores, sizes)
    return TrafficDrift(
        rows=rows,
        features=[
            _feature_drift(version, f, own, sizes._replace(design_effect=inflated.get(f.name, 1)))
            for f, own in zip(version.features, by_input, strict=True)
        ],
        score=Stability(psi=psi, status=_status(has_drifted, sizes._replace(rows=sum(scores)))),
    )


def _status(has_drifted: bool, sizes: _Sizes) -> Status:
    return "too_few" if not sizes.are_enough else "drifted" if has_drifted else "ok"


def _score_shares(version: Version) -> list[float]:
    """Empty where unchanged traffic would not repeat them."""
    if not (version.score_histogram and version.fit):
        return []
    # Before `population`, the scores were always in sample, and a large fit is surer of those.
    parameters = (version.fit.aic - version.fit.deviance) / 2
    is_large = parameters * _ROWS_PER_PARAMETER > (version.rows or 0)
    return [] if is_large and not version.population else version.score_histogram.shares


def _calendar_explains(version: Version, scores: list[int], sizes: _Sizes) -> bool:
    """Whether the day or the hour itself could have moved the scores to where they are.

    No score moves by more than the range of the calendar's effects. So the share of them at or
    below an edge stays between training's shares at that distance on either side of it.
    """
    names = {feature.name for feature in version.features if is_calendar(feature)}
    effects = (effect for effect in version.effects if names.intersection(effect.inputs))
    reach = sum(np.ptp([0, *(point["log_odds"] for point in e.points)]) for e in effects)
    if not (reach and (trained := version.score_histogram)):
        return False
    edges, below = np.array(trained.edges), np.cumsum([0, *trained.shares]).clip(max=1)
    least = below[edges.searchsorted(edges - reach, "right")]
    most = below[edges.searchsorted(edges + reach) + 1]
    recent, sizes = np.cumsum(scores[:-1]) / sum(scores), sizes._replace(rows=sum(scores))
    pairs = zip(recent.tolist(), recent.clip(least, most).tolist(), strict=True)
    return not any(_differ(*pair, sizes) for pair in pairs if not math.isclose(*pair))


def is_calendar(feature: AnyInput) -> bool:
    """Whether it is a date or a part of one. Today's rows share that, which is no drift."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+|[0-9]+", feature.name)
    named = _CALENDAR.fullmatch(" ".join(words).lower())
    if isinstance(feature, CategoryInput):
        return bool(named) or _LABELS.issuperset(map(str.lower, feature.levels))
    if isinstance(feature, NumberInput) and named and (largest := feature.max):
        return largest.is_integer() and largest <= _CYCLES[named[1]]
    return isinstance(feature, DateInput)


def _feature_drift(
    version: Version, feature: AnyInput, counts: list[int], sizes: _Sizes
) -> FeatureDrift:
    *bins, missing, unknown, out_of_range = counts
    distributions, missing_rate = _distributions(feature, bins), feature.missing_rate
    true_shares = version.population.shares if version.population else {}
    # A balanced table's own shares are not the population's. Records only pass the option on.
    if true_shares or (
        version.options.get("true_base_rate") and not version.options.get("recorded")
    ):
        shares = true_shares.get(feature.name)
        distributions = _distributions(feature, bins, shares[:-1]) if shares else []
        missing_rate = shares[-1] if shares else missing_rate
    rates: dict[Cause, tuple[float, float]] = {}
    unseen = _unseen_level_rate(feature, version.rows or 0) if sizes.rows else 0
    if sizes.rows:
        rates["missing"] = missing / sizes.rows, missing_rate
        rates["unknown"] = unknown / sizes.rows, unseen
        rates["out_of_range"] = out_of_range / sizes.rows, 0
    if isinstance(feature, TextInput) and any(bins):
        rates["unseen_words"] = bins[1] / sum(bins), feature.unseen_rate

    indexes, has_moved = [], False
    for recent, trained in distributions:
        trained = [share * (1 - missing_rate - unseen) for share in trained]
        whole = [*recent, missing, unknown], [*trained, missing_rate, unseen]
        if (psi := _psi(*whole, sizes)) is not None:
            indexes.append(psi)
            has_moved |= _is_large(psi, *whole, sizes) or _has_jumped(recent, trained, sizes)
    causes: list[Cause] = []
    if sizes.are_enough:
        causes += ["distribution"] if has_moved else []
        causes += [cause for cause, pair in rates.items() if _has_risen(cause, *pair, sizes)]
    now = {cause: rate for cause, (rate, _) in rates.items()}
    return FeatureDrift(
        name=feature.name,
        psi=max(indexes, default=None),
        status=_status(bool(causes), sizes),
        causes=causes,
        missing_rate=now.get("missing"),
        unknown_rate=now.get("unknown"),
        out_of_range_rate=now.get("out_of_range"),
        unseen_rate=now.get("unseen_words"),
        training_missing_rate=missing_rate,
        training_unseen_rate=feature.unseen_rate if isinstance(feature, TextInput) else None,
    )


def _unseen_level_rate(feature: AnyInput, training_rows: int) -> float:
    """Good and Turing's estimate: new rows bring new levels as often as training saw one once."""
    if not isinstance(feature, CategoryInput) or feature.pooled or not training_rows:
        return 0
    present = 1 - feature.missing_rate
    once = np.count_nonzero(np.array(feature.shares) * present * training_rows < 1.5)
    return min(int(once) / training_rows, present)


def _distributions(
    feature: AnyInput, bins: list[int], shares: list[float] | None = None
) -> list[tuple[list[int], list[float]]]:
    """Recent counts with training's shares, for whatever of the input can be compared."""
    if isinstance(feature, NumberInput) and not is_calendar(feature):
        return [(bins, shares or (feature.histogram.shares if feature.histogram else [1.0]))]
    if isinstance(feature, CategoryInput) and not is_calendar(feature):
        return [(bins, np.bincount(level_bins(feature), shares or feature.shares).tolist())]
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


def _psi(counts: Sequence[int], shares: Sequence[float], sizes: _Sizes) -> float | None:
    if not (rows := min(sum(counts), sizes.training_rows)):
        return None
    # Each share is padded by half a row of the smaller side, so that an empty bin is finite.
    recent, trained = np.array(counts) / sum(counts) + 0.5 / rows, np.array(shares) + 0.5 / rows
    return float((recent - trained) @ np.log(recent / trained))


def _is_large(psi: float, counts: Sequence[int], shares: Sequence[float], sizes: _Sizes) -> bool:
    """Without drift, psi / (1/n + 1/m) is chi-squared. This is Wilson and Hilferty's quantile."""
    freedom = max(sum(map(bool, shares)) - 1, 1)
    variance, z = 2 / (9 * freedom), NormalDist().inv_cdf(1 - _FALSE_ALARMS / sizes.inputs)
    quantile = freedom * (1 - variance + z * math.sqrt(variance)) ** 3
    chance = quantile * (1 / sum(counts) + 1 / sizes.training_rows) * sizes.design_effect
    return psi > max(_DRIFTED_PSI, chance)


def _has_jumped(counts: Sequence[int], shares: Sequence[float], sizes: _Sizes) -> bool:
    """Whether some bin's share has grown or shrunk severalfold."""
    pairs = ((count / sizes.rows, share) for count, share in zip(counts, shares, strict=True))
    return any(
        max(pair) >= max(_SEVERALFOLD * min(pair), _SMALLEST_SHARE)
        and _differ(*pair, sizes._replace(inputs=sizes.inputs * len(shares)))
        for pair in pairs
    )


def _has_risen(cause: Cause, rate: float, trained: float, sizes: _Sizes) -> bool:
    return rate >= trained * 1.25 + _SMALLEST_RISE[cause] and _differ(rate, trained, sizes)


def _differ(rate: float, trained: float, sizes: _Sizes) -> bool:
    """By the likelihood ratio of two rates against one. Its inverse bounds the p-value."""
    rows, training_rows, inputs, design_effect = sizes
    pooled = (rate * rows + trained * training_rows) / (rows + training_rows)
    log_ratio = rows * _divergence(rate, pooled) + training_rows * _divergence(trained, pooled)
    return log_ratio / design_effect > math.log(inputs / _FALSE_ALARMS)


def _divergence(rate: float, other: float) -> float:
    return sum(p * math.log(p / q) for p, q in ((rate, other), (1 - rate, 1 - other)) if p > 0)
