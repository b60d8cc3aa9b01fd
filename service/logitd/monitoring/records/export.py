"""The records as one table: all to export, or those with outcomes to train or measure on."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from logitd.errors import Invalid
from logitd.model.spelling import fold
from logitd.model.version import ROW_ORDER, Note, Version
from logitd.monitoring.records.archive import Archive, input_column
from logitd.monitoring.records.feed import Feed
from logitd.monitoring.records.folder import as_microseconds, as_moment, bounds
from logitd.monitoring.records.segments import Header
from logitd.options import RecordsOptions, Span
from logitd.phrases import listing, quote
from logitd.tables import writing

_MOMENT = pl.Datetime("us", "UTC")
_RECORD_COLUMNS = {
    "id": pl.String(),
    "time": _MOMENT,
    "version": pl.Int64(),
    "probability": pl.Float64(),
    "label": pl.Int8(),
    "outcome": pl.String(),
    "outcome_time": _MOMENT,
}
_FIELDS = {name: pl.col(name).cast(kind) for name, kind in _RECORD_COLUMNS.items()}
_ISO_8601 = "%Y-%m-%dT%H:%M:%S%.6fZ"
_FOR_OPTIONS = ("id", "time", "version")
"""The columns of a record that an option such as `group` may name."""
_Parts = list[tuple[Header, pl.LazyFrame]]
"""Records, chunk by chunk, each with what its version's mean."""


class _Input(NamedTuple):
    name: str
    is_number: bool


def _merged_inputs(parts: _Parts) -> dict[str, _Input]:
    """By their folded names, as the newest version has them. One is a number if it always was."""
    inputs: dict[str, _Input] = {}
    for header in sorted({header for header, _ in parts}, key=lambda header: -header.version):
        for name, is_number in zip(header.inputs, header.is_number, strict=True):
            known = inputs.setdefault(fold(name), _Input(name, is_number))
            inputs[fold(name)] = _Input(known.name, known.is_number and is_number)
    return inputs


def _select_columns(
    parts: _Parts, fields: dict[str, pl.Expr], inputs: dict[str, _Input]
) -> Iterator[pl.LazyFrame]:
    """The records' `fields`, then the inputs. One that a version lacked is null."""
    for header, rows in parts:
        stored = {fold(name): pl.col(input_column(name)) for name in header.inputs}
        columns = {
            name: stored.get(key, pl.lit(None)).cast(pl.Float64 if is_number else pl.String)
            for key, (name, is_number) in inputs.items()
        }
        named = (column.alias(name) for name, column in (fields | columns).items())
        yield rows.with_columns(version=header.version).select(named)


def _parts(archive: Archive, span: Span) -> _Parts:
    return [(archive.headers[chunk.header], rows) for chunk, rows in archive.within(*bounds(span))]


def export(archive: Archive, options: RecordsOptions, path: Path) -> int:
    """Write the file, and give its number of rows."""
    inputs = _merged_inputs(parts := _parts(archive, options))
    taken = {*_RECORD_COLUMNS, *inputs}
    for key in inputs.keys() & _RECORD_COLUMNS:
        name = inputs[key].name
        while fold(name) in taken:
            name = input_column(name)
        inputs[key] = inputs[key]._replace(name=name)
    frames = list(_select_columns(parts, _FIELDS, inputs)) or [pl.LazyFrame(schema=_RECORD_COLUMNS)]
    if options.format == "parquet":
        return _write_frames(frames, path)
    count = 0
    with path.open("wb") as file:
        for index, rows in enumerate(frames):
            frame = rows.with_columns(pl.col(_MOMENT).dt.to_string(_ISO_8601)).collect()
            writing.write_csv(frame.to_dict(), file, with_header=not index)
            count += len(frame)
    return count


def _write_frames(frames: Iterable[pl.LazyFrame], path: Path) -> int:
    with path.open("wb") as file:
        writing.write_parquet(pl.concat(frames), file)
    rows: int = pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
    return rows


class Wanted(NamedTuple):
    """Which records to put in a labelled table, and with which columns."""

    span: Span
    target: str
    inputs: Sequence[str]
    """The records of a version that lacked one of these are left out."""
    named: Sequence[str] = ()
    """Further columns that the options name. These may be a record's `id`, `time` or `version`."""
    unseen_by: Sequence[Version] = ()
    """Rows that one of these was trained on are left out, unless there are no others."""
    needs_outcomes: bool = True
    is_series: bool = False
    """Whether to give each record's time as the rows' order."""


class Caveats(NamedTuple):
    """What to know of a labelled table that was made of records."""

    notes: Sequence[Note] = ()
    was_trained_on: bool = False
    cut_at: str | None = None
    """The time from which early outcomes were left out."""


