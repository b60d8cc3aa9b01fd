"""What the registry holds, a page at a time. A damaged file is named, and hides nothing else."""

from contextlib import suppress

import msgspec
from pydantic import Field

from logitd.documents import Data
from logitd.errors import Unavailable
from logitd.model.version import Summary
from logitd.options import Options
from logitd.registry.refs import Event
from logitd.registry.sealing import FORMAT
from logitd.registry.store import Store

_CHECKED_VERSIONS = 5  # a checksum costs milliseconds, and a model may have thousands of versions
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])


class Page(Options):
    limit: int = Field(default=1000, ge=1, le=10_000)
    """The most entries to give."""
    offset: int = Field(default=0, ge=0)
    """How many entries to skip."""

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + self.limit)


class ModelEntry(Data):
    name: str
    serving: int | None = None
    """The version that answers when no ref is given."""
    latest: int | None = None
    aliases: dict[str, int] = {}
    error: str | None = None


class ModelList(Data):
    models: list[ModelEntry]
    total: int


class DamagedVersion(Data):
    version: int
    error: str


class ModelDetail(Data):
    model: str
    serving: int
    latest: int
    aliases: dict[str, int]
    versions: list[Summary | DamagedVersion]
    total: int


class History(Data):
    model: str
    history: list[Event]
    total: int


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
    checked = {*numbers[-_CHECKED_VERSIONS:], *refs.aliases.values()}
    versions: list[Summary | DamagedVersion] = []
    for number in numbers[page.span]:
        try:
            quick = None if number in checked else _quick_summary(store, name, number)
            versions.append(quick or Summary.of(store.read_version(name, number)))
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


def _quick_summary(store: Store, name: str, number: int) -> Summary | None:
    """From a few fields of the file, without its checksum. None if they cannot be read."""
    with suppress(OSError, ValueError, KeyError, RecursionError):
        sealed = _FIELDS.decode(store.version_file(name, number).read_bytes())
        document = _FIELDS.decode(sealed["document"])
        measured = bytes(document["metrics"]) != b"null"
        found = (_FIELDS.decode(document["metrics"]) if measured else {}) | document
        values = {key: msgspec.json.decode(found.get(key, b"null")) for key in Summary.model_fields}
        if (int(bytes(sealed["format"])), values["version"]) == (FORMAT, number):
            return Summary.model_validate(values | {"model": name})
    return None


def read_history(store: Store, name: str, page: Page) -> History:
    events = store.history(store.refs(name))
    return History(model=name, history=events[page.span], total=len(events))
