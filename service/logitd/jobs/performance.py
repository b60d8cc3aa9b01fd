"""How a version has done on real outcomes, against what training measured."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from scipy.special import entr, logit

from logitd.cores import in_parallel
from logitd.gam.covariance import PERIODS, Clusters
from logitd.model.metrics import Metrics
from logitd.model.version import Version
from logitd.monitoring.records.answers import Figures, Performance, Period, Status
from logitd.monitoring.records.archive import Archive
from logitd.monitoring.records.feed import Feed
from logitd.monitoring.records.folder import ALWAYS, DAY, as_moment, bounds
from logitd.monitoring.stability import is_calendar
from logitd.options import PerformanceOptions
from logitd.training.dependence import likeness
from logitd.training.metrics import Ranking, Tally, report

_METHOD = "the recorded predictions, against the outcomes that were posted"
_ENOUGH_ROWS, _ENOUGH_OF_EACH = 100, 10
_WINDOWS = [_ENOUGH_ROWS * 2**doublings for doublings in range(11)]
"""How many of the latest outcomes are judged apart from the others."""
_FIRST_OUTCOMES = 1000
_STANDARD_ERRORS = 3.2
"""A report takes several looks. At this margin they are wrong under 1% of the time together."""
_SMALLEST_LOSS_RISE = 0.02  # as a share of the held-out log-loss
_SMALLEST_AUC_FALL = 0.01
_ROWS_AT_ONCE, _SAMPLE_ROWS = 2**19, 50_000
_LENGTHS = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo"}
_TIME = pl.col("time")


class Verdict(NamedTuple):
    status: Status
    reason: str
    metrics: Metrics | None


def measure(archive: Archive, version: Version, options: PerformanceOptions) -> Performance:
    span, held_out = bounds(options), version.metrics
    has_reference = held_out is not None and held_out.log_loss is not None
    # A version that training did not measure has its first outcomes, whatever the span.
    feed = Feed(archive, version, span if has_reference else ALWAYS)
    rows, is_settled = feed.scores(), feed.settled_until() > _TIME
    judge = Judge(version, is_series(rows, [version]), held_out)
    if not has_reference:
        judge = judge.by_first_outcomes(rows.filter(is_settled))
        rows = rows.filter(_TIME.is_between(*span, closed="left"))

    status, reason, metrics = _overall(judge, rows.filter(is_settled), rows.filter(~is_settled))
    if len(rows) and (last := feed.stopped_at(rows["time"][-1])):
        status = "stale"
        reason = (
            f"Predictions go on, and no outcome has come since {as_moment(last, 'seconds')}. "
            f"Check what posts them. {reason}"
        )
    length = options.period or _suitable_length(rows["time"])
    return Performance(
        model=version.model,
        version=version.version,
        status=status,
        reason=reason,
        rows=rows["positive"].count(),
        pending=rows["positive"].null_count(),
        metrics=metrics,
        held_out=_figures(judge.reference) if judge.reference else None,
        period=length,
        periods=list(_periods(judge, rows, length)),
    )


def is_series(rows: pl.DataFrame, versions: Sequence[Version]) -> bool:
    """Whether records depend on each other by time, as training found or their residuals show."""
    if any(version.fit and version.fit.time for version in versions):
        return True
    rows = rows.drop_nulls("positive")
    if len(rows := rows.gather_every(len(rows) // _SAMPLE_ROWS + 1)) < _ENOUGH_ROWS:
        return False
    residuals = (rows["positive"] - rows["probability"]).to_numpy()
    periods = rows["time"].search_sorted(rows["time"]).to_numpy().astype(np.intp) * PERIODS
    subjects = rows["id"].rank("dense").to_numpy().astype(np.intp) if "id" in rows else None
    alike = likeness(residuals - residuals.mean(), periods // len(rows), subjects)
    return alike.is_clear()


@dataclass(frozen=True)
class Judge:
    """Measures some of a version's records, and says whether they are worse than the reference."""

    version: Version
    is_series: bool
    reference: Metrics | None
    reference_until: int = 0
    """Where the reference is the version's first outcomes: the time at which those end."""

    def by_first_outcomes(self, rows: pl.DataFrame) -> "Judge":
        """With the first thousand as the reference, or the first half of fewer."""
        times = rows.drop_nulls("positive")["time"]
        if len(times) < 2 * _ENOUGH_ROWS:
            return Judge(self.version, self.is_series, None)
        until = times[min(_FIRST_OUTCOMES, len(times) // 2) - 1] + 1
        first = self._metrics(rows.filter(until > _TIME))
        return Judge(self.version, self.is_series, first, until)

    def __call__(self, rows: pl.DataFrame) -> Verdict:
        live, reference = self._metrics(rows), self.reference
        if not live or live.rows < _ENOUGH_ROWS:
            reason = f"{live.rows if live else 0} predictions have an outcome, of {_ENOUGH_ROWS}"
            return Verdict("too_few", f"{reason} needed.", live)
        pending = f"the {rows['positive'].null_count():,} outcomes that are pending"
        is_open = rows["positive"].has_nulls()
        if not reference or rows["time"][-1] < self.reference_until:
            reason = "With no held-out metrics, later outcomes will be compared with these."
            status: Status = "waiting" if is_open and live.auc is None else "too_few"
            return Verdict(status, reason, live)

        if any(map(is_calendar, self.version.features)):
            reference = _in_season(reference, rows)
        fall, rise = self._auc_fall(live, reference), self._loss_rise(live, reference)
        # An AUC stays the same whichever outcome comes first, and a log-loss does not.
        if rise and not fall and is_open and not self._loss_rise(live, reference, rows):
            return Verdict("waiting", f"{rise} That could be explained by {pending}.", live)
        if fall or rise:
            return Verdict("degraded", f"{rise} {fall}".strip(), live)
        if is_open and live.auc is None:
            return Verdict("waiting", f"All outcomes so far are alike. Wait for {pending}.", live)
        against = "its first outcomes" if self.reference_until else "held-out rows"
        return Verdict("ok", f"Neither log-loss nor AUC is clearly worse than on {against}.", live)

    def _loss_rise(self, live: Metrics, before: Metrics, rows: pl.DataFrame | None = None) -> str:
        """With `rows`, it is of the log-loss that their pending outcomes could still bring."""
        assert live.log_loss is not None
        assert before.log_loss is not None
        loss = live.log_loss if rows is None else _loss_once_complete(rows, live.log_loss)
        size = live.rows / self._size(before)
        margin = _margin(live.log_loss_std_error, before.log_loss_std_error, size)
        if loss <= before.log_loss + max(margin, _SMALLEST_LOSS_RISE * before.log_loss):
            return ""
        return f"Log-loss has risen from {before.log_loss:.3f} to {loss:.3f}."

    def _auc_fall(self, live: Metrics, before: Metrics) -> str:
        rarer = live.rows * _rarer_share(live)
        if live.auc is None or before.auc is None or rarer < _ENOUGH_OF_EACH:
            return ""
        size = rarer / max(self._size(before) * _rarer_share(before), 1)
        margin = _margin(live.auc_error, before.auc_error, size)
        if live.auc >= before.auc - max(margin, _SMALLEST_AUC_FALL):
            return ""
        return f"AUC has fallen from {before.auc:.3f} to {live.auc:.3f}."

    def _size(self, reference: Metrics) -> float:
        """In rows, where its own count may be a total weight."""
        return min(reference.rows, self.version.rows or math.inf) or 1

    def _metrics(self, rows: pl.DataFrame) -> Metrics | None:
        if (rows := rows.drop_nulls("positive")).is_empty():
            return None
        # Past so many rows, neighbouring scores are joined, which moves an AUC by under 1e-8.
        add_up = partial(self._tally, _ROWS_AT_ONCE if len(rows) <= _ROWS_AT_ONCE else 2**14)
        tallies = in_parallel(add_up, list(rows.iter_slices(_ROWS_AT_ONCE)))
        return report(_METHOD, [Tally.join(list(tallies))])

    def _tally(self, most_scores: int, rows: pl.DataFrame) -> Tally:
        log_odds = logit(rows["probability"].to_numpy().clip(1e-300, 1 - 2**-53))
        clusters = Clusters(
            rows["id"].to_numpy() if "id" in rows else None,
            rows["time"].to_numpy().astype(np.float64) if self.is_series else None,
        )
        positive, weights = rows["positive"].to_numpy(), np.ones(len(rows))
        tally = Tally.of(log_odds, positive, weights, self.version.threshold, clusters=clusters)
        return tally.coarsened(most_scores)


def _in_season(reference: Metrics, rows: pl.DataFrame) -> Metrics:
    """One hour or month may be harder than the year. It need be no better than was forecast."""
    chances = rows["probability"].gather_every(len(rows) // _SAMPLE_ROWS + 1).to_numpy()
    chances = chances.clip(1e-15, 1 - 1e-15)
    loss = max(float(np.mean(entr(chances) + entr(1 - chances))), reference.log_loss or 0)
    auc = min(Ranking(np.array([chances, chances, 1 - chances])).auc, reference.auc or 0)
    return reference.model_copy(update={"log_loss": loss, "auc": auc})


def _margin(live_error: float | None, reference_error: float | None, size: float) -> float:
    """What chance allows between two figures, where the live one has `size` times the rows.

    An error from few rows is unsteady, so each side varies at least as much per row as the other.
    """
    per_row = max((live_error or 0) * math.sqrt(size), reference_error or 0)
    return _STANDARD_ERRORS * per_row * math.sqrt(1 + 1 / size)


def _rarer_share(metrics: Metrics) -> float:
    return min(rate := metrics.base_rate or 0, 1 - rate)


def _loss_once_complete(rows: pl.DataFrame, loss_so_far: float) -> float:
    """If the pending outcomes brought the count of positives as near as they can to forecast."""
    pending = rows.filter(pl.col("positive").is_null())["probability"].to_numpy()
    pending = pending.clip(1e-15, 1 - 1e-15)
    to_come = rows["probability"].to_numpy().sum() - rows["positive"].sum()
    chances = (pending * to_come / pending.sum()).clip(0, 1)
    loss = -chances @ np.log(pending) - (1 - chances) @ np.log1p(-pending)
    return float(loss_so_far * rows["positive"].count() + loss) / len(rows)


def _overall(judge: Judge, settled: pl.DataFrame, early: pl.DataFrame) -> Verdict:
    """That of the settled records, unless the latest of them, or the others, are degraded."""
    whole = judge(settled)
    if whole.status == "too_few" and early["positive"].count():
        return judge(pl.concat([settled, early]))
    if whole.status == "degraded":
        return whole
    times = settled.drop_nulls("positive")["time"]
    starts = dict.fromkeys(times[-size] for size in _WINDOWS if size < len(times))
    windows = [settled.slice(settled["time"].search_sorted(at)) for at in starts if at > times[0]]
    for window in [*reversed(windows), early]:
        if (recent := judge(window)).status == "degraded":
            since = as_moment(window["time"][0], "seconds")
            reason = (
                f"In the {window['positive'].count():,} outcomes since {since}: {recent.reason}"
            )
            return Verdict("degraded", reason, whole.metrics)
    if count := early["positive"].count():
        left_out = f"{count:,} early outcomes are left out until those beside them have come."
        return whole._replace(reason=f"{whole.reason} {left_out}")
    return whole


def _suitable_length(times: pl.Series) -> Literal["hour", "day", "week"]:
    days = (times[-1] - times[0]) / DAY if len(times) else 0
    return "hour" if days <= 2 else "day" if days <= 60 else "week"


def _periods(judge: Judge, rows: pl.DataFrame, length: str) -> Iterator[Period]:
    start = _TIME.cast(pl.Datetime("us")).dt.truncate(_LENGTHS[length]).cast(pl.Int64)
    for (begins,), own in rows.group_by(start, maintain_order=True):
        status, _, metrics = judge(own)
        yield Period(
            **dict(_figures(metrics) if metrics else Figures()),
            start=as_moment(begins, "seconds"),
            pending=own["positive"].null_count(),
            status=status,
            mean_probability=own["probability"].to_numpy().mean(),
        )


def _figures(metrics: Metrics) -> Figures:
    return Figures.model_validate(dict(metrics))
