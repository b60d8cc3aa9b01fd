"""From parsed parts to the rows that a fit uses."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import gammaln, xlogy

from logitd.arrays import Floats, Mask
from logitd.gam.blocks import Hashes, Response, Shards, U
from logitd.model.inputs.date import NO_DATE
from logitd.model.spelling import Missing, Vocabulary
from logitd.model.version import ROW_ORDER
from logitd.tables import dates
from logitd.tables.cells import Cells, find_missing
from logitd.training.prepare.columns import Roles
from logitd.training.prepare.outcomes import OTHER_OUTCOME, UNLABELLED, split_counts
from logitd.training.prepare.survey import Parsed
from logitd.training.rows import Rows, uniform

_FEW_TEXTS = 200
T = TypeVar("T")
Dropped = Counter[tuple[str, str]]
"""How many rows were dropped, by a note's code and the column."""


class _Lookup:
    """From cells to their texts' values. Among many texts polars is quicker than a dictionary."""

    def __init__(self, by_text: dict[str, Any], default: int, dtype: Any) -> None:
        self._indexes = dict(zip(by_text, count()))
        self._many = pl.Enum(list(by_text)) if len(by_text) > _FEW_TEXTS else None
        self._values: NDArray[Any] = np.array([*by_text.values(), default], dtype)

    def __call__(self, cells: Cells) -> NDArray[Any]:
        indexes: Any
        if self._many is None:
            indexes = [self._indexes.get(text, -1) for text in cells.texts.to_list()]
        else:
            known = cells.texts.cast(self._many, strict=False).to_physical()
            indexes = known.cast(pl.Int64).fill_null(-1).to_numpy()
        values: NDArray[Any] = self._values[indexes]
        return values[cells.codes]


class Selected(NamedTuple):
    rows: Rows
    used: int
    """The table's rows that these come from. One with `counts` may have become two."""
    dropped: Dropped
    binomial: Floats
    """With `counts`: the best log-likelihood of any model, and the log binomial coefficients."""


