"""The registry's files, and the versions that a process keeps loaded.

    <model>/<number>/version.json    written once
    <model>/history.jsonl            appended to
    <model>/refs.json                replaced, last of all: this is what commits a change

A version and the refs are sealed: each is JSON with a format number and a checksum.

Readers take no lock. They read refs.json on every request, so every worker sees a change at once.
"""

import hashlib
import itertools
import json
import math
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from pydantic import BaseModel
from pydantic_core import from_json

from logitd.disk import locked, read_small_file, replace_file, sync_directory, sync_file
from logitd.documents import Data, dump_json
from logitd.errors import NotFound, Unavailable
from logitd.model.inputs import CategoryInput, TextInput
from logitd.model.upgrade import upgrade_version
from logitd.model.version import Version
from logitd.phrases import quote
from logitd.registry.refs import Event, Refs, check_model_name, is_model_name
from logitd.scoring.scorer import Scorer

D = TypeVar("D", bound=Data)
Key = tuple[str, int, str]
"""A model's name, a version's number, and the model's identity as its refs give it."""
_LARGE_FILE_BYTES = 2**20
FORMAT = 3
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class NotLoaded(Exception):
    """The event loop asked for a version that must be read first, which it has no time for."""

    def __init__(self, name: str, number: int) -> None:
        self.name, self.number = name, number


