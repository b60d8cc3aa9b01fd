"""One model's records on disk: their times, whether they are being made, and their catalog."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar
from zlib import crc32

import msgspec

from logitd.disk import locked, replace_file, sync_directory, sync_file
from logitd.documents import timestamp
from logitd.errors import Conflict, Unavailable
from logitd.monitoring.records.segments import FORMAT, Header, remove, take
from logitd.options import RecordingOptions, Span, parse
from logitd.phrases import quote
from logitd.settings import Settings

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
DAY = 86_400 * 10**6
ALWAYS = (0, 2**62)
"""The bounds of a span that holds every record."""
_LOST_DIGITS = 20
_CHECKSUM = b',"crc32":'


def microseconds() -> int:
    """The time as records give it."""
    return time.time_ns() // 1000


def as_moment(microseconds: int, timespec: str = "microseconds") -> str:
    return timestamp(_EPOCH + microseconds * _MICROSECOND, timespec)


def as_microseconds(moment: str) -> int:
    return (datetime.fromisoformat(moment) - _EPOCH) // _MICROSECOND


def bounds(span: Span) -> tuple[int, int]:
    """The first time that is in the span, and the first that is after it."""
    return (
        as_microseconds(span.since) if span.since else ALWAYS[0],
        as_microseconds(span.until) if span.until else ALWAYS[1],
    )


class Stored(msgspec.Struct):
    format: int


class Recording(Stored):
    days: int | float
    max_bytes: int
    negative_after_days: int | float | None = None

    @property
    def oldest(self) -> int:
        """The time before which a record has expired."""
        return microseconds() - int(self.days * DAY)

    @property
    def overdue(self) -> int:
        """The same with some slack, so that a chunk is not rewritten for each row that expires."""
        return self.oldest - int(min(self.days, 1) * DAY / 24)

    def negative_until(self, now: int) -> int:
        """The time before which a prediction with no outcome counts as negative."""
        return now - int(self.negative_after_days * DAY) if self.negative_after_days else 0


class Chunk(msgspec.Struct):
    """Some predictions of one version."""

    header: str
    """Its key among the catalog's headers."""
    file: str
    outcomes_file: str | None
    """It has a row for each of the chunk's, so that posting outcomes rewrites little."""
    rows: int
    outcomes: int
    bytes: int
    first: int
    """The earliest time."""
    last: int

    @property
    def files(self) -> list[str]:
        return [self.file, self.outcomes_file] if self.outcomes_file else [self.file]


class Catalog(Stored):
    chunks: list[Chunk] = []
    headers: dict[str, Header] = {}
    absorbed: list[str] = []
    """Segments whose rows are in the chunks, in case a crash left them in the inbox too."""
    evicted: int = 0
    """Rows that were erased before their time, to keep within `max_bytes`."""
    lost: int = 0
    """Rows that were written, and could not be read back."""
    lost_outcomes: int = 0


StoredT = TypeVar("StoredT", bound=Stored)


def encode(stored: Stored) -> bytes:
    """As JSON whose last member is a checksum of what precedes it. Release 0.2.0 wrote none."""
    start = msgspec.json.encode(stored).removesuffix(b"}")
    return b"%b%b%d}" % (start, _CHECKSUM, crc32(start))


