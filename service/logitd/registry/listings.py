"""What the registry holds, a page at a time. A damaged file is named, and hides nothing else."""

from logitd.documents import Data
from logitd.errors import Unavailable
from logitd.model.version import Summary
from logitd.options import Page
from logitd.registry.history import HistoryEntry, read_history
from logitd.registry.store import Store
from logitd.registry.summaries import read_summary

_CHECKED_VERSIONS = 5  # a version may be megabytes, and a model may have thousands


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
