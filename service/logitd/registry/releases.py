"""Adding and deleting versions, and a version as the API gives it."""

from contextlib import suppress
from typing import Any, Literal

from pydantic import Field

from logitd.documents import Data, now
from logitd.errors import Conflict, Unavailable
from logitd.model.metrics import Metrics
from logitd.model.version import Draft, Note, Version
from logitd.options import Force
from logitd.phrases import listing
from logitd.registry.aliases import earlier_version
from logitd.registry.changes import compare
from logitd.registry.guard import in_words, not_overridden
from logitd.registry.listings import write_summary
from logitd.registry.refs import LIVE, Event, Refs
from logitd.registry.store import Store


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

    covariance: Any = Field(default=None, exclude=True)
    cutoffs: Any = Field(default=None, exclude=True)


def describe_version(refs: Refs, version: Version) -> VersionAnswer:
    serving = version.version == refs.served
    notes = [*_held_back(refs, version), *version.notes]
    effects = [effect.model_copy(update={"covariance": None}) for effect in version.effects]
    fields: dict[str, Any] = dict(version) | {"serving": serving, "notes": notes}
    fields["effects"] = effects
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
        event = Event(
            at=version.created_at,
            action=action,
            version=number,
            previous=refs.served if takes_over and refs.ranges else None,
            serving=added.served,
            forced=takes_over and bool(breaks),
        )
        store.write_version(version)
        try:
            write_summary(store, version)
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
        events = [
            Event(at=now(), action="delete", version=number, serving=kept.served or None)
            for number in sorted(deleted)
        ]
        store.commit(kept, events)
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