@dataclass(frozen=True)
class Selector:
    """Makes the rows of one part. It is sent to wherever that part is kept."""

    roles: Roles
    labels: dict[str, float]
    types: dict[str, str]
    vocabularies: dict[str, Vocabulary]
    group: Sequence[str] = ()
    """The columns in which the rows of a group are equal."""
    time: str | None = None

    def __call__(self, parsed: Parsed) -> Selected:
        roles = self.roles
        labels = self._lookups[roles.target](parsed.columns[roles.target])
        response = Response(
            signs=np.where(labels > 0, np.int8(1), np.int8(-1)),
            weights=parsed.columns[roles.weights].floats() if roles.weights else None,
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
        if roles.options.has_counts:
            return self._split(rows, labels, dropped)
        return Selected(rows, len(rows), dropped, np.zeros(2))

    def groups(self, parsed: Parsed) -> Hashes:
        """Of every row of the part, used or not."""
        columns = [parsed.columns[name] for name in self.group]
        return group_hashes(columns, Missing(self.roles.options.na_values), parsed.index)

    def _split(self, rows: Rows, labels: Floats, dropped: Dropped) -> Selected:
        counts = rows.response.weights
        assert counts is not None
        are_trials = bool(self.roles.options.trials)
        sources, labels, parts = split_counts(self.roles.target, labels, counts, are_trials)
        orderings = gammaln(counts.round() + 1).sum() - gammaln(parts.round() + 1).sum()
        binomial = np.array([xlogy(parts, parts / counts[sources]).sum(), orderings])
        split = rows[sources].with_response(signs=(2 * labels - 1).astype(np.int8), weights=parts)
        return Selected(split, len(rows), dropped, binomial)

    def missing_code(self, name: str) -> int:
        """Of a category or a date. It comes after all the other codes."""
        return len(self.vocabularies[name].levels) if name in self.vocabularies else NO_DATE

    @cached_property
    def _lookups(self) -> dict[str, _Lookup]:
        label_type = np.float64 if self.roles.options.has_counts else np.int8
        return {self.roles.target: _Lookup(self.labels, UNLABELLED, label_type)} | {
            name: _Lookup(codes, len(levels), np.min_scalar_type(-len(levels) - 3))
            for name, (levels, codes) in self.vocabularies.items()
        }

    def _values(self, name: str, parsed: Parsed) -> Any:
        if (kind := self.types[name]) == "text":
            return parsed.words[name].by_row()
        cells = parsed.columns[name]
        if kind == "category":
            return self._lookups[name](cells)
        return dates.to_codes(cells.floats()) if kind == "date" else cells.floats()

    def _faults(self, rows: Rows, labels: Floats) -> dict[tuple[str, str], Mask]:
        roles = self.roles
        faults = {
            ("no_target", roles.target): labels == UNLABELLED,
            ("other_outcome", roles.target): labels == OTHER_OUTCOME,
        }
        if roles.weights:
            faults["zero_weight", roles.weights] = (rows.response.weights == 0) & (labels >= 0)
        for name, kind in self.types.items() if roles.options.missing == "drop" else ():
            if kind != "text":
                values = rows.values[name]
                gaps = np.isnan(values) if kind == "number" else values == self.missing_code(name)
                faults["missing_dropped", name] = gaps & (labels >= 0)
        return faults


@dataclass(frozen=True)
class Selection:
    """The rows that are used. They are selected anew in each pass, which costs less than a copy."""

    parts: Shards[Parsed]
    select: Selector

    def changed(self, **fields: Any) -> "Selection":
        return Selection(self.parts, replace(self.select, **fields))

    def gather(self, function: Callable[[Rows], T]) -> list[T]:
        """What a function gives for each part's rows."""
        select = self.select
        return self.parts.sum(lambda parsed: [function(select(parsed).rows)])

    def map(self, function: Callable[[Rows], U], release: bool) -> Shards[U]:
        select = self.select
        return self.parts.map(lambda parsed: function(select(parsed).rows), release)

    def groups_at(self, positions: NDArray[np.int64]) -> Hashes:
        distinct, inverse = np.unique(positions, return_inverse=True)
        return np.concatenate(self.parts.sum(partial(_groups_at, self.select, distinct)))[inverse]

    def row_number(self, position: int) -> int:
        """Counted from 1 among all the table's rows."""
        part, index = divmod(position, 2**32)
        return sum(self._sizes[:part]) + index + 1

    @cached_property
    def _sizes(self) -> list[int]:
        return self.parts.sum(lambda parsed: [parsed.rows])


def _groups_at(select: Selector, positions: NDArray[np.int64], parsed: Parsed) -> list[Hashes]:
    here = positions[positions >> 32 == parsed.index]
    return [select.groups(parsed)[here - (parsed.index << 32)]]


def _positions(parsed: Parsed) -> NDArray[np.int64]:
    first = parsed.index << 32
    return np.arange(first, first + parsed.rows)


def _times(parsed: Parsed, name: str) -> Floats:
    """A row with no time counts as the earliest, so it is never held out."""
    if name == ROW_ORDER:
        return _positions(parsed).astype(np.float64)
    times = parsed.columns[name].floats()
    return np.where(np.isnan(times), -np.inf, times)


def group_hashes(columns: Sequence[Cells], missing: Missing, part: int) -> Hashes:
    """Rows that are equal in these columns have one hash. A row with a blank has one of its own."""
    hashes, *others = (_hashes(cells, missing, part) for cells in columns)
    for other in others:
        hashes = uniform(hashes).view(np.uint64) + other
    return hashes


def _hashes(cells: Cells, missing: Missing, part: int) -> Hashes:
    hashes = (cells.floats() + 0.0).view(np.uint64)
    of_texts = np.flatnonzero(np.isnan(cells.floats()))
    tidied = cells.texts.str.strip_chars().str.to_lowercase()
    hashes[of_texts] = tidied.hash().to_numpy()[cells.codes]
    alone = of_texts[find_missing(cells.texts, missing)[cells.codes]]
    hashes[alone] = pl.Series(alone + (part << 32)).hash().to_numpy()
    return hashes
