"""Stored versions on a labelled table: one version's metrics, or two compared on the same rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
import polars as pl

from logitd.arrays import Floats, Mask, sigmoids
from logitd.cores import in_parallel
from logitd.errors import Invalid, TooLarge
from logitd.gam.blocks import pointwise
from logitd.gam.covariance import Clusters, mean_error
from logitd.model.evaluation import Comparison, Difference, Evaluation, GroupMetrics
from logitd.model.names import find_columns
from logitd.model.spelling import (
    Levels,
    Missing,
    fold,
    level_key,
    level_order,
    read_number,
    tidy_level,
)
from logitd.model.version import Note, Version
from logitd.options import CompareOptions, EvaluateOptions, LabelledOptions
from logitd.phrases import quote
from logitd.scoring.batch import Batch
from logitd.scoring.predictions import is_positive, threshold_of
from logitd.scoring.scorer import Scorer
from logitd.tables import dates
from logitd.tables.cells import Cells, read_cells, read_texts
from logitd.tables.predictions import Scored, TableScorer
from logitd.tables.table import Part, Table, no_rows
from logitd.training.metrics import Ranking, Tally, report
from logitd.training.prepare.columns import bad_weights, require_usual_weights
from logitd.training.prepare.outcomes import UNLABELLED, read_amount, split_counts
from logitd.training.prepare.selection import group_hashes
from logitd.training.recipe import WEIGHT_OPTIONS

_METHOD = "the table that was sent, scored by the stored version"
_MOST_GROUPS = 500
_NEGLIGIBLE = 1e-9  # a difference in log-loss that is only rounding


@dataclass(frozen=True)
class Labelled:
    """The rows of one part that can be used. One with counts may have become two."""

    log_odds: list[Floats]
    """From each version."""
    positive: Mask
    weights: Floats
    observations: Floats
    """The weight of one observation of each row."""
    clusters: Clusters
    extra: pl.Series | None
    read: int
    used: int


def present(name: object, table: Table) -> str | None:
    """How the table spells a column's name, if it has it."""
    wanted = fold(name) if isinstance(name, str) else None
    return next((column for column in table.names if fold(column) == wanted), None)


