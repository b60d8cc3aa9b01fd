"""What the registry holds, a page at a time. A damaged file is named, and hides nothing else.

A small summary beside each version spares a list from reading them whole. It is only a shortcut. If
it is absent, damaged or at odds with the version's file, the version is read as for any other use.
"""

import zlib
from contextlib import suppress
from functools import lru_cache

from logitd.documents import Data, dump_json
from logitd.errors import Unavailable
from logitd.model.version import Summary, Version
from logitd.options import Page
from logitd.registry.aliases import HistoryEntry, read_history
from logitd.registry.store import Store

_CHECKED_VERSIONS = 5  # a version may be megabytes, and a model may have thousands
_FILE = "summary.json"


class ModelEntry(Data):
    name: str
    """The model."""
    serving: int | None = None
    """The version that answers when no ref is given."""
    latest: int | None = None
    """The newest version."""
    aliases: dict[str, int] = {}
    """Each alias's version."""
    error: str | None = None
    """Why the model cannot be read, if it cannot."""


class ModelList(Data):
    models: list[ModelEntry]
    """In order of name."""
    total: int
    """How many models there are, on all pages."""


class DamagedVersion(Data):
    version: int
    """The version's number."""
    error: str
    """Why it cannot be read."""


class ModelDetail(Data):
    model: str
    """The model's name."""
    serving: int
    """The version that answers when no ref is given."""
    latest: int
    """The newest version."""
    aliases: dict[str, int]
    """Each alias's version."""
    versions: list[Summary | DamagedVersion]
    """The oldest first."""
    total: int
    """How many versions there are, on all pages."""


class History(Data):
    model: str
    """The model's name."""
    history: list[HistoryEntry]
    """The oldest change first."""
    total: int
    """How many entries there are, on all pages."""


def list_models(store: Store, page: Page) -> ModelList:
    entries = []
    for name in store.names():
        try:
            if (refs := store.find_refs(name)) and refs.ranges:
                entries.append(
                    ModelEntry(
                        name=name, serving=refs.served, latest=refs.latest, aliases=refs.aliases
                    )
                )
        except Unavailable as problem:
            entries.append(ModelEntry(name=name, error=problem.detail))
    return ModelList(models=entries[page.span], total=len(entries))


def describe_model(store: Store, name: str, page: Page) -> ModelDetail:
    refs = store.refs(name)
    numbers = list(refs.numbers())
    checked = {*numbers[-_CHECKED_VERSIONS:], refs.served, *refs.aliases.values()}
    versions: list[Summary | DamagedVersion] = []
    for number in numbers[page.span]:
        try:
            versions.append(read_summary(store, name, number, number in checked))
        except Unavailable as problem:
            versions.append(DamagedVersion(version=number, error=problem.detail))
    return ModelDetail(
        model=name,
        serving=refs.served,
        latest=refs.latest,
        aliases=refs.aliases,
        versions=versions,
        total=len(numbers),
    )


def list_history(store: Store, name: str, page: Page) -> History:
    entries = read_history(store, store.refs(name))
    return History(model=name, history=entries[page.span], total=len(entries))


class _Shortcut(Data):
    size: int
    """The length of the version's file."""
    crc32: int
    summary: Summary


def write_summary(store: Store, version: Version) -> None:
    file = store.version_file(version.model, version.version)
    content = file.read_bytes()
    shortcut = _Shortcut(size=len(content), crc32=zlib.crc32(content), summary=Summary.of(version))
    file.with_name(_FILE).write_bytes(dump_json(shortcut) + b"\n")


def read_summary(store: Store, name: str, number: int, check_content: bool) -> Summary:
    """The length of the version's file is always checked, and its content if that is asked for."""
    file, state = store.version_file(name, number), None
    with suppress(OSError, ValueError):
        status = file.stat()
        state = (status.st_ino, status.st_size, status.st_ctime_ns)
        shortcut = _Shortcut.model_validate_json(file.with_name(_FILE).read_bytes())
        fits = (shortcut.size, shortcut.summary.version) == (status.st_size, number)
        if fits and (not check_content or shortcut.crc32 == zlib.crc32(file.read_bytes())):
            return shortcut.summary.model_copy(update={"model": name})
    return _summarise(store, name, number, state)


@lru_cache(10_000)
def _summarise(store: Store, name: str, number: int, file_state: object) -> Summary:
    """Remembered until the file changes, for the versions that 0.1.0 stored with no summary."""
    return Summary.of(store.read_version(name, number))
