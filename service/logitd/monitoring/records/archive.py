"""A model's chunks: taking in the inbox, keeping within the limits, and committing changes.

No file is changed in place. A change writes new files, and then the catalog that lists them.
Whatever the catalog does not list is removed, so a crash leaves the old state or the new.

A file's name ends in its checksum. One that is missing or damaged leaves the catalog, and what it
held is counted and logged as lost.
"""

import io
import logging
import math
import os
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, chain, repeat
from pathlib import Path
from typing import Any, Self
from zlib import crc32

import msgspec
import numpy as np
import polars as pl

from logitd.disk import replace_file, sync_directory, sync_file
from logitd.model.spelling import spell
from logitd.model.version import Version
from logitd.monitoring.records import segments
from logitd.monitoring.records.folder import ALWAYS, Chunk, Folder, encode, microseconds
from logitd.monitoring.records.segments import Block, Header, Reader, Row

log = logging.getLogger(__name__)
OUTCOME_COLUMNS = {"outcome": pl.String, "outcome_time": pl.Int64}
_COLUMNS = {"id": pl.String, "time": pl.Int64, "probability": pl.Float64} | OUTCOME_COLUMNS
_NO_OUTCOME = [pl.lit(None, kind).alias(name) for name, kind in OUTCOME_COLUMNS.items()]
_SMALL_CHUNK_BYTES = 4 * 2**20
_CHUNKS_WITHIN_LIMIT = 8
_CELLS_AT_ONCE = 2**22
_ROW_COST = 8  # a cell of a `Row` is a Python object, and one of a `Block` mostly is not


@contextmanager
def open_archive(
    folder: Folder, to_read: bool = False, check_all: bool = False
) -> "Iterator[Archive]":
    """With every prediction that has been answered, under the model's lock.

    Whoever comes only `to_read` needs no room on the disk. Without `check_all`, only the files that
    have changed since the last commit are read to check them.
    """
    folder.recording()
    with folder.locked():
        try:
            yield _up_to_date(folder, to_read, check_all)
        except pl.exceptions.PolarsError:
            if not check_all:  # so that the next request does without the file
                with suppress(OSError, pl.exceptions.PolarsError):
                    _up_to_date(folder, to_read, check_all=True)
            raise folder.damaged("A Parquet file") from None


def _up_to_date(folder: Folder, to_read: bool, check_all: bool) -> "Archive":
    """Where there is no room to take in the inbox, make some, or else take it into memory."""
    with suppress(OSError):
        return Archive(folder, check_all).take_inbox()
    try:
        return Archive(folder, check_all).make_room().take_inbox()
    except OSError:
        if not to_read:
            raise
    return Archive(folder, check_all, in_memory=True).take_inbox()


