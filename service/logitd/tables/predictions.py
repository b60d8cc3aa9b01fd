"""Scoring a table part by part."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from logitd.model.inputs import DateInput, Input, NumberInput, Reading, TextInput
from logitd.model.spelling import find_columns
from logitd.options import OnUnknown
from logitd.scoring.batch import Batch
from logitd.scoring.columns import Column
from logitd.scoring.scorer import Scorer
from logitd.tables.cells import as_text, read_cells, read_texts
from logitd.tables.dates import file_spelling, rounded_down, to_iso
from logitd.tables.table import Part, Table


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
        self._readings: dict[str, dict[object, Reading]] = {name: {} for name in scorer.names}
        self._spellings = {
            name: file_spelling(table, name, feature.spelling, scorer.missing)
            for name, feature in zip(self.inputs, scorer.inputs, strict=True)
            if isinstance(feature, DateInput)
        }

    def __call__(self, part: Part) -> Scored:
        names = list(dict.fromkeys([*self.inputs, *self.extras]))
        texts = {*(self.inputs[index] for index in self.scorer.worded_places), *self.extras}
        by_name = {series.name: series for series in part.read(names, texts)}
        columns = [
            self._column(by_name[name], feature, self._spellings.get(name))
            for name, feature in zip(self.inputs, self.scorer.inputs, strict=True)
        ]
        batch = Batch(self.scorer, columns, self.on_unknown)
        return Scored(batch, [by_name[name] for name in self.extras])

    def _column(self, series: pl.Series, feature: Input, spelling: str | None) -> Column:
        if isinstance(feature, NumberInput):
            return read_cells(series, self.marks.get(series.name), self.scorer.missing).column()
        if isinstance(feature, TextInput):
            return read_texts(series).column()
        originals = None
        if isinstance(feature, DateInput):
            originals = to_iso(as_text(series), spelling) if spelling else as_text(series)
            series = rounded_down(originals)
        readings = self._readings[feature.name]
        return read_texts(series).column()._replace(originals=originals, readings=readings)
