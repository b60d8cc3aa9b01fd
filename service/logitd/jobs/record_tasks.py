"""What a runner does with a model's records: report, export, find, erase and give outcomes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from logitd.disk import replace_file
from logitd.documents import dump_json
from logitd.errors import Invalid, NotFound
from logitd.jobs.performance import measure
from logitd.jobs.tasks import Context
from logitd.model.spelling import Levels, Missing, find_columns, fold, spell, tidy_level
from logitd.monitoring.records import answers
from logitd.monitoring.records.archive import OUTCOME_COLUMNS, Archive, input_column
from logitd.monitoring.records.export import export
from logitd.monitoring.records.folder import ALWAYS, as_microseconds, as_moment, microseconds
from logitd.monitoring.records.segments import Header
from logitd.options import (
    NA_VALUES,
    OutcomeOptions,
    PerformanceOptions,
    RecordsOptions,
    Value,
    merge,
    read_as_of,
)
from logitd.phrases import quote
from logitd.tables.cells import as_text, read_ids
from logitd.tables.formats import open_table
from logitd.tables.table import explaining

_MOST_SHOWN = 1000
_UNMATCHED_NAMED = 10
_PLACES = {"id": pl.String, "time": pl.Int64, "chunk": pl.Int32, "row": pl.UInt32}


def tidy_records(context: Context, name: str) -> None:
    with context.archive(name):
        pass


def recording_state(context: Context, name: str) -> answers.RecordingState:
    with context.archive(name, to_read=True) as archive:
        chunks, recording, folder = archive.chunks, archive.recording, archive.folder
        return answers.RecordingState(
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


def find_records(context: Context, name: str, id: str) -> answers.RecordsOfId:
    with context.archive(name, to_read=True) as archive:
        newest = _locate(archive, pl.Series([id]), archive.recording.oldest).tail(_MOST_SHOWN)
        if newest.is_empty():
            raise _unknown(archive, id)
        records = {
            (place, row["row"]): _record(archive.headers[archive.chunks[place].header], row)
            for place, frame in _read(archive, newest)
            for row in frame.iter_rows(named=True)
        }
    found = [records[key] for key in reversed(newest.select("chunk", "row").rows())]
    return answers.RecordsOfId(model=name, id=id, predictions=found)


def erase_records(context: Context, name: str, id: str) -> None:
    """Expired rows that are still on disk go too."""
    with context.archive(name) as archive:
        places = _locate(archive, pl.Series([id]), since=0)["chunk"].unique()
        if places.is_empty():
            raise _unknown(archive, id)
        for chunk in [archive.chunks[place] for place in places]:
            archive.keep_only(chunk, pl.col("id") != id)
        archive.commit()


def export_records(context: Context, name: str, path: Path, options: RecordsOptions) -> int:
    with context.archive(name, check_all=True) as archive:
        return export(archive, options, path)


def performance(
    context: Context, name: str, version: int, options: PerformanceOptions
) -> answers.Performance:
    """The served version's report on all its records is also kept for /metrics."""
    with context.archive(name, to_read=True) as archive:
        report = measure(archive, context.store.version(name, version), options)
        if not options.given() and version == context.store.refs(name).served:
            brief = report.model_copy(update={"periods": []})
            with suppress(OSError):
                replace_file(archive.folder.performance_file, dump_json(brief))
    return report


def post_outcomes(
    context: Context, name: str, upload: Path, query: OutcomeOptions
) -> answers.PostedOutcomes:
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
            return join_outcomes(archive, posted, served.na_values if served else ())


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


def join_outcomes(
    archive: Archive, posted: pl.DataFrame, na_values: Sequence[str] = ()
) -> answers.PostedOutcomes:
    """`posted` has the texts `id` and `outcome`, and the time `as_of`. All is stored, or none.

    Each outcome joins its id's latest prediction at or before `as_of`, which may be null.
    `na_values` are the model's own, which mean no outcome as the usual ones do.
    """
    missing = Missing([*NA_VALUES, *na_values])
    blanks = [
        text
        for text in posted["outcome"].drop_nulls().unique()
        if text in missing and all(_label(x, text) is None for x in archive.headers.values())
    ]
    given = posted.with_row_index("line").filter(~pl.col("outcome").is_in(blanks))
    places = _locate(archive, given["id"], archive.recording.oldest)
    _require_one_open(archive, places, given.filter(pl.col("as_of").is_null()))
    joined = (
        given.with_columns(time=pl.col("as_of").fill_null(ALWAYS[1]))
        .sort("time")
        .join_asof(places, on="time", by="id", check_sortedness=False)
        .sort("line")
    )
    unmatched = joined.filter(pl.col("chunk").is_null())["id"]

    now = microseconds()
    for (place,), own in joined.drop_nulls("chunk").group_by("chunk", maintain_order=True):
        chunk = archive.chunks[place]
        texts = own.unique("outcome", keep="first", maintain_order=True).select("outcome", "line")
        spelled = {x: _spelled(archive.headers[chunk.header], x, line) for x, line in texts.rows()}
        own = own.unique("row", keep="last").sort("row")
        stored, times = archive.scan(chunk).select(*OUTCOME_COLUMNS).collect()
        stored.scatter(own["row"], own["outcome"].replace_strict(spelled))
        times.scatter(own["row"], times.gather(own["row"]).fill_null(now))
        archive.set_outcomes(place, pl.DataFrame([stored, times]))
    if len(unmatched) < len(given):
        archive.commit()
    return answers.PostedOutcomes(
        model=archive.folder.model,
        matched=len(given) - len(unmatched),
        unmatched=len(unmatched),
        blank=len(posted) - len(given),
        unmatched_ids=unmatched.head(_UNMATCHED_NAMED).to_list(),
    )