class Archive:
    def __init__(self, folder: Folder, check_all: bool, in_memory: bool = False) -> None:
        """Files past the limits are removed before any commit, which makes room on a full disk."""
        self.folder = folder
        self.recording = folder.recording()
        self.negative_until = self.recording.negative_until(microseconds())
        self.catalog = folder.catalog()
        self.headers = self.catalog.headers
        self._in_memory = in_memory
        self._unwritten: dict[str, bytes] = {}
        self._damage: list[dict[str, object]] = []
        """What to log, once it has been counted for good."""
        for directory in (folder.inbox, folder.chunks):
            directory.mkdir(exist_ok=True)
        oldest = self.recording.oldest
        self.chunks = [chunk for chunk in self.catalog.chunks if chunk.last >= oldest]
        self._evict(self.recording.max_bytes)
        committed_at = self._committed_at()
        self._leave_out_damage(changed_since=0 if check_all else committed_at)
        self._remove_unlisted()

    def scan(self, chunk: Chunk) -> pl.LazyFrame:
        """Its rows as they are stored, with their outcomes. Some may have expired."""
        if chunk.outcomes_file is None:
            return self.scan_file(chunk.file).with_columns(_NO_OUTCOME)
        files = [self.scan_file(chunk.file), self.scan_file(chunk.outcomes_file)]
        return pl.concat(files, how="horizontal")

    def records(self, chunk: Chunk) -> pl.LazyFrame:
        """The same, with the negative outcome where `negative_after_days` have passed."""
        negative = pl.lit(spell(self.headers[chunk.header].negative))
        assumed = pl.when(pl.col("time") < self.negative_until).then(negative)
        rows = self.scan(chunk)
        return rows.with_columns(pl.coalesce("outcome", assumed)) if self.negative_until else rows

    def scan_file(self, name: str) -> pl.LazyFrame:
        source = self._unwritten.get(name) or self.folder.chunks / name
        return pl.scan_parquet(source, glob=False, hive_partitioning=False)

    def within(self, since: int, until: int) -> Iterator[tuple[Chunk, pl.LazyFrame]]:
        """The rows of that time that have not expired, by chunk, the oldest first."""
        since = max(since, self.recording.oldest)
        for chunk in sorted(self.chunks, key=lambda chunk: chunk.first):
            if since <= chunk.first and chunk.last < until:
                yield chunk, self.records(chunk)
            elif since <= chunk.last and chunk.first < until:
                is_inside = pl.col("time").is_between(since, until, closed="left")
                yield chunk, self.records(chunk).filter(is_inside)

    def scores(self, of: Version | None, span: tuple[int, int]) -> pl.DataFrame:
        """Every record's `time`, `probability`, `outcome_time` and whether it was `positive`.

        They are in the order of time. Only those of the version and the span have a hash as `id`.
        """
        columns, outcome = ("time", "probability", "outcome_time"), pl.col("outcome")
        id = pl.when(pl.col("time").is_between(*span, closed="left")).then(pl.col("id").hash())
        frames = [pl.LazyFrame(schema=_COLUMNS).select(*columns, id=id, positive=outcome == "")]
        for chunk, rows in self.within(*ALWAYS):
            is_wanted = of is None or chunk.header == segments.header_key(of)
            is_wanted &= span[0] <= chunk.last and chunk.first < span[1]
            own_id = id if is_wanted else pl.lit(None, pl.UInt64)
            positive = outcome == spell(self.headers[chunk.header].positive)
            frames.append(rows.select(*columns, id=own_id, positive=positive))
        return pl.concat(frames).sort("time").collect()

    def keep_only(self, chunk: Chunk, rows: pl.Expr) -> None:
        kept, place = self.scan(chunk).filter(rows).collect(), self.chunks.index(chunk)
        self.chunks[place : place + 1] = [self._chunk(chunk.header, kept)] if len(kept) else []

    def set_outcomes(self, place: int, outcomes: pl.DataFrame) -> None:
        self.chunks[place] = self._with_outcomes(self.chunks[place], outcomes)

    def commit(self) -> None:
        if not self._in_memory:
            sync_directory(self.folder.chunks)
            self.catalog.chunks = list(self.chunks)
            replace_file(self.folder.catalog_file, encode(self.catalog), durable=True)
            self._remove_unlisted()
        while self._damage:
            log.error("records damaged", extra={"fields": self._damage.pop(0)})

    def take_inbox(self) -> Self:
        oldest = self.recording.oldest
        if taken := list(map(segments.Reader, segments.take(self.folder.inbox))):
            for header, frame in read_segments(taken):
                self.headers[key := segments.header_key(header)] = header
                self._add(key, frame.filter(pl.col("time") >= oldest))
            self.catalog.absorbed = [reader.path.name for reader in taken]
        for reader in taken:
            if reader.is_damaged:
                self._lose(reader.path, reader.lost)
        for chunk in [chunk for chunk in self.chunks if chunk.first < self.recording.overdue]:
            self.keep_only(chunk, pl.col("time") >= oldest)
        self._evict(self.recording.max_bytes)
        if taken or self.chunks != self.catalog.chunks:
            self.commit()
        return self

    def make_room(self) -> Self:
        """Keep within `max_bytes` with the inbox as it is, the oldest chunks going first."""
        sizes = {path: path.stat().st_size for path in segments.take(self.folder.inbox)}
        room = self.recording.max_bytes - sum(sizes.values())
        self._evict(room)
        self._remove_unlisted()
        for path, size in sizes.items():
            if room < 0:
                reader = segments.Reader(path)
                rows = sum(segments.rows_in(frame) for _, frame in reader)
                self.catalog.evicted += rows + reader.lost
                segments.remove(path)
                room += size
        self.commit()
        return self

    def _committed_at(self) -> int:
        """In nanoseconds. Only the first change, while under way, has chunks and no catalog."""
        with suppress(FileNotFoundError):
            return self.folder.catalog_file.stat().st_mtime_ns
        taken = self.folder.inbox.glob(f"*{segments.TAKEN}")
        began = min((path.stat().st_mtime_ns for path in taken), default=math.inf)
        if any(path.stat().st_mtime_ns < began for path in self.folder.chunks.glob("*")):
            raise self.folder.damaged(f"The file {self.folder.catalog_file.name}")
        return 0

    def _leave_out_damage(self, changed_since: int) -> None:
        chunks, self.chunks = self.chunks, []
        for chunk in chunks:
            path = self.folder.chunks / chunk.file
            outcomes = chunk.outcomes_file and self.folder.chunks / chunk.outcomes_file
            if not _is_whole(path, chunk.rows, changed_since):
                self._lose(path, chunk.rows, chunk.outcomes)
            elif outcomes and not _is_whole(outcomes, chunk.rows, changed_since):
                self._lose(outcomes, 0, chunk.outcomes)
                self.chunks.append(self._with_outcomes(chunk, None))
            else:
                self.chunks.append(chunk)

    def _lose(self, path: Path, rows: int, outcomes: int = 0) -> None:
        self.catalog.lost += rows
        self.catalog.lost_outcomes += outcomes
        file = str(path.relative_to(self.folder.path))
        counts = {"lost": rows, "lost_outcomes": outcomes}
        self._damage.append({"model": self.folder.model, "file": file, **counts})

    def _remove_unlisted(self) -> None:
        listed = {name for chunk in self.chunks for name in chunk.files}
        for name in set(os.listdir(self.folder.chunks)) - listed:
            (self.folder.chunks / name).unlink()
        for name in self.catalog.absorbed:
            segments.remove(self.folder.inbox / name)

    def _add(self, header: str, frame: pl.DataFrame) -> None:
        """New rows join the version's last chunk while that is small."""
        if frame.is_empty():
            return
        frame = frame.with_columns(_NO_OUTCOME)
        largest = self.recording.max_bytes // _CHUNKS_WITHIN_LIMIT
        last = next((chunk for chunk in reversed(self.chunks) if chunk.header == header), None)
        if last and last.bytes < min(_SMALL_CHUNK_BYTES, largest // 2):
            frame = pl.concat([self.scan(last).collect(), frame])
            self.chunks.remove(last)
        rows = max(int(len(frame) * largest / frame.estimated_size()), 1)
        self.chunks += [self._chunk(header, piece) for piece in frame.iter_slices(rows)]

    def _evict(self, room: int) -> None:
        excess = sum(chunk.bytes for chunk in self.chunks) - room
        for chunk in sorted(self.chunks, key=lambda chunk: chunk.last):
            if excess <= 0:
                break
            self.chunks.remove(chunk)
            self.catalog.evicted += chunk.rows
            excess -= chunk.bytes

    def _chunk(self, header: str, frame: pl.DataFrame) -> Chunk:
        first, last = frame.select(pl.min("time"), last=pl.max("time")).row(0)
        file = self._write(frame.drop(OUTCOME_COLUMNS))
        return self._with_outcomes(Chunk(header, file, None, len(frame), 0, 0, first, last), frame)

    def _with_outcomes(self, chunk: Chunk, rows: pl.DataFrame | None) -> Chunk:
        """The chunk with the outcomes of these rows in place of its own."""
        file, count, size = None, 0, self._size(chunk.file)
        if rows is not None and (count := rows["outcome"].count()):
            file = self._write(rows.select(*OUTCOME_COLUMNS))
            size += self._size(file)
        return msgspec.structs.replace(chunk, outcomes_file=file, outcomes=count, bytes=size)

    def _write(self, frame: pl.DataFrame) -> str:
        content = io.BytesIO()
        frame.write_parquet(content, compression="lz4", statistics=False)
        name = f"{secrets.token_hex(8)}-{crc32(content.getbuffer()):08x}.parquet"
        if self._in_memory:
            self._unwritten[name] = content.getvalue()
            return name
        with (self.folder.chunks / name).open("xb") as file:
            file.write(content.getbuffer())
            sync_file(file)
        return name

    def _size(self, name: str) -> int:
        return len(self._unwritten.get(name, b"")) or (self.folder.chunks / name).stat().st_size


def _is_whole(path: Path, rows: int, changed_since: int) -> bool:
    """A file of release 0.2.0 has no checksum, and counts as whole if it can be read."""
    try:
        if path.stat().st_ctime_ns < changed_since:
            return True
        content = path.read_bytes()
    except FileNotFoundError:
        return False
    if checksum := path.stem.partition("-")[2]:
        return checksum == f"{crc32(content):08x}"
    with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        return len(pl.read_parquet(content)) == rows
    return False


# Segments, read into data frames with the columns of a chunk


def input_column(name: str) -> str:
    return f"input_{name}"


def read_segments(readers: Iterable[Reader]) -> Iterator[tuple[Header, pl.DataFrame]]:
    """Frames of bounded size, each of one version and in the order of time."""
    waiting: dict[str, tuple[Header, list[Row], list[Block]]] = {}
    cells: dict[str, int] = defaultdict(int)
    for header, frame in chain.from_iterable(readers):
        if (version := segments.header_key(header)) not in waiting:
            waiting[version] = header, [], []
        if isinstance(frame, Row):
            waiting[version][1].append(frame)
            cells[version] += _ROW_COST * (len(header.inputs) + 4)
        else:
            waiting[version][2].append(frame)
            cells[version] += (len(frame.labels) + _ROW_COST) * (len(header.inputs) + 4)
        if cells[version] > _CELLS_AT_ONCE:
            del cells[version]
            yield header, _frame(*waiting.pop(version))
    for header, rows, blocks in waiting.values():
        yield header, _frame(header, rows, blocks)


def _frame(header: Header, rows: list[Row], blocks: list[Block]) -> pl.DataFrame:
    names = ["id", "time", "probability", "label", *map(input_column, header.inputs)]
    parts = [_of_rows(header, rows)] if rows else []
    parts += [_of_blocks(header, blocks)] if blocks else []
    frame = pl.concat(pl.DataFrame(dict(zip(names, part, strict=True))) for part in parts)
    return frame if frame["time"].is_sorted() else frame.sort("time", maintain_order=True)


def _of_rows(header: Header, rows: list[Row]) -> list[pl.Series]:
    cells, width = list(chain.from_iterable(row.cells for row in rows)), len(header.inputs)
    return [
        pl.Series([row.id for row in rows], dtype=pl.String),
        pl.Series([row.time for row in rows], dtype=pl.Int64),
        pl.Series([row.probability for row in rows], dtype=pl.Float64),
        pl.Series([row.label for row in rows], dtype=pl.Int8),
        *(
            pl.Series(np.array(cells[place::width], np.float64), nan_to_null=True)
            if is_number
            else pl.Series(cells[place::width], dtype=pl.String)
            for place, is_number in enumerate(header.is_number)
        ),
    ]


def _of_blocks(header: Header, blocks: list[Block]) -> list[pl.Series]:
    sizes = [len(block.labels) for block in blocks]
    block_of_row = np.repeat(np.arange(len(blocks)), sizes)
    prefixes = pl.Series([block.id_prefix for block in blocks]).gather(block_of_row)
    ids = prefixes + pl.Series(_joined([block.places for block in blocks], "<u4")).cast(pl.String)
    if any(block.ids for block in blocks):
        own = (block.ids or repeat(None, len(block.labels)) for block in blocks)
        ids = pl.Series(list(chain.from_iterable(own)), dtype=pl.String).fill_null(ids)
    by_input = zip(*(block.columns for block in blocks), strict=True)
    return [
        ids,
        pl.Series(np.repeat([block.time for block in blocks], sizes), dtype=pl.Int64),
        pl.Series(_joined([block.probabilities for block in blocks], "<f8")),
        pl.Series(_joined([block.labels for block in blocks], "i1")),
        *(
            pl.Series(_joined(pieces, "<f8"), nan_to_null=True)
            if is_number
            else _texts(pieces, sizes)
            for is_number, pieces in zip(header.is_number, by_input, strict=True)
        ),
    ]


def _joined(pieces: Sequence[bytes], dtype: str) -> Any:
    return np.frombuffer(b"".join(pieces), dtype)


def _texts(pieces: Sequence[tuple[list[str | None], bytes]], sizes: list[int]) -> pl.Series:
    texts, codes = zip(*pieces, strict=True)
    starts = np.repeat([0, *accumulate(map(len, texts[:-1]))], sizes)
    distinct = pl.Series(list(chain.from_iterable(texts)), dtype=pl.String)
    return distinct.gather(_joined(codes, "<i4") + starts)