class Store:
    def __init__(self, root: Path, cached_versions: int, cache_bytes: float = math.inf) -> None:
        self.root = root.absolute()
        self._root = str(self.root)
        self._parse_refs = lru_cache(4 * cached_versions)(_parse_refs)
        self._cache = _VersionCache(cached_versions, cache_bytes)
        self._unreadable = WeakValueDictionary[tuple[str, int], Unavailable]()
        self._loading_large = threading.Lock()
        self.event_loop_thread: threading.Thread | None = None
        """In this thread, `scorer` raises `NotLoaded` rather than read a version."""

    def names(self) -> list[str]:
        """Every model's directory, deleted models' too."""
        return sorted(filter(is_model_name, os.listdir(self.root))) if self.root.exists() else []

    def find_refs(self, name: str) -> Refs | None:
        check_model_name(name)
        try:
            content = read_small_file(f"{self._root}/{name}/refs.json")
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise _refusal(f"{name}/refs.json", error) from None
        return self._parse_refs(name, content)

    def refs(self, name: str) -> Refs:
        refs = self.find_refs(name)
        if refs is None or not refs.ranges:
            advice = f"GET /models lists them, and POST /models/{name}/train makes one."
            raise NotFound("unknown_model", f"There is no model {quote(name)}. {advice}")
        return refs

    def scorer(self, name: str, ref: str | int | None = None) -> Scorer:
        """The version that a ref means at this moment, ready to score."""
        return self.scorer_in(self.refs(name), ref)

    def scorer_in(self, refs: Refs, ref: str | int | None) -> Scorer:
        key = (name := refs.model), (number := refs.resolve(ref)), refs.identity
        if scorer := self._cache.get(key):
            return scorer
        if threading.current_thread() is self.event_loop_thread:
            if problem := self._unreadable.get((name, number)):
                raise problem.reworded(problem.detail)
            raise NotLoaded(name, number)
        try:
            return self._load(key)
        except Unavailable:
            if self.refs(name) == refs:
                raise
            return self.scorer(name, ref)  # it was deleted between the two reads

    def preload(self, name: str, number: int) -> Scorer | Unavailable | None:
        """For a thread to call after `NotLoaded`. None if the version has been deleted since.

        While the caller holds the result, `scorer` gives it or raises it on the event loop too.
        """
        try:
            return self.scorer(name, number)
        except NotFound:
            return None
        except Unavailable as problem:
            return self._unreadable.setdefault((name, number), problem.reworded(problem.detail))

    def version(self, name: str, ref: str | int | None = None) -> Version:
        return self.scorer(name, ref).version

    def read_version(self, name: str, number: int) -> Version:
        """From the disk, past the cache."""
        place = f"{name}/{number}/version.json"
        try:
            version = _open(Version, self.version_file(name, number).read_bytes(), place)
        except OSError as error:
            raise _refusal(place, error) from None
        if version.version != number:
            raise _refusal(place, BrokenSeal(f"holds version {version.version}"))
        return version.model_copy(update={"model": name})

    def version_file(self, name: str, number: int) -> Path:
        return self.root / name / str(number) / "version.json"

    def unload_deleted(self) -> None:
        """Let go of the loaded versions that any process has deleted since."""
        for key in self._cache.loaded():
            name, number, identity = key
            with suppress(Unavailable):
                refs = self.find_refs(name)
                if not (refs and refs.identity == identity and refs.has(number)):
                    self._cache.drop(key)

    def history(self, refs: Refs) -> list[Event]:
        place = f"{refs.model}/history.jsonl"
        try:
            content = (self.root / place).read_bytes()[: refs.history_bytes]
            if len(content) < refs.history_bytes:
                raise BrokenSeal("is cut short")
            return [Event.model_validate_json(line) for line in content.splitlines()]
        except (ValueError, OSError) as error:
            raise _refusal(place, error) from None

    @contextmanager
    def changing(self, name: str, create: bool = False) -> Iterator[Refs]:
        """Hold the model's lock, and give its refs as they are under it."""
        if create:
            check_model_name(name)
            (self.root / name).mkdir(parents=True, exist_ok=True)
            sync_directory(self.root)
        else:
            self.refs(name)
        with locked(self.root / name / ".lock"):
            yield (self.find_refs(name) or Refs(model=name)) if create else self.refs(name)

    def next_number(self, refs: Refs) -> int:
        """A directory that a crash left uncommitted is passed over, never overwritten."""
        number = refs.highest + 1
        while (self.root / refs.model / str(number)).exists():
            number += 1
        return number

    def write_version(self, version: Version) -> None:
        directory = self.root / version.model
        staged = directory / ".staged"
        try:
            staged.mkdir(exist_ok=True)
            replace_file(staged / "version.json", seal(version), durable=True)
            staged.rename(directory / str(version.version))
        finally:
            shutil.rmtree(staged, ignore_errors=True)
        sync_directory(directory)

    def remove_version(self, name: str, number: int) -> None:
        shutil.rmtree(self.root / name / str(number), ignore_errors=True)

    def commit(self, refs: Refs, events: list[Event]) -> None:
        """Whatever changes the served version also ends a canary."""
        if (canary := refs.canary) and canary.against != refs.served:
            reason = f"Version {canary.against} is no longer served."
            reason = "It is now the served version." if canary.version == refs.served else reason
            ended = Event(
                at=events[0].at,
                action="canary_end",
                version=canary.version,
                serving=canary.against,
                reason=reason,
            )
            refs, events = refs.with_canary(None), [ended, *events]
        directory = self.root / refs.model
        with (directory / "history.jsonl").open("ab") as file:
            # Drop what a crash left uncommitted. A file that was cut short gets zeros, so it shows.
            file.truncate(refs.history_bytes)
            file.write(b"".join(dump_json(event) + b"\n" for event in events))
            sync_file(file)
            refs = refs.model_copy(update={"history_bytes": file.seek(0, os.SEEK_END)})
        replace_file(directory / "refs.json", seal(refs), durable=True)

    def _load(self, key: Key) -> Scorer:
        """Large versions are read one at a time, since reading takes twice what is kept."""
        name, number, _ = key
        with ExitStack() as turn:
            with suppress(OSError):  # `read_version` tells of it
                if self.version_file(name, number).stat().st_size > _LARGE_FILE_BYTES:
                    turn.enter_context(self._loading_large)
            if scorer := self._cache.get(key):
                return scorer
            return self._cache.add(key, Scorer(self.read_version(name, number)))


@dataclass(slots=True)
class _Entry:
    scorer: Scorer
    bytes: int
    last_use: int