class LabelledTable:
    def __init__(
        self,
        scorers: Sequence[Scorer],
        table: Table,
        options: LabelledOptions,
        extra: str | None,
        target: str | None,
    ) -> None:
        """With no target, every row is used.

        The first version says what the outcomes are, and the newest that has any, what the weights,
        the group and the time are.
        """
        self._version, self._table = scorers[0].version, table
        self._target, self._extra = target, extra
        newest_first = sorted((one.version for one in scorers), key=lambda v: -v.version)
        weighted = (v.options for v in newest_first if v.options.keys() & set(WEIGHT_OPTIONS))
        stored = next(weighted, {})
        self._role = next((role for role in WEIGHT_OPTIONS if stored.get(role)), "weights")
        self._trained_with = stored.get(self._role)
        self.weights = present(self._trained_with, table)
        if options.weights:
            (self.weights,) = find_columns([options.weights], table.names, "The weights")
        fits = [version.fit for version in newest_first if version.fit]
        self._trained_group = next(([fit.group, *fit.traits] for fit in fits if fit.group), [])
        self._group = self._group_columns(options)
        time = next((fit.time for fit in fits if fit.time), None)
        self._is_series, self._time = bool(time), present(time, table)
        self._missing = scorers[0].missing
        extras = list(filter(None, [target, self.weights, extra, *self._group, self._time]))
        self._scorers = [TableScorer(one, table, options.on_unknown, extras) for one in scorers]

    def _group_columns(self, options: LabelledOptions) -> list[str]:
        if options.group:
            return find_columns([options.group], self._table.names, "The group")
        trained = [present(name, self._table) for name in self._trained_group]
        if trained and all(trained):
            return list(filter(None, trained))
        return list(filter(None, [(options.recorded and present("id", self._table)) or None]))

    def notes(self) -> Iterator[Note]:
        yield from self._table.notes
        if (name := self._trained_with) and not self.weights:
            message = f"The table has no column {quote(name)}, so every row counts once."
            yield Note(code="no_weights", column=name, message=message)
        if self._trained_group and not self._group:
            message = (
                f"The table has no column {quote(name := self._trained_group[0])}, so intervals "
                "take its rows as independent. If they come in groups, name the column in group=."
            )
            yield Note(code="no_group", column=name, message=message)

    def __iter__(self) -> Iterator[Labelled]:
        first_row = 0
        for scored in in_parallel(partial(_score, self._scorers), self._table.parts):
            yield self._label(scored, first_row)
            first_row += len(scored[0].batch)

    def _label(self, scored: list[Scored], first_row: int) -> Labelled:
        columns, read = {series.name: series for series in scored[0].extras}, len(scored[0].batch)
        has_counts = self._role != "weights" and self.weights is not None
        labels, weights = np.zeros(read), np.ones(read)
        if self._target:
            labels = _labels(self._version, columns[self._target], has_counts, first_row)
        if self.weights:
            weights = _weights(columns[self.weights], self._table.marks.get(self.weights))
        usable = (labels != UNLABELLED) & (weights > 0)
        for batch in (one.batch for one in scored):
            if batch.scorer.version.options.get("missing") == "drop":
                usable &= ~(batch.failed & _has_gap(batch))
        for one in scored:
            one.batch.require(usable, first_row=first_row)
        rows = np.flatnonzero(usable)
        labels, weights = labels[rows], weights[rows]
        if has_counts:
            are_trials = self._role == "trials"
            sources, labels, weights = split_counts(
                self._version.target, labels, weights, are_trials
            )
            rows = rows[sources]
        return Labelled(
            [one.batch.log_odds[rows] for one in scored],
            labels == 1,
            weights,
            np.ones(len(rows)) if has_counts else weights,
            self._clusters(columns, first_row, read).of_rows(rows),
            columns[self._extra].gather(rows) if self._extra else None,
            read,
            int(usable.sum()),
        )

    def _clusters(self, columns: dict[str, pl.Series], first_row: int, count: int) -> Clusters:
        """A series with no column for its time is taken to be in order."""
        groups = times = None
        if self._group:
            cells = [read_cells(columns[name], None, self._missing) for name in self._group]
            groups = group_hashes(cells, self._missing, first_row)
        if self._is_series:
            times = np.arange(first_row, first_row + count, dtype=np.float64)
        if self._time:
            times = self._times(read_cells(columns[self._time], None, self._missing))
        return Clusters(groups, times)

    def _times(self, cells: Cells) -> Floats:
        """Numbers as they are, or else dates. A row with no time counts as the earliest."""
        times = cells.numbers
        if times is None:
            times = dates.to_seconds(cells.texts, self._time_spelling)[cells.codes]
        return np.where(np.isnan(times), -np.inf, times)

    @cached_property
    def _time_spelling(self) -> str | None:
        return dates.file_spelling(self._table, str(self._time), None, self._missing)


def _score(scorers: list[TableScorer], part: Part) -> list[Scored]:
    return [scorer(part) for scorer in scorers]


def training_data_notes(versions: Sequence[Version], data_sha256: str | None) -> Iterator[Note]:
    for version in versions:
        if data_sha256 and data_sha256 == version.data_sha256:
            message = (
                f"This is the file that version {version.version} was trained on, so these figures "
                "flatter it. Its own metrics are out of sample. Send rows that it has not seen."
            )
            yield Note(code="training_data", message=message)


def _labels(version: Version, column: pl.Series, has_counts: bool, first_row: int) -> Floats:
    cells, missing = read_texts(column), Missing(version.na_values)
    outcomes = Levels(version.outcomes)
    labels: list[float] = []
    for code, text in enumerate(cells.texts.to_list()):
        label = UNLABELLED if text in missing else outcomes.find(text)
        is_amount = has_counts and version.positive == 1 and read_number(text) is not None
        if label is None and is_amount:
            labels.append(read_amount(version.target, text))
        elif label is None and not version.is_one_against_the_rest:
            row = first_row + int((cells.codes == code).argmax())
            detail = (
                f"The target is {quote(text)} in row {row + 1:,}, and this version knows only "
                f"{quote(version.positive)} and {quote(version.negative)}. Correct the row."
            )
            raise Invalid.about(column.name, "unknown_outcome", detail, row)
        else:
            labels.append(label or 0)
    return np.array(labels, np.float64)[cells.codes]


