"""A stored version's metrics on a labelled table, in all and by the values of a column."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from logitd.errors import TooLarge
from logitd.model.arrays import Mask
from logitd.model.evaluation import Evaluation, GroupMetrics
from logitd.model.names import find_columns
from logitd.model.spelling import Missing, level_key, level_order, tidy_level
from logitd.options import EvaluateOptions
from logitd.phrases import quote
from logitd.scoring.predictions import threshold_of
from logitd.scoring.scorer import Scorer
from logitd.tables.cells import read_texts
from logitd.tables.table import Table, no_rows
from logitd.training.assess.labelled import Labelled, LabelledTable, training_data_notes
from logitd.training.assess.metrics import Tally, report

_METHOD = "the table that was sent, scored by the stored version"
_MOST_GROUPS = 500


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
