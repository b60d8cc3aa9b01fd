"""A model's chunks: taking in the inbox, keeping within the limits, and committing changes.

No file is changed in place. A change writes new files, and then the catalog that lists them.
Whatever the catalog does not list is removed, so a crash leaves the old state or the new.
"""

import io
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
import polars as pl

from logitd.disk import replace_file, sync_directory, sync_file
from logitd.monitoring.records import segments
from logitd.monitoring.records.folder import Chunk, Folder
from logitd.monitoring.records.frames import read_segments

OUTCOME_COLUMNS = {"outcome": pl.String, "outcome_time": pl.Int64}
_NO_OUTCOME = [pl.lit(None, kind).alias(name) for name, kind in OUTCOME_COLUMNS.items()]
_SMALL_CHUNK_BYTES = 4 * 2**20
_CHUNKS_WITHIN_LIMIT = 8


@contextmanager
def open_archive(folder: Folder, to_read: bool = False) -> "Iterator[Archive]":
    """With every prediction that has been answered, under the model's lock.

    If there is no room to take in the inbox, whoever came `to_read` gets the chunks as they are.
    """
    folder.recording()
    with folder.locked():
        try:
            try:
                archive = Archive(folder)
                archive.bring_up_to_date()
            except OSError:
                archive = Archive(folder)
                with suppress(OSError):
                    archive.remove_unlisted()
                if not to_read:
                    raise
            yield archive
        except pl.exceptions.PolarsError:
            raise folder.damaged("A Parquet file") from None


class Archive:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.recording = folder.recording()
        self._catalog = folder.catalog()
        self.headers = self._catalog.headers
        present = set(os.listdir(folder.chunks))
        self.chunks = [chunk for chunk in self._catalog.chunks if chunk.file in present]
        """Expiry removes files before it commits, so that it can make room on a full disk."""

    @property
    def evicted(self) -> int:
        return self._catalog.evicted

    def scan(self, chunk: Chunk) -> pl.LazyFrame:
        """Its rows with their outcomes. Some may have expired."""
        if chunk.outcomes_file is None:
            return self.scan_file(chunk.file).with_columns(_NO_OUTCOME)
        files = [self.scan_file(chunk.file), self.scan_file(chunk.outcomes_file)]
        return pl.concat(files, how="horizontal")

    def scan_file(self, name: str) -> pl.LazyFrame:
        return pl.scan_parquet(self.folder.chunks / name, glob=False, hive_partitioning=False)

    def within(self, since: int, until: int) -> Iterator[tuple[Chunk, pl.LazyFrame]]:
        """The rows of that time that have not expired, by chunk, the oldest first."""
        since = max(since, self.recording.oldest)
        for chunk in sorted(self.chunks, key=lambda chunk: chunk.first):
            if since <= chunk.first and chunk.last < until:
                yield chunk, self.scan(chunk)
            elif since <= chunk.last and chunk.first < until:
                is_inside = pl.col("time").is_between(since, until, closed="left")
                yield chunk, self.scan(chunk).filter(is_inside)

    def keep_only(self, chunk: Chunk, rows: pl.Expr) -> None:
        kept, place = self.scan(chunk).filter(rows).collect(), self.chunks.index(chunk)
        self.chunks[place : place + 1] = [self._chunk(chunk.header, kept)] if len(kept) else []

    def set_outcomes(self, place: int, outcomes: pl.DataFrame) -> None:
        chunk = self.chunks[place]
        file = self._write(outcomes)
        self.chunks[place] = msgspec.structs.replace(
            chunk,
            outcomes_file=file,
            outcomes=outcomes["outcome"].count(),
            bytes=self._size(chunk.file) + self._size(file),
        )

    def commit(self) -> None:
        sync_directory(self.folder.chunks)
        self._catalog.chunks = list(self.chunks)
        replace_file(self.folder.catalog_file, msgspec.json.encode(self._catalog), durable=True)
        self.remove_unlisted()

    def remove_unlisted(self) -> None:
        listed = {name for chunk in self.chunks for name in (chunk.file, chunk.outcomes_file)}
        for name in set(os.listdir(self.folder.chunks)) - listed:
            (self.folder.chunks / name).unlink()
        for name in self._catalog.absorbed:
            (self.folder.inbox / name).unlink(missing_ok=True)

    def bring_up_to_date(self) -> None:
        oldest = self.recording.oldest
        self.chunks = [chunk for chunk in self.chunks if chunk.last >= oldest]
        self.remove_unlisted()
        if taken := segments.take(self.folder.inbox):
            for header, frame in read_segments(taken):
                self.headers[key := segments.header_key(header)] = header
                self._add(key, frame.filter(pl.col("time") >= oldest))
            self._catalog.absorbed = [path.name for path in taken]
        for chunk in [chunk for chunk in self.chunks if chunk.first < self.recording.overdue]:
            self.keep_only(chunk, pl.col("time") >= oldest)
        self._evict()
        if taken or self.chunks != self._catalog.chunks:
            self.commit()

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

    def _evict(self) -> None:
        excess = sum(chunk.bytes for chunk in self.chunks) - self.recording.max_bytes
        for chunk in sorted(self.chunks, key=lambda chunk: chunk.last):
            if excess <= 0:
                break
            self.chunks.remove(chunk)
            self._catalog.evicted += chunk.rows
            excess -= chunk.bytes

    def _chunk(self, header: str, frame: pl.DataFrame) -> Chunk:
        outcomes = frame["outcome"].count()
        file = self._write(frame.drop(OUTCOME_COLUMNS))
        outcomes_file = self._write(frame.select(*OUTCOME_COLUMNS)) if outcomes else None
        size = self._size(file) + (self._size(outcomes_file) if outcomes_file else 0)
        first, last = frame.select(pl.min("time"), last=pl.max("time")).row(0)
        return Chunk(header, file, outcomes_file, len(frame), outcomes, size, first, last)

    def _write(self, frame: pl.DataFrame) -> str:
        name, content = f"{secrets.token_hex(8)}.parquet", io.BytesIO()
        frame.write_parquet(content, compression="lz4", statistics=False)
        with (self.folder.chunks / name).open("xb") as file:
            file.write(content.getbuffer())
            sync_file(file)
        return name

    def _size(self, name: str) -> int:
        return (self.folder.chunks / name).stat().st_size