def write_labelled(archive: Archive, feed: Feed, wanted: Wanted, path: Path) -> Caveats:
    """Write, as Parquet, the records with a settled outcome, which is named as the target is."""
    parts, notes = _usable(archive, wanted)
    shared = set.intersection(*(set(map(fold, header.inputs)) for header in dict(parts)))
    inputs = {key: each for key, each in _merged_inputs(parts).items() if key in shared}
    named = set(map(fold, wanted.named)) - inputs.keys() - {fold(wanted.target)}
    fields = {name: _FIELDS[name] for name in _FOR_OPTIONS if name in named}
    fields |= {ROW_ORDER: pl.col("time")} if wanted.is_series else {}

    settled_until = feed.settled_until()
    has_outcome = pl.col("outcome").is_not_null() & (pl.col("time") < settled_until)
    is_new = has_outcome & ~_trained_on(archive, wanted.unseen_by)
    counts = pl.concat(
        rows.select(pl.len(), pl.count("outcome"), labelled=has_outcome.sum(), new=is_new.sum())
        for _, rows in parts
    )
    total, known, labelled, new = counts.sum().collect().row(0)
    if cut_at := as_moment(settled_until) if known > labelled else None:
        message = (
            f"The {known - labelled:,} outcomes of predictions from {cut_at} on were left out."
        )
        cause, advice = _why_unsettled(feed)
        if not labelled and wanted.needs_outcomes:
            raise Invalid("no_records", f"{message} {cause} {advice}")
        notes.append(Note(code="early_outcomes_left_out", message=f"{message} {cause}"))
    if not labelled and (wanted.needs_outcomes or not total):
        raise _no_records(archive.folder.model, "has an outcome", "POST /models/{}/outcomes")
    if labelled:
        fields[wanted.target] = pl.col("outcome")
        parts = [(header, rows.filter(is_new if new else has_outcome)) for header, rows in parts]
        notes += _training_notes(labelled, new)
    _write_frames(_select_columns(parts, fields, inputs), path)
    return Caveats(notes, bool(labelled and not new), cut_at)


def _why_unsettled(feed: Feed) -> tuple[str, str]:
    """The cause, and what to do about it."""
    if feed.silent_since:
        last = as_moment(feed.silent_since, "seconds")
        cause = f"No outcome has come since {last}, so positive ones would count as negative."
        return cause, "Check what posts them."
    cause = "They came early, and are not typical of those that are pending."
    return cause, "Wait for those, or if no negative is ever posted, set negative_after_days=."


def _usable(archive: Archive, wanted: Wanted) -> tuple[_Parts, list[Note]]:
    """The records of the versions that had the target and the inputs, and a note of the others."""
    if not (parts := _parts(archive, wanted.span)):
        raise _no_records(archive.folder.model, "is in that time", "GET /models/{}/recording")
    inputs = {fold(name) for header in archive.headers.values() for name in header.inputs}
    faults, fields = {}, set(_FOR_OPTIONS) - inputs  # an input of the same name hides one
    for header in dict(parts):
        known = {*map(fold, header.inputs), *fields}
        if fold(header.target) != fold(wanted.target):
            faults[header] = f"predicted {quote(header.target)}"
        elif lacking := [name for name in wanted.inputs if fold(name) not in known]:
            faults[header] = f"did not have the input {listing(lacking, 3)}"
    causes = " ".join(f"Version {header.version} {faults[header]}." for header in list(faults)[:3])
    if not (usable := [(header, rows) for header, rows in parts if header not in faults]):
        detail = f"A record holds only what its version used. {causes} Send a table instead."
        raise Invalid("no_records", detail)
    message = f"Some versions' records were left out. {causes}"
    return usable, [Note(code="records_left_out", message=message)] if faults else []


def _trained_on(archive: Archive, versions: Sequence[Version]) -> pl.Expr:
    """Whether a row had its outcome when one of the versions was trained on the records."""
    seen = pl.lit(False)
    for version in versions:
        if version.options.get("recorded"):
            span = Span(since=version.options.get("since"), until=version.options.get("until"))
            then = as_microseconds(version.created_at)
            was_known = (pl.col("outcome_time") <= then).fill_null(False)
            was_known |= pl.col("time") < archive.recording.negative_until(then)
            seen |= was_known & pl.col("time").is_between(*bounds(span), closed="left")
    return seen


def _training_notes(labelled: int, new: int) -> list[Note]:
    if not new:
        message = (
            "Every record with an outcome was used in training, so these figures flatter. Post "
            "the outcomes of later predictions, and ask again."
        )
        return [Note(code="training_data", message=message)]
    message = f"{labelled - new:,} records that were used in training were left out."
    return [Note(code="training_rows_left_out", message=message)] if new < labelled else []


def _no_records(model: str, lacking: str, route: str) -> Invalid:
    detail = f"No recorded prediction of {quote(model)} {lacking}. See {route.format(model)}."
    return Invalid("no_records", detail)
