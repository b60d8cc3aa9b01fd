"""The records that have outcomes, as a table to train or measure on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from logitd.errors import Invalid
from logitd.model.spelling import fold
from logitd.model.version import Note, Version
from logitd.monitoring.records.answers import as_microseconds, bounds
from logitd.monitoring.records.archive import Archive
from logitd.monitoring.records.export import merged_inputs, select_columns, write_frames
from logitd.monitoring.records.folder import Chunk
from logitd.options import Span
from logitd.phrases import listing, quote

_OWN_COLUMNS = ("id", "time", "version")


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


class Caveats(NamedTuple):
    """What to know of a labelled table that was made of records."""

    notes: list[Note]
    was_trained_on: bool


def write_labelled(archive: Archive, wanted: Wanted, path: Path) -> Caveats:
    """Write, as Parquet, the records that have an outcome, which is named as the target is."""
    chosen, notes = _usable(archive, wanted)
    headers = [archive.headers[chunk.header] for chunk, _ in chosen]
    shared = set.intersection(*(set(map(fold, header.inputs)) for header in set(headers)))
    inputs = {key: each for key, each in merged_inputs(set(headers)).items() if key in shared}
    named = set(map(fold, wanted.named)) - inputs.keys() - {fold(wanted.target)}
    own = {name: name for name in _OWN_COLUMNS if name in named}

    has_outcome, is_new = pl.col("outcome").is_not_null(), ~_trained_on(wanted.unseen_by)
    counts = pl.concat(
        rows.select(all=pl.len(), labelled=has_outcome.sum(), new=(has_outcome & is_new).sum())
        for _, rows in chosen
    )
    total, labelled, new = counts.sum().collect().row(0)
    if not labelled and (wanted.needs_outcomes or not total):
        raise _no_records(
            archive, "has an outcome", f"POST /models/{archive.folder.model}/outcomes"
        )
    if labelled:
        own["outcome"] = wanted.target
        kept = has_outcome & is_new if new else has_outcome
        chosen = [(chunk, rows.filter(kept)) for chunk, rows in chosen]
        notes += _training_notes(labelled, new)
    write_frames(
        [
            select_columns(h, rows, own, inputs)
            for h, (_, rows) in zip(headers, chosen, strict=True)
        ],
        path,
    )
    return Caveats(notes, was_trained_on=bool(labelled and not new))


def _usable(
    archive: Archive, wanted: Wanted
) -> tuple[list[tuple[Chunk, pl.LazyFrame]], list[Note]]:
    """The chunks of the versions that had the target and the inputs, and a note of the others."""
    inputs = {fold(name) for header in archive.headers.values() for name in header.inputs}
    faults, own = {}, set(_OWN_COLUMNS) - inputs  # an input of the same name hides one
    for key, header in archive.headers.items():
        known = {*map(fold, header.inputs), *own}
        if fold(header.target) != fold(wanted.target):
            faults[key] = f"Version {header.version} predicted {quote(header.target)}."
        elif lacking := [name for name in wanted.inputs if fold(name) not in known]:
            faults[key] = f"Version {header.version} did not have the input {listing(lacking, 3)}."
    chosen = list(archive.within(*bounds(wanted.span)))
    if not chosen:
        raise _no_records(
            archive, "is in that time", f"GET /models/{archive.folder.model}/recording"
        )
    unfit = sorted({chunk.header for chunk, _ in chosen} & faults.keys())
    causes = " ".join(faults[key] for key in unfit[:3])
    if not (usable := [(chunk, rows) for chunk, rows in chosen if chunk.header not in faults]):
        detail = f"A record holds only what its version used. {causes} Send a table instead."
        raise Invalid("no_records", detail)
    message = f"Some versions' records were left out. {causes}"
    return usable, [Note(code="records_left_out", message=message)] if unfit else []


def _trained_on(versions: Sequence[Version]) -> pl.Expr:
    """Whether a row had its outcome when one of the versions was trained on the records."""
    seen = pl.lit(False)
    for version in versions:
        if version.options.get("recorded"):
            span = Span(since=version.options.get("since"), until=version.options.get("until"))
            was_known = pl.col("outcome_time") <= as_microseconds(version.created_at)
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


def _no_records(archive: Archive, lacking: str, route: str) -> Invalid:
    model = quote(archive.folder.model)
    return Invalid("no_records", f"No recorded prediction of {model} {lacking}. See {route}.")
