"""Scoring a table part by part, and writing the answers as CSV or JSON."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np
import polars as pl

from logitd.documents import dump_json
from logitd.model.arrays import Codes
from logitd.model.names import find_columns, kept_name
from logitd.model.spelling import spell
from logitd.options import OnUnknown, PredictOptions
from logitd.scoring.answers import heading, predictions
from logitd.scoring.batch import Batch
from logitd.scoring.explanation import reason
from logitd.scoring.scorer import Scorer
from logitd.tables.cells import as_text, read_cells, read_texts
from logitd.tables.table import Part, Table, with_decimal_commas

_REASONS = 4
_FORMULA = r"^[\t\r]|^\s*[-=+@＝＋－＠]"
_NUMBER = r"^[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?$"


@dataclass(frozen=True)
class Scored:
    batch: Batch
    extras: list[pl.Series]


class TableScorer:
    """Reads a table's columns as the model's types, and scores them."""

    def __init__(
        self, scorer: Scorer, table: Table, on_unknown: OnUnknown | None, extras: Sequence[str]
    ) -> None:
        """`extras` are columns of the table to hand back, as they are, beside the scores."""
        self.scorer = scorer
        self.marks = table.marks
        self.on_unknown = on_unknown or scorer.version.on_unknown
        self.inputs = find_columns(scorer.names, table.names, "The feature")
        self.extras = list(dict.fromkeys(extras))
        features = zip(self.inputs, scorer.version.features, strict=True)
        self.categories = {name for name, feature in features if feature.type != "number"}

    def __call__(self, part: Part) -> Scored:
        names = list(dict.fromkeys([*self.inputs, *self.extras]))
        frame = part.read(names, {*self.categories, *self.extras, *with_decimal_commas(self.marks)})
        missing = self.scorer.missing
        cells = [
            read_texts(frame.get_column(name))
            if name in self.categories
            else read_cells(frame.get_column(name), self.marks.get(name), missing)
            for name in self.inputs
        ]
        batch = Batch(self.scorer, [column.column() for column in cells], self.on_unknown)
        return Scored(batch, [frame.get_column(name) for name in self.extras])


def write_csv(parts: Iterable[Scored], options: PredictOptions, file: IO[bytes]) -> None:
    for index, scored in enumerate(parts):
        columns = {kept_name(series.name): as_text(series) for series in scored.extras}
        columns |= _answers(scored.batch, options)
        if not index:
            header = _inert(pl.Series(list(columns)))
            pl.DataFrame([header.to_list()], orient="row").write_csv(file, include_header=False)
        inert = [_inert(series).alias(str(at)) for at, series in enumerate(columns.values())]
        pl.DataFrame(inert).write_csv(file, include_header=False)


def write_json(parts: Iterable[Scored], options: PredictOptions, file: IO[bytes]) -> None:
    failed, comma = 0, b""
    for index, scored in enumerate(parts):
        if not index:
            opening = dump_json(heading(scored.batch.scorer.version, options))
            file.write(opening[:-1] + b',"predictions":[')
        if len(scored.batch):
            kept = [
                (series if series.dtype.is_numeric() else as_text(series)).alias(
                    kept_name(series.name)
                )
                for series in scored.extras
            ]
            answers = predictions(scored.batch, options, pl.DataFrame(kept).to_dicts())
            file.write(comma + dump_json(answers)[1:-1])
            failed, comma = failed + int(scored.batch.failed.sum()), b","
    file.write(b'],"failed":%d}' % failed)


def _inert(series: pl.Series) -> pl.Series:
    """An apostrophe in front of any text that a spreadsheet would run as a formula."""
    if series.dtype != pl.String or series.null_count() == len(series):
        return series
    text = pl.col("text")
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    safe = pl.when(runs).then("'" + text).when(text != "").then(text)
    return series.to_frame("text").select(safe).to_series()


def _answers(batch: Batch, options: PredictOptions) -> dict[str, pl.Series]:
    version = batch.scorer.version
    labels = (batch.probabilities >= heading(version, options)["threshold"]).astype(np.uint8)
    answers = {
        "probability": pl.Series(batch.probabilities),
        "label": pl.Series(labels),
        "outcome": pl.Series([spell(version.negative), spell(version.positive)]).gather(labels),
        "warnings": _remarks(batch, "warning"),
    }
    reasons = dict(_reasons(batch, labels)) if options.explain else {}
    if len(failed := np.flatnonzero(batch.failed)):
        for series in (*answers.values(), *reasons.values()):
            series.scatter(failed, None)
    return answers | {"error": _remarks(batch, "error")} | reasons


def _remarks(batch: Batch, remark: str) -> pl.Series:
    """Each row's warnings, or its errors, in one cell."""
    remarks = []
    for column in batch.columns:
        if column.codes is not None and column.having(remark) is not None:
            texts = [
                reading.error
                if remark == "error"
                else reading.warning and f"{column.name}: {reading.warning}"
                for reading in column.readings
            ]
            remarks.append(pl.Series(texts, dtype=pl.String).gather(column.codes))
    if not remarks:
        return pl.Series([None], dtype=pl.String).new_from_index(0, len(batch))
    joined = pl.concat_str(remarks, separator=" " if remark == "error" else "; ", ignore_nulls=True)
    return pl.select(joined).to_series()


def _reasons(batch: Batch, labels: Codes) -> Iterator[tuple[str, pl.Series]]:
    """What pushed each row towards its label, the strongest first."""
    pushing = [
        [one for one in batch.explain(row)["contributions"] if one["log_odds"] * (label - 0.5) > 0]
        for row, label in enumerate(labels.tolist())
    ]
    for rank in range(_REASONS):
        texts = [reason(own[rank]) if rank < len(own) else None for own in pushing]
        yield f"reason_{rank + 1}", pl.Series(texts, dtype=pl.String)
