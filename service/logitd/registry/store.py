"""The registry's files, and the versions that a process keeps loaded.

    <model>/<number>/version.json    written once
    <model>/<number>/summary.json    a shortcut, for lists and for checking that file
    <model>/history.jsonl            appended to
    <model>/refs.json                replaced, last of all: this is what commits a change

A version and the refs are sealed: each is JSON with a format number and a checksum.

Readers take no lock. They read refs.json on every request, so every worker sees a change at once.
"""

import hashlib
import json
import math
import os
import shutil
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary
from zlib import crc32

from pydantic import BaseModel
from pydantic_core import from_json

from logitd.disk import locked, read_small_file, replace_file, sync_directory, sync_file
from logitd.documents import Data, dump_json
from logitd.errors import NotFound, Unavailable
from logitd.model.inputs import CategoryInput, TextInput
from logitd.model.upgrade import upgrade_version
from logitd.model.version import Summary, Version
from logitd.phrases import quote
from logitd.registry.refs import Event, Refs, check_model_name, is_model_name
from logitd.scoring.scorer import Scorer

Key = tuple[str, int, str]
"""A model's name, a version's number, and the model's identity as its refs give it."""
_LARGE_FILE_BYTES = 2**20
FORMAT = 3
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class NotLoaded(Exception):
    """The event loop asked for a version that must be read first, which it has no time for."""

    def __init__(self, name: str, number: int) -> None:
        self.name, self.number = name, number


class _Shortcut(Data):
    size: int
    """The length of the version's file."""
    crc32: int
    summary: Summary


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
            content = self.version_file(name, number).read_bytes()
            is_as_written = self.summary(name, number, content) is not None
            document = unseal(from_json(content), upgrade_version, is_as_written)
            version = Version.model_validate(document)
        except (OSError, ValueError, RecursionError) as error:
            raise _refusal(place, error) from None
        if version.version != number:
            raise _refusal(place, BrokenSeal(f"holds version {version.version}"))
        return version.model_copy(update={"model": name})

    def summary(self, name: str, number: int, content: bytes | None) -> Summary | None:
        """None if it is absent or damaged, or was made of another length or `content`."""
        file = self.version_file(name, number)
        with suppress(OSError, ValueError):
            shortcut = _Shortcut.model_validate_json(file.with_name("summary.json").read_bytes())
            fits = (shortcut.size, shortcut.summary.version) == (file.stat().st_size, number)
            if fits and (content is None or shortcut.crc32 == crc32(content)):
                return shortcut.summary.model_copy(update={"model": name})
        return None

    def version_file(self, name: str, number: int) -> Path:
        return self.root / name / str(number) / "version.json"

    def unload_deleted(self) -> None:
        """Let go of the loaded versions that any process has deleted since."""
        self._cache.keep_only(self._exists)

    def _exists(self, key: Key) -> bool:
        name, number, identity = key
        with suppress(Unavailable):  # its refs may be restored
            refs = self.find_refs(name)
            return bool(refs and refs.identity == identity and refs.has(number))
        return True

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
        directory, content = self.root / version.model, seal(version)
        shortcut = _Shortcut(size=len(content), crc32=crc32(content), summary=Summary.of(version))
        staged = directory / ".staged"
        try:
            staged.mkdir(exist_ok=True)
            replace_file(staged / "version.json", content, durable=True)
            (staged / "summary.json").write_bytes(dump_json(shortcut) + b"\n")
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
            before = refs.with_served(canary.against)
            ended = before.event("canary_end", canary.version, events[0].at, reason=reason)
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


class _VersionCache:
    """Bounded by the number of versions, and by their size."""

    def __init__(self, most_versions: int, most_bytes: float) -> None:
        self._most_versions, self._most_bytes = most_versions, most_bytes
        self._kept = OrderedDict[Key, tuple[Scorer, int]]()
        """With their bytes. The one that was used longest ago is first."""
        self._in_use = WeakValueDictionary[Key, Scorer]()
        """Also those that have made room, while a request still holds them."""
        self._lock = threading.Lock()

    def get(self, key: Key) -> Scorer | None:
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
            return self._in_use.get(key)

    def add(self, key: Key, scorer: Scorer) -> Scorer:
        """One version is kept, however large."""
        size = size_in_memory(scorer.version)
        with self._lock:
            self._kept[key], self._in_use[key] = (scorer, size), scorer
            excess = sum(size for _, size in self._kept.values()) - self._most_bytes
            while len(self._kept) > (1 if excess > 0 else self._most_versions):
                _, (_, freed) = self._kept.popitem(last=False)
                excess -= freed
        return scorer

    def keep_only(self, exists: Callable[[Key], bool]) -> None:
        with self._lock:
            keys = list(self._kept)
        for key in filterfalse(exists, keys):
            with self._lock:
                self._kept.pop(key, None)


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
    try:
        return Refs.model_validate(unseal(from_json(content))).model_copy(update={"model": name})
    except (ValueError, RecursionError) as error:
        raise _refusal(f"{name}/refs.json", error) from None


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


def unseal(
    sealed: Any, upgrade: Callable[[Any, int], Any] | None = None, is_as_written: bool = False
) -> Any:
    """The document inside a parsed file. `upgrade` is for a kind that has changed with a format.

    The checksum takes ten times as long as the rest, and a file that `is_as_written` is spared it.
    """
    number = sealed.get("format") if isinstance(sealed, dict) else None
    if type(number) is int and number > FORMAT:
        raise NewerFormat(f"has format {number}, and this release reads up to {FORMAT}")
    if number not in range(1, FORMAT + 1) or "document" not in sealed:
        raise BrokenSeal("has no format number and document")
    if not is_as_written and sealed.get("checksum") != _checksum(sealed["document"]):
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
