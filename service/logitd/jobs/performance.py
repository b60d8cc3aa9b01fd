"""How a version has done on real outcomes, against what training measured."""

import math
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from logitd.arrays import Z_95
from logitd.cores import in_parallel
from logitd.gam.covariance import Clusters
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
from logitd.training.metrics import Tally, report

_METHOD = "the recorded predictions, against the outcomes that were posted"
_ENOUGH_ROWS = 100
_STANDARD_ERRORS = 3
_SMALLEST_LOSS_RISE = 0.02  # as a share of the held-out log-loss
_SMALLEST_AUC_FALL = 0.01
_UNREPEATED = 0.99  # subjects for each prediction
_ROWS_AT_ONCE = 2**19
_DAY = 86_400 * 10**6
_LENGTHS = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo"}


def measure(archive: Archive, version: Version, options: PerformanceOptions) -> Performance:
    rows = _read(archive, version, options)
    length = options.period or _suitable_length(rows["time"])
    start = pl.col("time").cast(pl.Datetime("us")).dt.truncate(_LENGTHS[length]).cast(pl.Int64)
    by_start = rows.with_columns(start=start).partition_by("start", as_dict=True)
    labelled = rows["positive"].count()
    # Past so many rows, neighbouring scores are joined, which moves an AUC by under 1e-8.
    add_up = partial(_tally, version, _ROWS_AT_ONCE if labelled <= _ROWS_AT_ONCE else 2**14)
    periods, totals, reasons = [], [], []
    for (begins,), own in sorted(by_start.items()):
        pieces = list(own.drop_nulls("positive").iter_slices(_ROWS_AT_ONCE))
        tallies = list(in_parallel(add_up, pieces))
        metrics, status, reason = _judge(tallies, version)
        totals += tallies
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
    metrics, status, reason = _judge(totals, version)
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
    """A record's id is its subject. Where none comes twice, the rows need no groups."""
    positive, group = pl.col("outcome") == spell(version.positive), pl.col("id").hash()
    frames = [
        rows.select("time", "probability", positive=positive, group=group)
        for chunk, rows in archive.within(*bounds(options))
        if chunk.header == header_key(version)
    ]
    empty = pl.DataFrame(schema={"time": pl.Int64, "probability": pl.Float64, "positive": bool})
    if not frames:
        return empty
    table = pl.concat(frames).collect()
    subjects = table["group"].filter(table["positive"].is_not_null())
    return table.drop("group") if subjects.n_unique() > _UNREPEATED * len(subjects) else table


def _suitable_length(times: pl.Series) -> Literal["hour", "day", "week"]:
    days = np.ptp(times.to_numpy()) / _DAY if len(times) else 0
    return "hour" if days <= 2 else "day" if days <= 60 else "week"


def _tally(version: Version, most_scores: int, rows: pl.DataFrame) -> Tally:
    probabilities = rows["probability"].to_numpy().clip(1e-300, 1 - 2**-53)
    log_odds, positive = np.log(probabilities / (1 - probabilities)), rows["positive"].to_numpy()
    clusters = Clusters(
        rows["group"].to_numpy() if "group" in rows else None,
        rows["time"].to_numpy().astype(np.float64) if version.fit and version.fit.time else None,
    )
    tally = Tally.of(log_odds, positive, np.ones(len(rows)), version.threshold, clusters=clusters)
    return tally.coarsened(most_scores)


def _figures(metrics: Metrics | None) -> Figures | None:
    return Figures.model_validate(dict(metrics)) if metrics else None


def _latest(periods: list[Period], labelled_share: float) -> int | None:
    """The last period that can be judged. The first outcomes to arrive are seldom typical."""
    for place, period in reversed(list(enumerate(periods))):
        is_settled = period.rows >= (period.rows + period.pending) * labelled_share / 2
        if period.status != "too_few" and is_settled:
            return place
    return None


def _judge(tallies: list[Tally], version: Version) -> tuple[Metrics | None, Status, str]:
    """A figure is worse if it is so by a size that matters, and by more than both sides' error."""
    live, held_out = report(_METHOD, [Tally.join(tallies)]) if tallies else None, version.metrics
    if not live or live.rows < _ENOUGH_ROWS:
        count = live.rows if live else 0
        return live, "too_few", f"{count} predictions have an outcome, of {_ENOUGH_ROWS} needed."
    if not held_out or held_out.log_loss is None or live.log_loss is None:
        return live, "too_few", "The version has no held-out metrics to be compared with."
    held_out_rows = min(held_out.rows, version.rows or held_out.rows) or 1
    # A version that has no error of its own is taken to vary as much for each row.
    error = live.log_loss_std_error or 0
    like_live = error * math.sqrt(live.rows / held_out_rows)
    error = math.hypot(error, max(held_out.log_loss_std_error or 0, like_live))
    margin = max(_STANDARD_ERRORS * error, _SMALLEST_LOSS_RISE * held_out.log_loss)
    faults = []
    if live.log_loss > held_out.log_loss + margin:
        faults.append(f"Log-loss has risen from {held_out.log_loss:.3f} to {live.log_loss:.3f}.")
    if live.auc is not None and held_out.auc is not None:
        auc = (live.auc + held_out.auc) / 2
        error = math.sqrt(
            _auc_variance(auc, live, live.rows) + _auc_variance(auc, held_out, held_out_rows)
        )
        if live.auc < held_out.auc - max(_STANDARD_ERRORS * error, _SMALLEST_AUC_FALL):
            faults.append(f"AUC has fallen from {held_out.auc:.3f} to {live.auc:.3f}.")
    if faults:
        return live, "degraded", " ".join(faults)
    return live, "ok", "Neither log-loss nor AUC is clearly worse than on held-out rows."


def _auc_variance(auc: float, metrics: Metrics, rows: float) -> float:
    """What its interval says, which allows for dependent rows, or else Hanley and McNeil's formula.

    The larger is taken. The formula has the larger of its two terms for both outcomes.
    """
    placement, rate = max(auc / (2 - auc), 2 * auc**2 / (1 + auc)) - auc**2, metrics.base_rate or 0
    formula = placement * (1 / max(rows * rate, 1) + 1 / max(rows * (1 - rate), 1))
    width = (metrics.auc_high or 0) - (metrics.auc_low or 0)
    return max(formula, (width / 2 / Z_95) ** 2)
