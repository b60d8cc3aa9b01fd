"""A labelled table, scored by stored versions: each part's log-odds, outcomes and weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from logitd.cores import in_parallel
from logitd.errors import Invalid
from logitd.model.arrays import Mask
from logitd.model.expression import Floats
from logitd.model.names import find_columns
from logitd.model.spelling import Levels, Missing, fold, read_number
from logitd.model.version import Note, Version
from logitd.options import LabelledOptions
from logitd.phrases import quote
from logitd.scoring.batch import Batch
from logitd.scoring.scorer import Scorer
from logitd.tables import dates
from logitd.tables.cells import Cells, read_cells, read_texts
from logitd.tables.predictions import Scored, TableScorer
from logitd.tables.table import Part, Table
from logitd.training.assess.clustering import Clusters
from logitd.training.prepare.cell_types import bad_weights, require_usual_weights
from logitd.training.prepare.outcomes import UNLABELLED, read_amount, split_counts
from logitd.training.prepare.selection import group_hashes
from logitd.training.recipe import WEIGHT_OPTIONS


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
    return next((own for own in table.names if fold(own) == wanted), None)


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
        newest_first = sorted((one.version for one in scorers), key=lambda own: -own.version)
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
