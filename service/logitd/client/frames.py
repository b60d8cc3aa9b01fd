"""pandas and polars frames. Each travels as its CSV, so the two give the same model."""

import csv
from collections.abc import Iterable
from decimal import Decimal
from importlib.util import find_spec
from typing import IO, Any

from logitd.phrases import REASONS, reason_verbs

Answer = dict[str, Any]
_CELLS_WORTH_POLARS = 200_000
_LINE_END = "\r\n"  # with any other, pandas may leave a cell that holds a lone \r unquoted
_NUMBERS = {"float64", "float32", "int64", "int32", "int16", "int8", "uint8"}
_FILLER = "(logitd row)"


def is_frame(value: object) -> bool:
    return _is_pandas(value) or hasattr(value, "write_csv")


def _is_pandas(value: object) -> bool:
    return hasattr(value, "to_csv") and hasattr(value, "columns")


def write_csv(frame: Any, file: IO[bytes]) -> None:
    if not _is_pandas(frame):
        _writable(frame).write_csv(file)
    elif frame.size < _CELLS_WORTH_POLARS or not find_spec("polars"):
        _in_seconds(frame).to_csv(file, index=False, lineterminator=_LINE_END)
    else:  # polars writes numbers many times faster
        frame.head(0).to_csv(file, index=False, lineterminator=_LINE_END)
        file.flush()
        _as_polars(frame).write_csv(file, include_header=False, line_terminator=_LINE_END)


def as_polars(frame: Any) -> Any:
    """The cells that its CSV would hold. A pandas frame's columns are named by their index."""
    return _as_polars(frame) if _is_pandas(frame) else _writable(frame)


def _in_seconds(frame: Any) -> Any:
    """A pandas frame's durations become numbers, as those of a Parquet file do."""
    frame = frame.copy(deep=False)
    for at, dtype in enumerate(frame.dtypes):
        if dtype.kind == "m":
            frame.isetitem(at, frame.iloc[:, at].dt.total_seconds())
    return frame


def _writable(frame: Any) -> Any:
    """With NaN as null, durations in seconds, and as text what polars will not put in a CSV."""
    import polars as pl

    def column(series: pl.Series) -> pl.Series:
        if series.dtype == pl.Duration:
            return series.dt.total_microseconds() / 1e6
        if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object):
            texts = [cell if cell is None else str(cell) for cell in series.to_list()]
            return pl.Series(series.name, texts, pl.String)
        return series.fill_nan(None) if series.dtype.is_float() else series

    return pl.DataFrame({series.name: column(series) for series in frame})


def _as_polars(frame: Any) -> Any:
    import polars as pl

    def column(name: str, series: Any) -> pl.Series:
        if str(series.dtype) in _NUMBERS:
            return pl.Series(name, series.to_numpy(), nan_to_null=True)
        if (held := str(getattr(series.dtype, "numpy_dtype", ""))) in _NUMBERS:  # nullable
            numbers = pl.Series(name, series.to_numpy(held, na_value=0), nan_to_null=True)
            return numbers.scatter(series.isna().to_numpy().nonzero()[0], None)
        if series.dtype != "category":
            series = series.astype("string").astype("category")
        texts = [*series.cat.categories.astype(str).tolist(), None]  # a missing cell's code is -1
        return pl.Series(name, texts, pl.String).gather(series.cat.codes.to_numpy("int64"))

    columns = enumerate(_in_seconds(frame).items())
    return pl.DataFrame([column(str(at), series) for at, (_, series) in columns])


def without_blank_rows(frame: Any) -> Any:
    """A blank line in a CSV is skipped, which would shift every answer after it."""
    return frame.assign(**{_FILLER: 1}) if _is_pandas(frame) else frame.with_row_index(_FILLER)


def kept_columns(frame: Any, keep: str | Iterable[str]) -> dict[str, Any]:
    """Taken from the frame itself, so that they keep their types."""
    names = next(csv.reader([keep])) if isinstance(keep, str) else list(keep)
    return {name: frame[name] for name in (frame.columns if names == ["*"] else names)}


def scores_like(
    frame: Any, kept: dict[str, Any], answers: list[Answer], options: dict[str, Any]
) -> Any:
    """The predictions, as a frame of the same kind, order and index."""
    ends = ("probability_low", "probability_high") if options.get("interval") else ()
    ids, score = ([x] if any(x in row for row in answers) else [] for x in ("id", "score"))
    fields = (*ids, "probability", *ends, *score, "label", "outcome")
    scores = {
        **{name: [row.get(name) for row in answers] for name in fields},
        "warnings": [_warnings(row) if "warnings" in row else None for row in answers],
        "error": [row["error"]["detail"] if "error" in row else None for row in answers],
    }
    if options.get("explain"):
        reasons = [[*_reasons(row), *[None] * REASONS] for row in answers]
        scores |= {f"reason_{n + 1}": [row[n] for row in reasons] for n in range(REASONS)}
        scores["explanation"] = [row.get("explanation", {}).get("sentence") for row in answers]
    return frame_like(frame, kept, scores)


def frame_like(frame: Any, kept: dict[str, Any], scores: dict[str, Any]) -> Any:
    columns = {f"input_{name}" if name in scores else name: kept[name] for name in kept} | scores
    if _is_pandas(frame):
        return type(frame)(columns, index=frame.index)
    return type(frame)(columns, strict=False)


def _reasons(answer: Answer) -> list[str]:
    """What pushed a row towards its label, the strongest first, as the server words it in a CSV."""
    if "explanation" not in answer:
        return []
    label, in_points = answer["label"], "score" in answer
    pushes = [
        ((2 * label - 1) * (-part["points"] if in_points else part["log_odds"]), part)
        for part in answer["explanation"]["contributions"]
    ]
    pushes.sort(key=lambda push: -push[0])
    verb = reason_verbs(in_points)[label]
    return [
        f"{part['feature']} ({_shown(part['value'], 10)}) {verb} {_shown(amount, 3)}"
        for amount, part in pushes[:REASONS]
        if amount > 0
    ]


def _shown(value: float | str | None, digits: int) -> str:
    if isinstance(value, float | int):
        return f"{Decimal(f'{value:.{digits}g}'):f}"
    return value or "not known"


def _warnings(answer: Answer) -> str:
    return "; ".join(f"{entry['feature']}: {entry['code']}" for entry in answer["warnings"])
