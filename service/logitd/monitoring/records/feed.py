"""How a model's outcomes arrive: up to which time they are complete, and whether they have stopped.

Both are read from the records of all versions, as one feed serves them all. Nothing is assumed of
its pace. It is compared with its own past.
"""

from functools import cached_property
from itertools import compress

import numpy as np
import polars as pl

from logitd.arrays import Codes, Floats
from logitd.model.version import Version
from logitd.monitoring.records.archive import Archive
from logitd.monitoring.records.folder import ALWAYS, DAY

_COHORT_ROWS, _MOST_COHORTS = 100, 1000
_COMPLETE = 0.95  # of the usual share of predictions that get an outcome
_STANDARD_ERRORS = 3
_FAR_SCARCER = 4
_DELIVERIES_FOR_A_PACE = 3
_GAPS_OF_SILENCE = 1.5
_MISSED_OUTCOMES = 20
_UNREPEATED = 0.99  # subjects for each prediction


class Feed:
    def __init__(self, archive: Archive, of: Version | None, span: tuple[int, int]) -> None:
        """The same scan gives the `scores` of a span, of one version or of all."""
        self._recording, self._negative_until = archive.recording, archive.negative_until
        self._rows = archive.scores(of, span)
        self._posted = self._rows.select("time", "outcome_time").drop_nulls()

    def scores(self) -> pl.DataFrame:
        """A record's id is its subject. Where none comes twice, the rows need no `id`."""
        rows = self._rows.drop("outcome_time").drop_nulls("id")
        subjects = rows["id"].filter(rows["positive"].is_not_null())
        return rows.drop("id") if subjects.n_unique() > _UNREPEATED * len(subjects) else rows

    @cached_property
    def silent_since(self) -> int | None:
        """The last delivery, if the feed has stopped and its silence would pass for negatives."""
        if not self._negative_until or self._posted.is_empty():
            return None
        return self.stopped_at(self._rows["time"][-1])

    def settled_until(self) -> int:
        """Later predictions have had only their early outcomes, such as the positive ones.

        Outcomes that are incomplete but typical bias nothing, and count as settled.
        """
        if self.silent_since:  # only the predictions whose days had passed by then are complete
            return self._recording.negative_until(self.silent_since)
        if not self._rows["positive"].has_nulls() or self._posted.is_empty():
            return ALWAYS[1]
        spans = [(self._negative_until, ALWAYS[1])] if self._negative_until else self._open_spans()
        time = pl.col("time")
        if _lacks_an_outcome(earlier := self._rows.filter(time < spans[-1][0])):
            return int(earlier["time"][0])
        for since, until in spans:
            if not _is_typical(self._rows.filter(time.is_between(since, until, closed="left"))):
                return since
        return ALWAYS[1]

    def stopped_at(self, latest_prediction: int) -> int | None:
        """The last delivery, if the silence since is the longest yet and outcomes were due."""
        deliveries = self._posted["outcome_time"].unique().sort().to_numpy()
        if not len(deliveries):
            return None
        times, gaps = self._rows["time"].to_numpy(), np.diff(deliveries)
        first_wait = deliveries[0] - times[0]
        # One delivery may come as several requests, which show no pace.
        if len(deliveries) < _DELIVERIES_FOR_A_PACE or gaps.sum() < min(first_wait, DAY):
            gaps = np.append(gaps, [first_wait, DAY])
        silence, gap = latest_prediction - deliveries[-1], gaps.max()
        # Had the feed gone on as it did, it would have got this much further.
        reached = self._posted["time"][-1]
        answered, due = times.searchsorted([reached, reached + silence - gap // 2], side="right")
        missed = (due - answered) * len(self._posted) / answered
        has_stopped = silence > _GAPS_OF_SILENCE * gap and missed >= _MISSED_OUTCOMES
        return int(deliveries[-1]) if has_stopped else None

    def _open_spans(self) -> list[tuple[int, int]]:
        """The times whose outcomes are scarcer than is usual, and may still come.

        The last has no end. Others lie before predictions that got their outcomes promptly.
        """
        time, posted = pl.col("time"), self._posted["time"]
        rows = self._rows.filter(time.is_between(posted[0], posted[-1]))
        cohort = time.search_sorted(time) // max(_COHORT_ROWS, len(rows) // _MOST_COHORTS)
        starts, ends, sizes, outcomes = (
            rows.group_by(cohort=cohort, maintain_order=True)
            .agg(time.first().alias("start"), time.last(), pl.len(), pl.col("positive").count())
            .filter(pl.col("positive") > 0)
            .drop("cohort")
            .to_numpy()
            .T
        )
        least = _COMPLETE * _usual_share(sizes, outcomes)
        is_complete = outcomes >= sizes * least - _chance(sizes, least)
        since = np.maximum([0, *ends[is_complete] + 1], self._overdue_until())
        spans = zip(since.tolist(), [*starts[is_complete].tolist(), ALWAYS[1]], strict=True)
        skipped = np.diff(np.flatnonzero([True, *is_complete, False, True])) > 1
        return list(compress(spans, skipped))

    def _overdue_until(self) -> int:
        """An outcome that has taken a day longer than any other did is not coming."""
        times, posted_at = self._posted.to_numpy().T
        return int(posted_at.max() - (posted_at - times).max()) - DAY


def _usual_share(sizes: Codes, outcomes: Codes) -> float:
    """The share that gets an outcome: the highest in the oldest cohorts, or in the newest."""
    newest, known = sizes[::-1].cumsum(), outcomes[::-1].cumsum()
    surely = (known - _chance(newest, known / newest)) / newest
    return float(max((outcomes.cumsum() / sizes.cumsum()).max(), surely.max()))


def _chance(sizes: Codes, share: Floats | float) -> Floats:
    """How far chance may move the number of outcomes in so many predictions."""
    margins: Floats = _STANDARD_ERRORS * np.sqrt(sizes * share * (1 - share))
    return margins


def _is_typical(rows: pl.DataFrame) -> bool:
    """Whether the outcomes that have come hold as many positives as were forecast for them."""
    known = rows.drop_nulls("positive")
    forecast = known["probability"].to_numpy()
    surplus = known["positive"].sum() - forecast.sum()
    return bool(surplus**2 <= _STANDARD_ERRORS**2 * (forecast @ (1 - forecast)))


def _lacks_an_outcome(rows: pl.DataFrame) -> bool:
    """Whether one outcome is far scarcer than was forecast, and most of it could be pending."""
    if not (pending := rows["positive"].null_count()) or _is_typical(rows):
        return False
    positive, chances = rows["positive"], rows["probability"].to_numpy()
    is_known = positive.is_not_null().to_numpy()
    return any(
        count * _FAR_SCARCER < forecast[is_known].sum() and forecast.sum() - count < 2 * pending
        for count, forecast in ((positive.sum(), chances), ((~positive).sum(), 1 - chances))
    )
