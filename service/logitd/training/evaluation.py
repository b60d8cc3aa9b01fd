"""Stored versions on a labelled table: one version's metrics, or two compared on the same rows."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Literal

import numpy as np
import polars as pl

from logitd.arrays import Codes, Floats, Mask, sigmoids
from logitd.cores import in_parallel
from logitd.errors import Invalid, TooLarge
from logitd.gam.blocks import pointwise
from logitd.gam.covariance import Clusters, mean_error
from logitd.model.evaluation import Band, Comparison, Difference, Evaluation, GroupMetrics
from logitd.model.points import Scale
from logitd.model.spelling import (
    Levels,
    Missing,
    find_columns,
    fold,
    level_key,
    level_order,
    read_number,
    spell,
    tidy_level,
)
from logitd.model.version import ROW_ORDER, Note, Version
from logitd.monitoring.stability import TableStability
from logitd.options import CompareOptions, EvaluateOptions, LabelledOptions
from logitd.phrases import counted, quote
from logitd.scoring.batch import Batch, is_positive, threshold_of
from logitd.scoring.scorer import Scorer
from logitd.tables import dates
from logitd.tables.cells import Cells, read_cells, read_texts
from logitd.tables.predictions import Scored, TableScorer
from logitd.tables.table import Part, Table, no_rows
from logitd.training.metrics import Ranking, Tally, bands, label_rate_interval, report
from logitd.training.prepare.columns import bad_weights, require_usual_weights
from logitd.training.prepare.outcomes import UNLABELLED, read_amount, split_counts
from logitd.training.prepare.selection import group_hashes
from logitd.training.recipe import WEIGHT_OPTIONS

_METHOD = "the table that was sent, scored by the stored version"
_MOST_GROUPS = 500
_MOST_UNCUT = 24
"""A number with no more values than this, such as an hour or a month, has a group for each."""
_MOST_MOVED = 0.05
"""The share of the rows that may change their band for the sake of a round edge."""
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
    by: list[pl.Series]
    used: int
    batch: Batch
    """All the part's rows, as the first version scored them."""
    batch_weights: Floats
    refused: Mask
    """Those of the batch that would be used, if they could be scored."""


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
        target: str | None,
        by: Sequence[str] = (),
    ) -> None:
        """With no target, every row is used.

        The first version says what the outcomes are, and the newest that has any, what the weights,
        the group and the time are.
        """
        self._version, self._table = scorers[0].version, table
        self._target, self._by = target, by
        self._skips_refused = isinstance(options, CompareOptions) and options.skip_refused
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
        time = present(ROW_ORDER, table) or next((fit.time for fit in fits if fit.time), None)
        self._is_series, self._time = bool(time), present(time, table)
        self._missing = scorers[0].missing
        extras = list(filter(None, [target, self.weights, *by, *self._group, self._time]))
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
        for one in scored:
            if one.batch.scorer.version.options.get("missing") == "drop":
                usable &= ~(one.batch.failed & _has_gap(one.batch))
        batch, batch_weights = scored[0].batch, weights
        refused = usable & batch.failed
        if self._skips_refused:
            refused |= usable & scored[1].batch.failed
        elif len(scored) > 1:  # a version must not win a comparison by refusing the hard rows
            for one in scored:
                one.batch.require(usable, first_row=first_row)
        rows = np.flatnonzero(usable := usable & ~refused)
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
            [columns[name].gather(rows) for name in self._by],
            int(usable.sum()),
            batch,
            batch_weights,
            refused,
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
    by = list(dict.fromkeys(find_columns(options.by, table.names, "In by=, the column")))
    codes = find_columns(options.categorical, table.names, "In categorical=, the column")
    codes += [feature.name for feature in version.features if feature.type == "category"]
    threshold, uncut = threshold_of(version, options), set(map(fold, codes))
    groups = [_Groups(name, table, scorer.missing, threshold, fold(name) in uncut) for name in by]
    labelled = LabelledTable([scorer], table, options, target, by)
    stability, refusals = TableStability(version), _Refusals()
    total, read, used = None, 0, 0
    for part in labelled:
        tally = _tally(part, slice(None), threshold)
        total = tally if total is None else total + tally
        for grouping, column in zip(groups, part.by, strict=True):
            grouping.add(part, column)
        stability.add(part.batch, part.batch_weights)
        refusals.add(part, first_row=read)
        read, used = read + len(part.batch), used + part.used
    if not used and (cause := next(refusals.notes(), None)):
        raise Invalid.about(cause.column, "invalid_feature", f"No row is left. {cause.message}")
    if total is None or not used:
        raise no_rows(f"Rows need a value for the target, {quote(version.target)}.")
    return Evaluation(
        model=version.model,
        version=version.version,
        rows=used,
        dropped_rows=read - used - refusals.rows,
        refused_rows=refusals.rows,
        notes=[*refusals.notes(), *training_data_notes([version], data_sha256), *labelled.notes()],
        metrics=report(_METHOD, [total]),
        bands=[_with_scores(band, scorer.scale) for band in bands(total, 10)],
        stability=stability.report(),
        groups=[group for grouping in groups for group in grouping.metrics()] if by else None,
    )


def _with_scores(band: Band, scale: Scale | None) -> Band:
    scores = scale and (scale.score_at(band.high), scale.score_at(band.low))
    return band.model_copy(update={"scores": scores})