class Folder:
    def __init__(self, settings: Settings, model: str) -> None:
        self.model = model
        self.path = settings.state_dir / "records" / model
        self.inbox, self.chunks = self.path / "inbox", self.path / "chunks"
        self.switch = self.path / "recording.json"
        self.catalog_file = self.path / "catalog.json"
        self.performance_file = self.path / "performance.json"
        self._lost = self.path / "lost"

    @staticmethod
    def all(settings: Settings) -> "list[Folder]":
        paths = sorted(settings.state_dir.glob("records/[!.]*"))
        return [Folder(settings, path.name) for path in paths]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Whoever reads or changes the chunks holds this. Predictions never wait for it."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(self.path.with_name(f".{self.model}.lock")):
            yield

    def start(self, options: RecordingOptions) -> None:
        """Or change it. A limit that is left out then stays, as its default could erase records."""
        with self.locked():
            limits: Recording | RecordingOptions = options
            with suppress(Conflict, Unavailable):  # it is off, or its file is damaged
                limits = self.recording()
            kept = {"days": limits.days, "max_bytes": limits.max_bytes}
            options = parse(RecordingOptions, kept | options.given())
            if not self.switch.exists():
                self._remove()
                self.inbox.mkdir(parents=True)
                self.chunks.mkdir()
                replace_file(self._lost, b"0" * _LOST_DIGITS)
                sync_directory(self.path.parent)
            content = encode(Recording(FORMAT, **dict(options)))
            try:
                replace_file(self.switch, content, durable=True)
            except OSError:
                if not self.switch.exists():
                    raise
                with self.switch.open("r+b") as file:  # which a full disk allows
                    file.write(content.ljust(self.switch.stat().st_size))
                    sync_file(file)

    def erase(self, unless_recording: bool = False) -> None:
        """Stop recording and remove every record, or only remove what a crash left of that."""
        if not self.path.exists():
            return
        with self.locked():
            if not (unless_recording and self.switch.exists()):
                self.switch.unlink(missing_ok=True)
                self._remove()

    def shed(self) -> None:
        """Keep within the limits by the files' times and sizes, where damage prevents tidying."""
        with self.locked():
            recording, size = self.recording(), 0
            files = {path: path.stat() for path in (*self.chunks.iterdir(), *take(self.inbox))}
            for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
                size += files[path].st_size
                if size > recording.max_bytes or files[path].st_mtime_ns // 1000 < recording.oldest:
                    remove(path)

    def recording(self) -> Recording:
        if recording := self._read(self.switch, Recording):
            return recording
        raise Conflict(
            "not_recording",
            f"The predictions of {quote(self.model)} are not being recorded. "
            f"PUT /models/{self.model}/recording starts that.",
        )

    def catalog(self) -> Catalog:
        return self._read(self.catalog_file, Catalog) or Catalog(FORMAT)

    def sizes(self, directory: Path) -> dict[str, int]:
        """Of the files in `inbox` or in `chunks`, by name."""
        sizes = {}
        for path in directory.glob("*"):
            with suppress(FileNotFoundError):
                sizes[path.name] = path.stat().st_size
        return sizes

    def lost(self) -> int:
        with suppress(OSError, ValueError):
            return int(self._lost.read_bytes())
        return 0

    def count_lost(self, rows: int) -> None:
        """The count is overwritten in place, which a full disk allows."""
        with self._lost.open("r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            os.pwrite(file.fileno(), b"%0*d" % (_LOST_DIGITS, self.lost() + rows), 0)

    def damaged(self, what: str) -> Unavailable:
        return Unavailable(
            "corrupt_file",
            f"{what} of the records of {quote(self.model)} is damaged. Restore it from a "
            f"backup, or erase the records with DELETE /models/{self.model}/recording.",
        )

    def _remove(self) -> None:
        with suppress(FileNotFoundError):
            self.inbox.rename(self.path / "closed")  # so that no new segment can begin
        for segment in self.path.glob("closed/*"):
            remove(segment)
        with suppress(FileNotFoundError):
            shutil.rmtree(self.path)
            sync_directory(self.path.parent)

    def _read(self, path: Path, kind: type[StoredT]) -> StoredT | None:
        try:
            content = path.read_bytes()
            if (found := msgspec.json.decode(content, type=Stored).format) > FORMAT:
                raise Unavailable(
                    "newer_format",
                    f"The records of {quote(self.model)} have format {found}, and this release "
                    f"reads up to {FORMAT}. Upgrade logitd.",
                )
            start, has_checksum, end = content.rpartition(_CHECKSUM)
            if has_checksum and end.strip() != b"%d}" % crc32(start):
                raise msgspec.DecodeError
            return msgspec.json.decode(content, type=kind)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise self.damaged(f"The file {path.name}") from None
