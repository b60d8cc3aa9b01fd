"""Check rows, and the probabilities that the estimator itself gives them."""

import random
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from numbers import Real
from typing import Any

from logitd.from_sklearn.columns import OTHER, Input, Untranslatable, is_null, plain
from logitd.from_sklearn.terms import Effect, Row

_MOST_GIVEN = 1000
_FEWEST_MADE, _MOST_MADE = 20, 200


def read_rows(rows: Any, inputs: list[Input], used: list[Input]) -> list[Row]:
    """The first rows of a pandas or polars frame, an array, or a list of dicts or lists."""
    rows = rows[:_MOST_GIVEN]
    if hasattr(rows, "columns"):
        columns = {name: rows[name].to_list() for name in rows.columns}
        rows = list(zip(*columns.values(), strict=True))
        if all(isinstance(name, str) for name in columns):
            rows = [dict(zip(columns, row, strict=True)) for row in rows]
    elif hasattr(rows, "toarray"):
        rows = rows.toarray()
    return [_read_row(row, inputs, used) for row in rows]


def _read_row(row: Any, inputs: list[Input], used: list[Input]) -> Row:
    if not isinstance(row, Mapping):
        if len(row) != len(inputs):
            raise Untranslatable(f"A check row has {len(row)} values, not {len(inputs)}.")
        row = {source.name: value for source, value in zip(inputs, row, strict=True)}
    if absent := [source.name for source in used if source.name not in row]:
        raise Untranslatable(f"A check row lacks {absent}. It has {list(row)}.")
    return {source.name: row[source.name] for source in used}


def made_rows(intercept: float, effects: list[Effect]) -> list[Row]:
    """Rows that go through the levels, then rows with missing values.

    Numbers are chosen to keep the log-odds near 0, where a wrong coefficient shows.
    """
    draw = random.Random(0).uniform  # noqa: S311
    numbers = [effect for effect in effects if not effect.input.levels]
    centres = [effect.input.mean or float(effect.fill or 0) for effect in numbers]
    excess = intercept + sum(e.weight * x for e, x in zip(numbers, centres, strict=True))
    choices = {e.input.name: _examples(e.input.levels) for e in effects if e.input.levels}
    gaps = [effect.input.name for effect in effects if effect.takes_null]
    whole = min(max([_FEWEST_MADE, *map(len, choices.values())]), _MOST_MADE)
    rows = []
    for index in range(whole + min(len(gaps), _MOST_MADE)):
        row = {name: levels[-index % len(levels)] for name, levels in choices.items()}
        for effect, centre in zip(numbers, centres, strict=True):
            share = (draw(-2, 2) - excess) / len(numbers)
            weight = effect.weight if abs(effect.weight) > 1e-50 else 1
            row[effect.input.name] = centre + share / weight
        if index >= whole:
            row |= dict.fromkeys(gaps[index - whole :: _MOST_MADE])
        rows.append(row)
    return rows


def _examples(levels: list[Any]) -> list[Any]:
    """The levels, with an unseen value of their own type for `OTHER`."""
    seen = [level for level in levels if level != OTHER]
    if seen == levels or all(isinstance(level, str) for level in seen):
        return levels
    return [*seen, plain(max(seen)) + 1] if _are_numbers(seen) else seen


def _are_numbers(values: list[Any]) -> bool:
    return all(isinstance(value, Real) and not isinstance(value, bool) for value in values)


def score_rows(
    estimator: Any, rows: list[Row], inputs: list[Input], fitted_names: Any
) -> list[Row]:
    if not rows:
        return []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about unseen levels, which are meant
        probabilities = estimator.predict_proba(_table(rows, inputs, fitted_names))[:, 1]
    return [
        {"features": {name: plain(value) for name, value in row.items()}, "probability": chance}
        for row, chance in zip(rows, probabilities.tolist(), strict=True)
    ]


def _table(rows: list[Row], inputs: list[Input], fitted_names: Any) -> Any:
    """A frame if the estimator was fitted on one, else an array."""
    import numpy as np

    arrays = [_array(rows, source) for source in inputs]
    if fitted_names is None:
        return np.column_stack(arrays)
    if find_spec("pandas") is None:
        import polars as pl

        return pl.DataFrame([array.tolist() for array in arrays], list(fitted_names), orient="col")
    import pandas as pd  # type: ignore[import-untyped]

    series = (pd.Series(array, dtype=array.dtype) for array in arrays)
    return pd.DataFrame(dict(zip(fitted_names, series, strict=True)))


def _array(rows: list[Row], source: Input) -> Any:
    """An input that the model does not use still needs a value that its steps accept."""
    import numpy as np

    cells = [row.get(source.name, source.levels[0] if source.levels else 0) for row in rows]
    cells = [source.gap if is_null(cell) else cell for cell in cells]
    if source.levels:
        return np.array(cells, None if _are_numbers(cells) else object)
    return np.array(cells, float if _are_numbers([source.gap]) else object)