def _tally(part: Labelled, rows: Mask | slice, threshold: float) -> Tally:
    log_odds, weights = part.log_odds[0][rows], part.weights[rows]
    observations, clusters = part.observations[rows], part.clusters.of_rows(rows)
    return Tally.of(log_odds, part.positive[rows], weights, threshold, observations, clusters)


class _Refusals:
    """The rows that could not be scored, by the input at fault."""

    def __init__(self) -> None:
        self.rows = 0
        self._counts = Counter[str]()
        self._examples: dict[str, str] = {}

    def add(self, part: Labelled, first_row: int) -> None:
        self.rows += int(part.refused.sum())
        for name, _, _, failed in part.batch.remarks("error"):
            if rows := np.flatnonzero(failed & part.refused).tolist():
                faults = part.batch.problem(rows[0]).errors
                cause = next(x["message"] for x in faults if x["column"] == name)
                self._examples.setdefault(name, f"row {first_row + rows[0] + 1:,}, {cause}")
                self._counts[name] += len(rows)

    def notes(self) -> Iterator[Note]:
        for name, rows in self._counts.most_common():
            message = (
                f"The metrics leave out {counted(rows, 'row')} whose {quote(name)} was refused. "
                f"In {self._examples[name]}"
            )
            yield Note(code="refused_rows", column=name, message=message)


class _Groups:
    """A tally for each value of a column, or band of a number. A level's spellings are one."""

    def __init__(
        self, name: str, table: Table, missing: Missing, threshold: float, is_category: bool
    ) -> None:
        self._name, self._missing, self._threshold = name, missing, threshold
        self._read = partial(read_cells, mark=table.marks.get(name), missing=missing)
        self._edges = [] if is_category else self._fifths(table)
        ends = list(map(spell, self._edges))
        between = [f"{low} to under {high}" for low, high in pairwise(ends)]
        self._bands = [f"under {ends[0]}", *between, f"{ends[-1]} or more"] if ends else []
        self._shown = {level_key(band): band for band in self._bands}
        self._tallies: dict[str, Tally] = {}

    def _fifths(self, table: Table) -> list[float]:
        """Round numbers that cut the column into about five equal bands, if it has many numbers."""
        sample = [np.zeros(0)]
        for part in table.parts:
            numbers = self._read(part.read([self._name], {self._name}).to_series()).numbers
            if numbers is not None:
                sample.append(np.sort(numbers[~np.isnan(numbers)])[:: len(table.parts)].copy())
        if len(distinct := np.unique(numbers := np.concatenate(sample))) <= _MOST_UNCUT:
            return []
        # The lowest value gets a band to itself if it fills one, as an amount of 0 may.
        edges = np.quantile(numbers, [0.2, 0.4, 0.6, 0.8], method="higher").clip(min=distinct[1])
        gaps = np.diff(np.unique([distinct[0], *edges]))
        digits = [1 - math.floor(math.log10(gap)) for gap in np.minimum(gaps, [*gaps[1:], np.inf])]
        return list(map(partial(_round_edge, numbers), np.unique(edges).tolist(), digits))

    def _values(self, column: pl.Series) -> tuple[list[str], Codes]:
        """The distinct ones, and each row's index among them."""
        cells = self._read(column) if self._bands else read_texts(column)
        if cells.numbers is None:
            return cells.texts.to_list(), cells.codes
        codes = np.searchsorted(self._edges, cells.numbers, side="right")
        codes[np.isnan(cells.numbers)] = cells.codes.astype(np.intp) + len(self._bands)
        return [*self._bands, *cells.texts], codes

    def add(self, part: Labelled, column: pl.Series) -> None:
        texts, codes = self._values(column)
        for code in np.unique(codes).tolist():
            key = "" if texts[code] in self._missing else level_key(texts[code])
            self._shown.setdefault(key, tidy_level(texts[code]))
            if len(self._shown) > _MOST_GROUPS:
                detail = f"Column {quote(self._name)} has over {_MOST_GROUPS} values."
                raise TooLarge("too_many_groups", f"{detail} Give by= a column with fewer.")
            tally = _tally(part, codes == code, self._threshold)
            self._tallies[key] = self._tallies[key] + tally if key in self._tallies else tally

    def metrics(self) -> Iterator[GroupMetrics]:
        """Bands come first, and missing values last."""
        keys, count = list(self._shown), len(self._bands)
        keys[count:] = sorted(keys[count:], key=lambda key: (not key, level_order(key)))
        reports = {
            key: report(_METHOD, [self._tallies[key]]) for key in keys if key in self._tallies
        }
        highest = max(metrics.label_rate or 0 for metrics in reports.values())
        for key, metrics in reports.items():
            low, high = label_rate_interval(self._tallies[key], self._threshold)
            yield GroupMetrics(
                **dict(metrics),
                column=self._name,
                value=self._shown[key] if key else None,
                label_rate_low=low,
                label_rate_high=high,
                label_rate_ratio=(metrics.label_rate or 0) / highest if highest else None,
            )


def _round_edge(numbers: Floats, edge: float, digits: int) -> float:
    """Rounding must not carry an edge past a common value, such as the code 9999."""
    rounded = round(edge, digits)
    moved = np.mean((numbers < edge) != (numbers < rounded))
    return rounded if moved <= _MOST_MOVED else edge


def compare(
    a: Scorer, b: Scorer, table: Table, options: CompareOptions, data_sha256: str | None = None
) -> Comparison:
    first, second = a.version, b.version
    is_flipped = _is_flipped(first, second)
    target = present(first.target, table)
    labelled = LabelledTable([a, b], table, options, target)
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