def _weights(column: pl.Series, mark: str | None) -> Floats:
    cells = read_cells(column, mark, Missing([]))
    if cells.numbers is None or not (cells.numbers >= 0).all():
        raise bad_weights(column.name)
    require_usual_weights(column.name, cells.numbers.max(initial=0))
    return cells.numbers


def _has_gap(batch: Batch) -> Mask:
    gaps = np.zeros(len(batch), np.bool_)
    for column in batch.columns:
        if (rows := column.in_state("missing")) is not None:
            gaps |= rows
    return gaps


def evaluate(
    scorer: Scorer, table: Table, options: EvaluateOptions, data_sha256: str | None = None
) -> Evaluation:
    """`data_sha256` is the hash of the upload, by which the training file is known."""
    version = scorer.version
    (target,) = find_columns([version.target], table.names, "The target")
    by = find_columns([options.by], table.names, "In by=, the column")[0] if options.by else None
    threshold = threshold_of(version, options)
    labelled = LabelledTable([scorer], table, options, by, target)
    total, groups, read, used = None, _Groups(by or "", scorer.missing), 0, 0
    for part in labelled:
        tally = _tally(part, slice(None), threshold)
        total = tally if total is None else total + tally
        if part.extra is not None:
            groups.add(part, part.extra, threshold)
        read, used = read + part.read, used + part.used
    if total is None or not used:
        raise no_rows(f"Rows need a value for the target, {quote(version.target)}.")
    return Evaluation(
        model=version.model,
        version=version.version,
        rows=used,
        dropped_rows=read - used,
        notes=[*training_data_notes([version], data_sha256), *labelled.notes()],
        metrics=report(_METHOD, [total]),
        groups=list(groups.metrics()) if by else None,
    )


def _tally(part: Labelled, rows: Mask | slice, threshold: float) -> Tally:
    log_odds, weights = part.log_odds[0][rows], part.weights[rows]
    observations, clusters = part.observations[rows], part.clusters.of_rows(rows)
    return Tally.of(log_odds, part.positive[rows], weights, threshold, observations, clusters)


class _Groups:
    """A tally for each value of a column. Spellings of one level are one value."""

    def __init__(self, name: str, missing: Missing) -> None:
        self._name, self._missing = name, missing
        self._shown: dict[str, str | None] = {}
        self._tallies: dict[str, Tally] = {}

    def add(self, part: Labelled, column: pl.Series, threshold: float) -> None:
        cells = read_texts(column)
        for code, text in enumerate(cells.texts.to_list()):
            key = "" if text in self._missing else level_key(text)
            self._shown.setdefault(key, tidy_level(text) if key else None)
            if len(self._shown) > _MOST_GROUPS:
                detail = f"Column {quote(self._name)} has over {_MOST_GROUPS} values."
                raise TooLarge("too_many_groups", f"{detail} Give by= a column with fewer.")
            tally = _tally(part, np.equal(cells.codes, code), threshold)
            self._tallies[key] = self._tallies[key] + tally if key in self._tallies else tally

    def metrics(self) -> Iterator[GroupMetrics]:
        for key in sorted(self._tallies, key=lambda key: (not key, level_order(key))):
            yield GroupMetrics(
                **dict(report(_METHOD, [self._tallies[key]])), value=self._shown[key]
            )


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
    clusters = Clusters.join([part.clusters for part in parts]).usable()
    difference = partial(_difference, observations, clusters)
    log_loss = difference(*(_log_loss(x, positive, weights) for x in (one, other)))
    auc = Difference(a=None, b=None, difference=None, low=None, high=None)
    if positive.any() and not positive.all():
        rankings = (Ranking.of(log_odds, positive, weights) for log_odds in (one, other))
        auc = difference(*((ranking.auc, ranking.influences()) for ranking in rankings))
    update = {"log_loss": log_loss, "auc": auc, "verdict": _verdict(log_loss)}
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
