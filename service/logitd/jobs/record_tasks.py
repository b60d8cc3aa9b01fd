"""What a runner does with a model's records."""

from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from logitd.disk import replace_file
from logitd.documents import dump_json
from logitd.errors import Invalid
from logitd.jobs.context import Context
from logitd.jobs.performance import is_series, measure, read_scores
from logitd.model.names import find_columns
from logitd.model.spelling import Missing, fold
from logitd.model.version import Note, Version
from logitd.monitoring.records import ids
from logitd.monitoring.records.answers import (
    Performance,
    PostedOutcomes,
    RecordingState,
    RecordsOfId,
    as_microseconds,
    as_moment,
    bounds,
)
from logitd.monitoring.records.archive import Archive, open_archive
from logitd.monitoring.records.export import Caveats, Wanted, export, write_labelled
from logitd.monitoring.records.folder import Folder
from logitd.options import (
    NA_VALUES,
    CompareOptions,
    EvaluateOptions,
    OutcomeOptions,
    PerformanceOptions,
    RecordsOptions,
    TrainOptions,
    merge,
    read_as_of,
)
from logitd.phrases import quote
from logitd.tables.cells import as_text, read_ids
from logitd.tables.formats import Content, open_table
from logitd.tables.table import explaining


def tidy_records(context: Context, name: str) -> None:
    with _archive(context, name):
        pass


def recording_state(context: Context, name: str) -> RecordingState:
    with _archive(context, name, to_read=True) as archive:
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
    with _archive(context, name, to_read=True) as archive:
        return ids.find(archive, id)


def erase_records(context: Context, name: str, id: str) -> None:
    with _archive(context, name) as archive:
        ids.erase(archive, id)


def export_records(context: Context, name: str, path: Path, options: RecordsOptions) -> int:
    with _archive(context, name, check_all=True) as archive:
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
        with _archive(context, name) as archive:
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
    with _archive(context, name, to_read=True) as archive:
        report = measure(archive, context.store.version(name, version), options)
        if not options.given() and version == context.store.refs(name).served:
            brief = report.model_copy(update={"periods": []})
            with suppress(OSError):
                replace_file(archive.folder.performance_file, dump_json(brief))
    return report


def _archive(context: Context, name: str, **needs: bool) -> AbstractContextManager[Archive]:
    return open_archive(Folder(context.settings, name), **needs)


def records_to_train(
    context: Context, name: str, body: Content, options: TrainOptions
) -> tuple[Content, TrainOptions, list[Note]]:
    """With no target, the training is like the served version."""
    if options.source:
        raise Invalid("invalid_option", "The request has both source= and recorded=. Send one.")
    if not (options.target or options.like):
        options = merge(options, {"like": context.store.refs(name).served})
    like = context.scorer(name, options.like)
    excluded = set(map(fold, options.exclude))
    wanted = Wanted(
        span=options,
        target=options.target or like.version.target,
        inputs=options.features or [x for x in like.names if fold(x) not in excluded],
        named=[*options.features, *options.dates, options.time or "time", options.group or "id"],
    )
    with _archive(context, name, check_all=True) as archive:
        content, caveats = _as_table(context, archive, body, wanted)
    if caveats.cut_at:  # so that the version says which records it has not seen
        options = options.model_copy(update={"until": caveats.cut_at})
    return content, options, caveats.notes


def records_to_score(
    context: Context,
    body: Content,
    options: EvaluateOptions | CompareOptions,
    versions: list[Version],
) -> tuple[Content, Caveats]:
    wanted = Wanted(
        span=options,
        target=versions[0].target,
        inputs=[feature.name for version in versions for feature in version.features],
        named=[options.group or "id", *getattr(options, "by", [])],
        unseen_by=versions,
        needs_outcomes=isinstance(options, EvaluateOptions),
    )
    with _archive(context, versions[0].model, check_all=True) as archive:
        rows = read_scores(archive, None, bounds(options))
        wanted = wanted._replace(is_series=is_series(rows, versions))
        return _as_table(context, archive, body, wanted)


def _as_table(
    context: Context, archive: Archive, body: Content, wanted: Wanted
) -> tuple[Content, Caveats]:
    """The records as a file, in place of a body that has no rows."""
    if not body.is_empty:
        raise Invalid("invalid_option", "The request has both a table and recorded=. Send one.")
    assert body.scratch is not None
    path = body.scratch / "records"
    caveats = write_labelled(archive, wanted, path)
    return Content("parquet", str(path), body.scratch, context.settings, None), caveats
