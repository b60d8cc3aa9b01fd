"""A stored version's metrics on a labelled table."""

import numpy as np
import polars as pl

from logitd.errors import Invalid, quote
from logitd.model.arrays import Codes, Mask
from logitd.model.evaluation import Evaluation
from logitd.model.expression import Floats
from logitd.model.names import find_columns
from logitd.model.spelling import Levels, Missing
from logitd.model.version import Version
from logitd.options import EvaluateOptions
from logitd.scoring.batch import Batch
from logitd.scoring.scorer import Scorer
from logitd.tables.cells import read_cells, read_texts
from logitd.tables.predictions import TableScorer
from logitd.tables.table import Table, no_rows
from logitd.training.columns import bad_weights
from logitd.training.levels import ALL_OTHERS, UNLABELLED
from logitd.training.metrics import Tally, report
from logitd.training.shards.local import in_parallel


def evaluate(scorer: Scorer, table: Table, options: EvaluateOptions) -> Evaluation:
    version = scorer.version
    extras = find_columns([version.target], table.names, "The target")
    extras += find_columns([options.weights] if options.weights else [], table.names, "The weights")
    threshold = version.threshold if options.threshold is None else options.threshold
    drops_gaps = version.options.get("missing") == "drop"
    tally, read, used = None, 0, 0
    for scored in in_parallel(TableScorer(scorer, table, options.on_unknown, extras), table.parts):
        batch, labels = scored.batch, _labels(version, scored.extras[0], read)
        weights = np.ones(len(batch))
        if options.weights:
            weights = _weights(scored.extras[-1], table.marks.get(extras[-1]))
        rows = (labels != UNLABELLED) & (weights > 0)
        if drops_gaps:
            rows &= ~(batch.failed & _has_gap(batch))
        batch.require(rows, first_row=read)
        part = Tally.of(batch.log_odds[rows], labels[rows] == 1, weights[rows], threshold)
        tally = part if tally is None else tally + part
        read, used = read + len(batch), used + int(rows.sum())
    if tally is None or not used:
        raise no_rows(f"Rows need a value for the target, {quote(version.target)}.")
    return Evaluation(
        model=version.model,
        version=version.version,
        rows=used,
        dropped_rows=read - used,
        metrics=report("the table that was sent, scored by the stored version", [tally]),
    )


def _labels(version: Version, column: pl.Series, first_row: int) -> Codes:
    cells, missing = read_texts(column), Missing(version.na_values)
    outcomes = Levels([version.negative, version.positive])
    labels = []
    for code, text in enumerate(cells.texts.to_list()):
        label = UNLABELLED if text in missing else outcomes.find(text)
        if label is None and version.options.get("negative") != ALL_OTHERS:
            row = first_row + int((cells.codes == code).argmax())
            detail = (
                f"The target is {quote(text)} in row {row + 1:,}, and this version knows only "
                f"{quote(version.positive)} and {quote(version.negative)}. Correct the row."
            )
            raise Invalid(
                "unknown_outcome", detail, [{"row": row, "column": column.name, "message": detail}]
            )
        labels.append(label or 0)
    return np.array(labels, np.int8)[cells.codes]


def _weights(column: pl.Series, mark: str | None) -> Floats:
    cells = read_cells(column, mark, Missing([]))
    if cells.numbers is None or not (cells.numbers >= 0).all():
        raise bad_weights(column.name)
    return cells.numbers


def _has_gap(batch: Batch) -> Mask:
    gaps = np.zeros(len(batch), np.bool_)
    for column in batch.columns:
        if column.codes is not None:
            gaps |= np.array([r.state == "missing" for r in column.readings], np.bool_)[
                column.codes
            ]
    return gaps
