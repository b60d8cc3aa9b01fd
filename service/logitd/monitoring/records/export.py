"""The records of all versions as one table, in CSV or Parquet."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from logitd.model.spelling import fold
from logitd.monitoring.records.answers import bounds
from logitd.monitoring.records.archive import Archive
from logitd.monitoring.records.frames import input_column
from logitd.monitoring.records.segments import Header
from logitd.options import RecordsOptions
from logitd.tables import writing

_MOMENT = pl.Datetime("us", "UTC")
_OWN_COLUMNS = {
    "id": pl.String(),
    "time": _MOMENT,
    "version": pl.Int64(),
    "probability": pl.Float64(),
    "label": pl.Int8(),
    "outcome": pl.String(),
    "outcome_time": _MOMENT,
}
_ISO_8601 = "%Y-%m-%dT%H:%M:%S%.6fZ"


class _Input(NamedTuple):
    name: str
    is_number: bool


def merged_inputs(headers: Iterable[Header]) -> dict[str, _Input]:
    """By their folded names, as the newest version has them. One is a number if it always was."""
    inputs: dict[str, _Input] = {}
    for header in sorted(headers, key=lambda header: -header.version):
        for name, is_number in zip(header.inputs, header.is_number, strict=True):
            known = inputs.setdefault(fold(name), _Input(name, is_number))
            inputs[fold(name)] = _Input(known.name, known.is_number and is_number)
    return inputs


def select_columns(
    header: Header, rows: pl.LazyFrame, own: dict[str, str], inputs: dict[str, _Input]
) -> pl.LazyFrame:
    """The record's `own` columns under new names, then the inputs. One that it lacks is null."""
    stored = {fold(name): pl.col(input_column(name)) for name in header.inputs}
    columns = [pl.col(name).cast(_OWN_COLUMNS[name]).alias(alias) for name, alias in own.items()]
    columns += [
        stored.get(key, pl.lit(None)).cast(pl.Float64 if is_number else pl.String).alias(name)
        for key, (name, is_number) in inputs.items()
    ]
    return rows.with_columns(version=header.version).select(columns)


def export(archive: Archive, options: RecordsOptions, path: Path) -> int:
    """Write the file, and give its number of rows."""
    chosen = list(archive.within(*bounds(options)))
    inputs = merged_inputs({archive.headers[chunk.header] for chunk, _ in chosen})
    taken = {*_OWN_COLUMNS, *inputs}
    for key in inputs.keys() & _OWN_COLUMNS:
        name = inputs[key].name
        while fold(name) in taken:
            name = input_column(name)
        inputs[key] = inputs[key]._replace(name=name)
    own = {name: name for name in _OWN_COLUMNS}
    frames = [
        select_columns(archive.headers[chunk.header], rows, own, inputs) for chunk, rows in chosen
    ]
    frames = frames or [pl.LazyFrame(schema=_OWN_COLUMNS)]
    if options.format == "parquet":
        return write_frames(frames, path)
    count = 0
    with path.open("wb") as file:
        for index, rows in enumerate(frames):
            frame = rows.with_columns(pl.col(_MOMENT).dt.to_string(_ISO_8601)).collect()
            writing.write_csv(frame.to_dict(), file, with_header=not index)
            count += len(frame)
    return count


def write_frames(frames: Sequence[pl.LazyFrame], path: Path) -> int:
    with path.open("wb") as file:
        writing.write_parquet(pl.concat(frames), file)
    rows: int = pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
    return rows