class _VersionCache:
    """Bounded by the number of versions, and by their size."""

    def __init__(self, most_versions: int, most_bytes: float) -> None:
        self._most_versions, self._most_bytes = most_versions, most_bytes
        self._entries: dict[Key, _Entry] = {}
        self._in_use = WeakValueDictionary[Key, Scorer]()
        """Also those that have made room, while a request still holds them."""
        self._clock = itertools.count()
        self._lock = threading.Lock()

    def get(self, key: Key) -> Scorer | None:
        if (entry := self._entries.get(key)) is None:
            return self._in_use.get(key)
        entry.last_use = next(self._clock)
        return entry.scorer

    def add(self, key: Key, scorer: Scorer) -> Scorer:
        """Those that were used longest ago make room. One version is kept, however large."""
        entry = _Entry(scorer, size_in_memory(scorer.version), next(self._clock))
        with self._lock:
            total = entry.bytes + sum(other.bytes for other in self._entries.values())
            for oldest in sorted(self._entries, key=lambda other: self._entries[other].last_use):
                if total <= self._most_bytes and len(self._entries) < self._most_versions:
                    break
                total -= self._entries.pop(oldest).bytes
            self._entries[key], self._in_use[key] = entry, scorer
        return scorer

    def loaded(self) -> list[Key]:
        with self._lock:
            return list(self._entries)

    def drop(self, key: Key) -> None:
        with self._lock:
            self._entries.pop(key, None)


def size_in_memory(version: Version) -> int:
    """About how many bytes a version takes, with all that scoring builds from it."""
    size = 30_000 + len(version.cutoffs or "")
    size += 1500 * len(version.coefficients) + 600 * len(version.notes)
    for feature in version.features:
        size += 3500
        size += 330 * len(feature.levels) if isinstance(feature, CategoryInput) else 0
        size += 170 * len(feature.words) if isinstance(feature, TextInput) else 0
    for effect in version.effects:
        size += 2000 + 500 * len(effect.points) + 80 * len(effect.values)
        size += 3 * len(effect.covariance or "")
    return size


def _parse_refs(name: str, content: bytes) -> Refs:
    """The directory gives the name, so that a model can be copied or renamed as a whole."""
    return _open(Refs, content, f"{name}/refs.json").model_copy(update={"model": name})


def _open(kind: type[D], content: bytes, place: str) -> D:
    upgrade = upgrade_version if kind is Version else None
    try:
        return kind.model_validate(unseal(from_json(content), upgrade))
    except (ValueError, RecursionError) as error:
        raise _refusal(place, error) from None


def _refusal(place: str, error: Exception) -> Unavailable:
    if isinstance(error, NewerFormat):
        return Unavailable("newer_format", f"The registry file {place} {error}. Upgrade logitd.")
    fault = error if isinstance(error, BrokenSeal) else "is damaged"
    if isinstance(error, OSError):
        fault = f"cannot be read ({error.strerror})"
    detail = f"The registry file {place} {fault}, so it is not used. Restore it from a backup."
    return Unavailable("corrupt_file", detail)


class BrokenSeal(ValueError):
    """The message completes "The file ..."."""


class NewerFormat(BrokenSeal):
    pass


def seal(document: BaseModel) -> bytes:
    content = document.model_dump(mode="json")
    sealed = {"format": FORMAT, "checksum": _checksum(content), "document": content}
    return dump_json(sealed, indent=1) + b"\n"


def unseal(sealed: Any, upgrade: Callable[[Any, int], Any] | None = None) -> Any:
    """The document inside a parsed file. `upgrade` is for a kind that has changed with a format."""
    number = sealed.get("format") if isinstance(sealed, dict) else None
    if type(number) is int and number > FORMAT:
        raise NewerFormat(f"has format {number}, and this release reads up to {FORMAT}")
    if number not in range(1, FORMAT + 1) or "document" not in sealed:
        raise BrokenSeal("has no format number and document")
    if sealed.get("checksum") != _checksum(sealed["document"]):
        raise BrokenSeal("does not match its checksum")
    return upgrade(sealed["document"], sealed["format"]) if upgrade else sealed["document"]


def _checksum(content: Any) -> str:
    """Of the values, not their spelling: tools such as jq reorder keys and write 1.0 as 1."""
    values = json.loads(dump_json(content), parse_int=float, parse_float=lambda x: float(x) + 0.0)
    digest = hashlib.sha256(_canonical(values).encode())
    return f"sha256:{digest.hexdigest()}"


def _canonical(value: Any) -> str:
    """Compact JSON with sorted keys, as `_encode` gives it.

    A list's items are encoded one by one, or a large version would hold the interpreter's lock.
    """
    if isinstance(value, dict):
        return "{" + ",".join(f"{_encode(k)}:{_canonical(value[k])}" for k in sorted(value)) + "}"
    return f"[{','.join(map(_encode, value))}]" if isinstance(value, list) else _encode(value)