def _require_one_open(archive: Archive, places: pl.DataFrame, undated: pl.DataFrame) -> None:
    """Of an id's predictions that await an outcome, only repeats of one request may be several."""
    repeated = places.filter(pl.col("id").is_duplicated()).join(undated, on="id", how="semi")
    frames = []
    for place, rows in _read(archive, repeated):
        names = archive.headers[archive.chunks[place].header].inputs
        cells = {
            input_column(fold(x)): pl.col(input_column(x)).cast(pl.String).hash() for x in names
        }
        frames.append(rows.filter(pl.col("outcome").is_null()).select("id", **cells))
    if not frames:
        return
    # An input that only one version has is null for the others, and makes no difference.
    differs = pl.concat(frames, how="diagonal").group_by("id").agg(pl.all().drop_nulls().n_unique())
    ids = differs.filter(pl.any_horizontal(pl.exclude("id") > 1))
    if len(ambiguous := undated.join(ids, on="id", how="semi").sort("line")):
        line, id = ambiguous.select("line", "id").row(0)
        detail = (
            f"The id {quote(id)} in row {line + 1:,} has several predictions with no outcome. "
            "Say which with as_of=, or in a column as_of: a time at or just after the prediction. "
            "For the newest, set as_of=now. Nothing was stored."
        )
        raise Invalid.about(None, "ambiguous_outcome", detail, line)


def _spelled(header: Header, text: str, line: int) -> str:
    """An outcome as the version spells it."""
    if (label := _label(header, text)) is not None:
        return spell(header.positive if label else header.negative)
    if header.any_other:
        return tidy_level(text)
    detail = (
        f"The outcome in row {line + 1:,} is {quote(text)}, and version {header.version} knows "
        f"only {quote(header.positive)} and {quote(header.negative)}. Nothing was stored."
    )
    raise Invalid.about(None, "unknown_outcome", detail, line)


def _label(header: Header, text: str) -> int | None:
    return Levels([header.negative, header.positive]).find(text)


def _locate(archive: Archive, ids: pl.Series, since: int) -> pl.DataFrame:
    """The `chunk` and the `row` of each prediction with one of these ids, the oldest first."""
    if not archive.chunks or ids.is_empty():
        return pl.DataFrame(schema=_PLACES)
    everything = pl.concat(
        archive.scan_file(chunk.file)
        .select("id", "time", chunk=pl.lit(place, pl.Int32))
        .with_row_index("row")
        for place, chunk in enumerate(archive.chunks)
    )
    if len(ids) == 1:
        found = everything.filter(pl.col("id") == pl.lit(ids[0], pl.String))
    else:
        found = everything.join(ids.to_frame("id").lazy(), on="id", how="semi")
    located = found.collect(engine="streaming").filter(pl.col("time") >= since)
    return located.sort("time", "chunk", "row")


def _read(archive: Archive, places: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
    """The records that `_locate` found, by chunk."""
    for (place,), own in places.group_by("chunk"):
        first, last = own.select(pl.min("row"), last=pl.max("row")).row(0)
        stretch = archive.records(archive.chunks[place]).slice(first, last + 1 - first)
        is_found = pl.col("row").is_in(own["row"].implode())
        yield place, stretch.with_row_index("row", first).filter(is_found).collect()


def _record(header: Header, row: dict[str, Any]) -> answers.Record:
    values: dict[str, Value] = {spell(x): x for x in (header.negative, header.positive)}
    return answers.Record(
        time=as_moment(row["time"]),
        version=header.version,
        features={name: row[input_column(name)] for name in header.inputs},
        probability=row["probability"],
        label=row["label"],
        outcome=values.get(row["outcome"], row["outcome"]),
        outcome_time=row["outcome_time"] and as_moment(row["outcome_time"]),
    )


def _unknown(archive: Archive, id: str) -> NotFound:
    return NotFound(
        "unknown_prediction",
        f"No prediction of {quote(archive.folder.model)} is recorded under the id {quote(id)}. "
        f"One is kept for {archive.recording.days:g} days.",
    )
