"""From a parsed part to the rows that a fit uses."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import gammaln, xlogy

from logitd.arrays import Codes, Floats, Mask
from logitd.gam.blocks import Hashes, Response
from logitd.model.inputs.date import NO_DATE
from logitd.model.spelling import Missing
from logitd.model.version import ROW_ORDER
from logitd.options import TrainOptions
from logitd.tables import dates
from logitd.tables.cells import Cells, find_missing
from logitd.training.prepare.outcomes import OTHER_OUTCOME, UNLABELLED, split_counts
from logitd.training.prepare.survey import Parsed
from logitd.training.rows import Rows, uniform

Dropped = Counter[tuple[str, str]]
"""How many rows were dropped, by a note's code and the column."""


class Coding(NamedTuple):
    """How a category's cells become codes."""

    spellings: pl.Enum
    codes: Codes
    """That of each spelling, and last that of a missing value."""

    @staticmethod
    def of(codes: dict[str, int], missing: int) -> "Coding":
        return Coding(pl.Enum(list(codes)), np.array([*codes.values(), missing]))

    @property
    def missing(self) -> int:
        return int(self.codes[-1])

    def __call__(self, cells: Cells) -> Codes:
        indexes = cells.texts.cast(self.spellings, strict=False).to_physical().cast(pl.Int64)
        codes: Codes = self.codes[indexes.fill_null(-1).to_numpy()]
        return codes.astype(np.min_scalar_type(-self.missing - 3))[cells.codes]


class Selected(NamedTuple):
    rows: Rows
    used: int
    """The table's rows that these come from. One with `counts` may have become two."""
    dropped: Dropped
    binomial: Floats
    """With `counts`: the best log-likelihood of any model, and the log binomial coefficients."""


@dataclass(frozen=True)
class Selector:
    options: TrainOptions
    target: str
    labels: dict[str, float]
    weights: str | None
    types: dict[str, str]
    codings: dict[str, Coding]
    group: Sequence[str] = ()
    """The columns in which the rows of a group are equal."""
    time: str | None = None

    def __call__(self, parsed: Parsed) -> Selected:
        columns = parsed.columns
        cells = columns[self.target]
        by_text = [self.labels.get(text, UNLABELLED) for text in cells.texts.to_list()]
        labels: Any = np.array(by_text, np.float64 if self.options.has_counts else np.int8)[
            cells.codes
        ]
        response = Response(
            signs=np.where(labels > 0, np.int8(1), np.int8(-1)),
            weights=_numbers(columns[self.weights]) if self.weights else None,
            groups=self.groups(parsed) if self.group else None,
            times=_times(parsed, self.time) if self.time else None,
            positions=_positions(parsed),
        )
        rows = Rows({name: self._values(name, parsed) for name in self.types}, response)

        faults = self._faults(rows, labels)
        dropped = +Counter({reason: int(np.count_nonzero(at)) for reason, at in faults.items()})
        if dropped:
            used = ~np.logical_or.reduce(list(faults.values()))
            rows, labels = rows[used], labels[used]
        if self.options.has_counts:
            return self._split(rows, labels, dropped)
        return Selected(rows, len(rows), dropped, np.zeros(2))

    def groups(self, parsed: Parsed) -> Hashes:
        """Of every row of the part, used or not."""
        columns = [parsed.columns[name] for name in self.group]
        return group_hashes(columns, Missing(self.options.na_values), parsed.index)

    def _split(self, rows: Rows, labels: Floats, dropped: Dropped) -> Selected:
        counts = rows.response.weights
        assert counts is not None
        sources, labels, parts = split_counts(
            self.target, labels, counts, bool(self.options.trials)
        )
        orderings = gammaln(counts.round() + 1).sum() - gammaln(parts.round() + 1).sum()
        binomial = np.array([xlogy(parts, parts / counts[sources]).sum(), orderings])
        split = rows[sources]
        response = replace(split.response, signs=(2 * labels - 1).astype(np.int8), weights=parts)
        return Selected(Rows(split.values, response), len(rows), dropped, binomial)

    def _values(self, name: str, parsed: Parsed) -> Any:
        match self.types[name]:
            case "number":
                return _numbers(parsed.columns[name])
            case "category":
                return self.codings[name](parsed.columns[name])
            case "date":
                return dates.to_codes(parsed.converted[name])
        return parsed.converted[name]

    def _faults(self, rows: Rows, labels: Floats) -> dict[tuple[str, str], Mask]:
        faults = {
            ("no_target", self.target): labels == UNLABELLED,
            ("other_outcome", self.target): labels == OTHER_OUTCOME,
        }
        if self.weights:
            faults["zero_weight", self.weights] = (rows.response.weights == 0) & (labels >= 0)
        for name, kind in self.types.items() if self.options.missing == "drop" else ():
            if kind != "text":
                values = rows.values[name]
                blank = self.codings[name].missing if kind == "category" else NO_DATE
                gaps = np.isnan(values) if kind == "number" else values == blank
                faults["missing_dropped", name] = gaps & (labels >= 0)
        return faults


def _numbers(cells: Cells) -> Floats:
    return np.full(len(cells.codes), np.nan) if cells.numbers is None else cells.numbers


def _positions(parsed: Parsed) -> NDArray[np.int64]:
    first = parsed.index << 32
    return np.arange(first, first + parsed.rows)


def _times(parsed: Parsed, name: str) -> Floats:
    """A row with no time counts as the earliest, so it is never held out."""
    if name == ROW_ORDER:
        return _positions(parsed).astype(np.float64)
    times = parsed.converted[name] if name in parsed.converted else _numbers(parsed.columns[name])
    return np.where(np.isnan(times), -np.inf, times)


def group_hashes(columns: Sequence[Cells], missing: Missing, part: int) -> Hashes:
    """Rows that are equal in these columns have one hash. A row with a blank has one of its own."""
    hashes, *others = (_hashes(cells, missing, part) for cells in columns)
    for other in others:
        hashes = uniform(hashes).view(np.uint64) + other
    return hashes


def _hashes(cells: Cells, missing: Missing, part: int) -> Hashes:
    hashes = (_numbers(cells) + 0.0).view(np.uint64)
    worded = np.flatnonzero(np.isnan(_numbers(cells)))
    tidied = cells.texts.str.strip_chars().str.to_lowercase()
    hashes[worded] = tidied.hash().to_numpy()[cells.codes]
    alone = worded[find_missing(cells.texts, missing)[cells.codes]]
    hashes[alone] = pl.Series(alone + (part << 32)).hash().to_numpy()
    return hashes
