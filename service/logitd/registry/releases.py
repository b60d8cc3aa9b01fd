"""Adding, deleting and listing versions, as the API gives them.

A list names a damaged file, which hides nothing else.
"""

from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

from pydantic import Field

from logitd.documents import Data, now
from logitd.errors import Conflict, Unavailable
from logitd.model.metrics import Metrics
from logitd.model.points import Scale
from logitd.model.version import Draft, Note, Summary, Version
from logitd.options import Force, Page
from logitd.phrases import listing
from logitd.registry.aliases import HistoryEntry, earlier_version, read_history
from logitd.registry.changes import compare, in_words, not_overridden
from logitd.registry.refs import LIVE, Refs
from logitd.registry.store import Store

_CHECKED_VERSIONS = 5  # a version may be megabytes, and a model may have thousands


class _Opening(Data):
    """The fields that open the answer. Those of the last base class come first."""

    model: str
    version: int
    serving: bool
    """Whether this version answers the requests that name no version."""
    notes: list[Note]
    metrics: Metrics | None


class VersionAnswer(Version, _Opening):
    """The version document."""

    threshold_score: int | None
    """For a version with `points`: about the score from which on down the label is 1."""
    covariance: Any = Field(default=None, exclude=True)
    cutoffs: Any = Field(default=None, exclude=True)


def describe_version(refs: Refs, version: Version) -> VersionAnswer:
    serving = version.version == refs.served
    notes = [*_held_back(refs, version), *version.notes]
    effects = [effect.model_copy(update={"covariance": None}) for effect in version.effects]
    fields: dict[str, Any] = dict(version) | {"serving": serving, "notes": notes}
    score = None if version.points is None else Scale.of(version).score_at(version.threshold)
    fields |= {"effects": effects, "threshold_score": score}
    return VersionAnswer.model_construct(**fields)


def holding_back(refs: Refs, version: Version) -> list[Note]:
    """The reasons for which a version is held back, if it is."""
    changes = version.changes
    if changes and changes.against == refs.served and LIVE not in refs.aliases:
        return changes.breaking
    return []


def _held_back(refs: Refs, version: Version) -> list[Note]:
    """The note lasts as long as it is true, so it is not stored."""
    if not (reasons := holding_back(refs, version)):
        return []
    message = (
        f"Version {version.version} is held back, and version {refs.served} is still served. "
        f"{in_words(reasons)} To serve it anyway: "
        f"PUT /models/{version.model}/aliases/live?version={version.version}&force=true"
    )
    return [Note(code="held_back", message=message)]


def publish(
    store: Store,
    name: str,
    draft: Draft,
    action: Literal["train", "import", "revise"],
    force: Force = False,
) -> VersionAnswer:
    """Store the next version. While `live` is unset, it takes over if it could be promoted."""
    with store.changing(name, create=True) as refs:
        changes = None
        if refs.ranges:
            with suppress(Unavailable):  # a damaged version must not block its replacement
                changes = compare(store.version(name), draft)
        number = store.next_number(refs)
        stamp = {"model": name, "version": number, "created_at": now(), "changes": changes}
        version = Version.model_validate(dict(draft) | stamp)

        breaks = changes.breaking if changes else []
        takes_over = LIVE not in refs.aliases and not not_overridden(breaks, force)
        added = refs.with_versions([*refs.numbers(), number])
        added = added.with_served(number if takes_over else refs.served)
        previous = refs.served if takes_over and refs.ranges else None
        forced = takes_over and bool(breaks)
        event = added.event(action, number, version.created_at, previous=previous, forced=forced)
        store.write_version(version)
        try:
            store.commit(added, [event])
        except OSError:
            if not (store.find_refs(name) or refs).has(number):
                store.remove_version(name, number)
            raise
    return describe_version(added, version)


def delete(store: Store, name: str, ref: str | None) -> None:
    """Delete one version, or with no ref all of them. Their numbers are never given again."""
    with store.changing(name) as refs:
        deleted = set(refs.numbers()) if ref is None else {refs.resolve(ref)}
        if pointing := [alias for alias, number in refs.aliases.items() if number in deleted]:
            detail = f"The alias {listing(pointing)} points there. Move it or unset it first."
            raise Conflict("version_in_use", detail)
        if ref is not None and refs.canary and refs.canary.version in deleted:
            raise Conflict("version_in_use", "That version is the canary. End the canary first.")
        kept = refs.with_versions(n for n in refs.numbers() if n not in deleted)
        if refs.served in deleted:
            kept = kept.with_served(_successor(store, refs) if kept.ranges else 0)
        store.commit(kept, [kept.event("delete", number) for number in sorted(deleted)])
        for number in deleted:
            store.remove_version(name, number)


def _successor(store: Store, refs: Refs) -> int:
    """The version that is served once the served one is deleted: never one that was held back."""
    if (number := earlier_version(store, refs, LIVE)) is None:
        raise Conflict(
            "version_in_use",
            f"Version {refs.served} is being served, and there is no earlier one to go back to. "
            "Promote another first, or delete the whole model.",
        )
    return number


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


def read_summary(store: Store, name: str, number: int, check_content: bool) -> Summary:
    """The length of the version's file is always checked, and its content if that is asked for."""
    file, state = store.version_file(name, number), None
    with suppress(OSError):
        status = file.stat()
        state = (status.st_ino, status.st_size, status.st_ctime_ns)
        if summary := store.summary(name, number, file.read_bytes() if check_content else None):
            return summary
    return _summarise(store, name, number, state)


@lru_cache(10_000)
def _summarise(store: Store, name: str, number: int, file_state: object) -> Summary:
    """Remembered until the file changes, for the versions that 0.1.0 stored with no summary."""
    return Summary.of(store.read_version(name, number))
