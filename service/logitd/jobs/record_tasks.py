"""What a runner does with a model's records."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from logitd.disk import replace_file
from logitd.documents import dump_json
from logitd.errors import Invalid
from logitd.jobs.performance import measure
from logitd.jobs.tasks import Context
from logitd.model.names import find_columns
from logitd.model.spelling import Missing, fold
from logitd.monitoring.records import ids
from logitd.monitoring.records.answers import (
    Performance,
    PostedOutcomes,
    RecordingState,
    RecordsOfId,
)
from logitd.monitoring.records.export import export
from logitd.monitoring.records.folder import as_microseconds, as_moment
from logitd.options import (
    NA_VALUES,
    OutcomeOptions,
    PerformanceOptions,
    RecordsOptions,
    merge,
    read_as_of,
)
from logitd.phrases import quote
from logitd.tables.cells import as_text, read_ids
from logitd.tables.formats import open_table
from logitd.tables.table import explaining


def tidy_records(context: Context, name: str) -> None:
    with context.archive(name):
        pass


def recording_state(context: Context, name: str) -> RecordingState:
    with context.archive(name, to_read=True) as archive:
        chunks, recording, folder = archive.chunks, archive.recording, archive.folder
        return RecordingState(
            model=name,
            recording=True,
            days=recording.days,
            max_bytes=recording.max_bytes,
            negative_after_days=recording.negative_after_days,
            rows=sum(chunk.rows for chunk in chunks),
            outcomes=sum(chunk.outcomes for chunk in chunks),
            bytes=sum((folder.sizes(folder.chunks) | folder.sizes(folder.inbox)).values()),
            oldest=as_moment(min(chunk.first for chunk in chunks)) if chunks else None,
            lost=archive.catalog.lost,
            lost_outcomes=archive.catalog.lost_outcomes,
            evicted=archive.catalog.evicted,
        )


def find_records(context: Context, name: str, id: str) -> RecordsOfId:
    with context.archive(name, to_read=True) as archive:
        return ids.find(archive, id)


def erase_records(context: Context, name: str, id: str) -> None:
    with context.archive(name) as archive:
        ids.erase(archive, id)


def export_records(context: Context, name: str, path: Path, options: RecordsOptions) -> int:
    with context.archive(name, check_all=True) as archive:
        return export(archive, options, path)


def post_outcomes(
    context: Context, name: str, upload: Path, query: OutcomeOptions
) -> PostedOutcomes:
    content = context.identify(upload, query, served := context.find(name))
    if isinstance(content.document, dict) and "rows" not in content.document:
        content = replace(content, document=[content.document])
    options = merge(query, content.options)
    table = open_table(content, context.expect(options, [options.id_column]))
    outcome, present = options.outcome_column or "outcome", set(map(fold, table.names))
    if not options.outcome_column and outcome not in present:
        target = context.store.version(name).target
        outcome = target if fold(target) in present else outcome
    with explaining(table.notes):
        names = find_columns([options.id_column, outcome], table.names, "The column")
        if names[0] == names[1]:
            raise Invalid("invalid_option", "id_column and outcome_column name one column.")
        names += [name for name in table.names if fold(name) == "as_of" and name not in names][:1]
        frames = (part.read(names, names) for part in table.parts)
        cells = pl.concat(
            pl.DataFrame([read_ids(frame[names[0]]), *(as_text(frame[x]) for x in names[1:])])
            for frame in frames
        )
        given, happened, *times = cells.get_columns()
        posted = pl.DataFrame({"id": given, "outcome": happened}).with_columns(
            as_of=pl.coalesce(
                *map(_read_times, times),
                pl.lit(options.as_of and as_microseconds(options.as_of), pl.Int64),
            )
        )
        with context.archive(name) as archive:
            return ids.post_outcomes(archive, posted, served.na_values if served else ())


def _read_times(texts: pl.Series) -> pl.Series:
    """A column `as_of`, whose cells are written as the option is. A blank one is null."""
    times, missing = {}, Missing(NA_VALUES)
    for text in texts.drop_nulls().unique(maintain_order=True):
        try:
            times[text] = None if text in missing else as_microseconds(read_as_of(text))
        except ValueError as advice:
            row = texts.index_of(text) or 0
            detail = f"as_of is {quote(text)} in row {row + 1:,}: {advice}. Nothing was stored."
            raise Invalid.about(texts.name, "not_a_date", detail, row) from None
    return texts.replace_strict(times, default=None, return_dtype=pl.Int64)


def performance(
    context: Context, name: str, version: int, options: PerformanceOptions
) -> Performance:
    """The served version's report on all its records is also kept for /metrics."""
    with context.archive(name, to_read=True) as archive:
        report = measure(archive, context.store.version(name, version), options)
        if not options.given() and version == context.store.refs(name).served:
            brief = report.model_copy(update={"periods": []})
            with suppress(OSError):
                replace_file(archive.folder.performance_file, dump_json(brief))
    return report
