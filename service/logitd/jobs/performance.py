"""How a version has done on real outcomes, against what training measured."""

import math
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Literal

import numpy as np
import polars as pl

from logitd.cores import in_parallel
from logitd.model.metrics import Metrics
from logitd.model.spelling import spell
from logitd.model.version import Version
from logitd.monitoring.records.answers import (
    Figures,
    Performance,
    Period,
    Status,
    as_moment,
    bounds,
)
from logitd.monitoring.records.archive import Archive
from logitd.monitoring.records.segments import header_key
from logitd.options import PerformanceOptions
from logitd.training.assess.metrics import Tally, report

_METHOD = "the recorded predictions, against the outcomes that were posted"
_ENOUGH_ROWS = 100
_STANDARD_ERRORS = 3
_SMALLEST_LOSS_RISE = 0.02  # as a share of the held-out log-loss
_SMALLEST_AUC_FALL = 0.01
_ROWS_AT_ONCE = 2**19
_DAY = 86_400 * 10**6
_LENGTHS = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo"}


@dataclass(frozen=True)
class _Sums:
    """Of some predictions that have outcomes."""

    tally: Tally
    squared_losses: float

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(self.tally + other.tally, self.squared_losses + other.squared_losses)


def measure(archive: Archive, version: Version, options: PerformanceOptions) -> Performance:
    rows = _read(archive, version, options)
    length = options.period or _suitable_length(rows["time"])
    start = pl.col("time").cast(pl.Datetime("us")).dt.truncate(_LENGTHS[length]).cast(pl.Int64)
    by_start = rows.with_columns(time=start).partition_by("time", as_dict=True)
    labelled = rows["positive"].count()
    # Past so many rows, neighbouring scores are joined, which moves an AUC by under 1e-8.
    add_up = partial(_sums, version, _ROWS_AT_ONCE if labelled <= _ROWS_AT_ONCE else 2**14)
    periods, totals, reasons = [], [], []
    for (begins,), own in sorted(by_start.items()):
        pieces = list(own.drop_nulls("positive").iter_slices(_ROWS_AT_ONCE))
        sums = reduce(add, in_parallel(add_up, pieces)) if pieces else None
        metrics, status, reason = _judge(sums, version)
        totals += [sums] if sums else []
        reasons.append(reason)
        periods.append(
            Period(
                **dict(_figures(metrics) or Figures()),
                start=as_moment(begins, "seconds"),
                rows=own["positive"].count(),
                pending=own["positive"].null_count(),
                status=status,
                mean_probability=own.select(pl.mean("probability")).item(),
            )
        )
    metrics, status, reason = _judge(reduce(add, totals) if totals else None, version)
    latest = _latest(periods, labelled / max(len(rows), 1))
    if status == "ok" and latest is not None and periods[latest].status == "degraded":
        status, reason = (
            "degraded",
            f"In the {length} from {periods[latest].start}: {reasons[latest]}",
        )
    return Performance(
        model=version.model,
        version=version.version,
        status=status,
        reason=reason,
        rows=labelled,
        pending=len(rows) - labelled,
        metrics=metrics,
        held_out=_figures(version.metrics),
        period=length,
        periods=periods,
    )


def _read(archive: Archive, version: Version, options: PerformanceOptions) -> pl.DataFrame:
    frames = [
        rows.select("time", "probability", positive=pl.col("outcome") == spell(version.positive))
        for chunk, rows in archive.within(*bounds(options))
        if chunk.header == header_key(version)
    ]
    empty = pl.DataFrame(schema={"time": pl.Int64, "probability": pl.Float64, "positive": bool})
    return pl.concat(frames).collect() if frames else empty


def _suitable_length(times: pl.Series) -> Literal["hour", "day", "week"]:
    days = np.ptp(times.to_numpy()) / _DAY if len(times) else 0
    return "hour" if days <= 2 else "day" if days <= 60 else "week"


def _sums(version: Version, most_scores: int, rows: pl.DataFrame) -> _Sums:
    probabilities = rows["probability"].to_numpy().clip(1e-300, 1 - 2**-53)
    positive = rows["positive"].to_numpy()
    log_odds = np.log(probabilities / (1 - probabilities))
    losses = np.log(np.where(positive, probabilities, 1 - probabilities))
    tally = Tally.of(log_odds, positive, np.ones(len(rows)), version.threshold)
    return _Sums(tally.coarsened(most_scores), float(losses @ losses))


def _figures(metrics: Metrics | None) -> Figures | None:
    return Figures.model_validate(dict(metrics)) if metrics else None


def _latest(periods: list[Period], labelled_share: float) -> int | None:
    """The last period that can be judged. The first outcomes to arrive are seldom typical."""
    for place, period in reversed(list(enumerate(periods))):
        is_settled = period.rows >= (period.rows + period.pending) * labelled_share / 2
        if period.status != "too_few" and is_settled:
            return place
    return None


def _judge(sums: _Sums | None, version: Version) -> tuple[Metrics | None, Status, str]:
    """A figure is worse if it is so by a size that matters, and by more than both sides' error."""
    live, held_out = report(_METHOD, [sums.tally]) if sums else None, version.metrics
    if not sums or not live or live.rows < _ENOUGH_ROWS:
        count = live.rows if live else 0
        return live, "too_few", f"{count} predictions have an outcome, of {_ENOUGH_ROWS} needed."
    if not held_out or held_out.log_loss is None or live.log_loss is None:
        return live, "too_few", "The version has no held-out metrics to be compared with."
    held_out_rows = min(held_out.rows, version.rows or held_out.rows) or 1
    variance = max(sums.squared_losses / live.rows - live.log_loss**2, 0)
    error = math.sqrt(variance * (1 / live.rows + 1 / held_out_rows))
    margin = max(_STANDARD_ERRORS * error, _SMALLEST_LOSS_RISE * held_out.log_loss)
    faults = []
    if live.log_loss > held_out.log_loss + margin:
        faults.append(f"Log-loss has risen from {held_out.log_loss:.3f} to {live.log_loss:.3f}.")
    if live.auc is not None and held_out.auc is not None:
        sides = (live.rows, live.base_rate or 0), (held_out_rows, held_out.base_rate or 0)
        auc = (live.auc + held_out.auc) / 2
        error = math.sqrt(sum(_auc_variance(auc, n * rate, n * (1 - rate)) for n, rate in sides))
        if live.auc < held_out.auc - max(_STANDARD_ERRORS * error, _SMALLEST_AUC_FALL):
            faults.append(f"AUC has fallen from {held_out.auc:.3f} to {live.auc:.3f}.")
    if faults:
        return live, "degraded", " ".join(faults)
    return live, "ok", "Neither log-loss nor AUC is clearly worse than on held-out rows."


def _auc_variance(auc: float, positives: float, negatives: float) -> float:
    """Hanley and McNeil's formula, with the larger of its two terms for both outcomes."""
    placement = max(auc / (2 - auc), 2 * auc**2 / (1 + auc)) - auc**2
    return placement * (1 / max(positives, 1) + 1 / max(negatives, 1))
