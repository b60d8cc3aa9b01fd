"""Finding, erasing and giving outcomes to predictions by their ids."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from logitd.errors import Invalid, NotFound
from logitd.model.spelling import Levels, Missing, fold, spell, tidy_level
from logitd.monitoring.records.answers import PostedOutcomes, Record, RecordsOfId
from logitd.monitoring.records.archive import OUTCOME_COLUMNS, Archive, input_column
from logitd.monitoring.records.folder import ALWAYS, as_moment, microseconds
from logitd.monitoring.records.segments import Header
from logitd.options import NA_VALUES, Value
from logitd.phrases import quote

_MOST_SHOWN = 1000
_UNMATCHED_NAMED = 10
_PLACES = {"id": pl.String, "time": pl.Int64, "chunk": pl.Int32, "row": pl.UInt32}


def find(archive: Archive, id: str) -> RecordsOfId:
    newest = _locate(archive, pl.Series([id]), archive.recording.oldest).tail(_MOST_SHOWN)
    if newest.is_empty():
        raise _unknown(archive, id)
    rows = {
        (place, row["row"]): (archive.headers[archive.chunks[place].header], row)
        for place, frame in _read(archive, newest)
        for row in frame.iter_rows(named=True)
    }
    records = [_record(*rows[key]) for key in reversed(newest.select("chunk", "row").rows())]
    return RecordsOfId(model=archive.folder.model, id=id, predictions=records)


def erase(archive: Archive, id: str) -> None:
    """Expired rows that are still on disk go too."""
    places = _locate(archive, pl.Series([id]), since=0)["chunk"].unique()
    if places.is_empty():
        raise _unknown(archive, id)
    for chunk in [archive.chunks[place] for place in places]:
        archive.keep_only(chunk, pl.col("id") != id)
    archive.commit()


def post_outcomes(
    archive: Archive, posted: pl.DataFrame, na_values: Sequence[str] = ()
) -> PostedOutcomes:
    """`posted` has the texts `id` and `outcome`, and the time `as_of`. All is stored, or none.

    Each outcome joins its id's latest prediction at or before `as_of`, which may be null.
    `na_values` are the model's own, which mean no outcome as the usual ones do.
    """
    outcomes = {key: _Outcomes(header) for key, header in archive.headers.items()}
    missing = Missing([*NA_VALUES, *na_values])
    blanks = [
        text
        for text in posted["outcome"].drop_nulls().unique()
        if text in missing and all(own.levels.find(text) is None for own in outcomes.values())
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
        spelled = {text: outcomes[chunk.header].spelled(text, line) for text, line in texts.rows()}
        own = own.unique("row", keep="last").sort("row")
        stored, times = archive.scan(chunk).select(*OUTCOME_COLUMNS).collect()
        stored.scatter(own["row"], own["outcome"].replace_strict(spelled))
        times.scatter(own["row"], times.gather(own["row"]).fill_null(now))
        archive.set_outcomes(place, pl.DataFrame([stored, times]))
    if len(unmatched) < len(given):
        archive.commit()
    return PostedOutcomes(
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


class _Outcomes:
    """What the outcomes of one version's predictions may be."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self.levels = Levels([header.negative, header.positive])

    def spelled(self, text: str, line: int) -> str:
        """As the version spells it."""
        header = self._header
        if (label := self.levels.find(text)) is not None:
            return spell(header.positive if label else header.negative)
        if header.any_other:
            return tidy_level(text)
        detail = (
            f"The outcome in row {line + 1:,} is {quote(text)}, and version {header.version} knows "
            f"only {quote(header.positive)} and {quote(header.negative)}. Nothing was stored."
        )
        raise Invalid.about(None, "unknown_outcome", detail, line)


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


def _record(header: Header, row: dict[str, Any]) -> Record:
    values: dict[str, Value] = {spell(x): x for x in (header.negative, header.positive)}
    return Record(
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
