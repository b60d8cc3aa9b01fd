"""The changes that can be made to a model: publish, promote, roll back, unset and delete."""

from contextlib import suppress
from types import EllipsisType
from typing import Literal

from logitd.documents import Data, now
from logitd.errors import Conflict, Fault, NotFound, Unavailable, listing, quote
from logitd.model.version import Draft, Version
from logitd.registry.changes import breaking, compare
from logitd.registry.refs import LIVE, Event, Refs, check_alias_name
from logitd.registry.store import Store


class Alias(Data):
    model: str
    alias: str
    version: int
    previous: int | None


def publish(store: Store, name: str, draft: Draft, action: Literal["train", "import"]) -> Version:
    with store.changing(name, create=True) as refs:
        changes = None
        if refs.ranges:
            with suppress(Unavailable):  # a damaged version must not block its replacement
                changes = compare(store.scorer(name).version, draft)
        number = store.next_number(refs)
        stamp = {"model": name, "version": number, "created_at": now(), "changes": changes}
        version = Version.model_validate(dict(draft) | stamp)
        store.write_version(version)
        try:
            event = Event(at=version.created_at, action=action, version=number)
            store.commit(refs.with_versions([*refs.numbers(), number]), [event])
        except OSError:
            if not (store.find_refs(name) or refs).has(number):
                store.remove_version(name, number)
            raise
    return version


def promote(
    store: Store,
    name: str,
    alias: str,
    ref: str | int,
    expected: int | EllipsisType | None = ...,
    force: bool = False,
) -> Alias:
    """`expected` is where the alias must point now, with None for nowhere."""
    check_alias_name(alias)
    with store.changing(name) as refs:
        number, previous = refs.resolve(ref), refs.aliases.get(alias)
        _check_expected(alias, previous, expected)
        version = _loadable(store, name, number)
        in_use = refs.served if alias == LIVE else previous
        if in_use and not force:
            _refuse_if_breaking(store, in_use, version)
        if number != previous:
            event = Event(
                at=now(), action="promote", alias=alias, version=number, previous=previous
            )
            store.commit(refs.with_alias(alias, number), [event])
    return Alias(model=name, alias=alias, version=number, previous=previous)


def roll_back(
    store: Store, name: str, alias: str, expected: int | EllipsisType | None = ...
) -> Alias:
    """Move the alias to where it was before. Each rollback goes one step further back."""
    with store.changing(name) as refs:
        current = _pointed_at(refs, alias)
        _check_expected(alias, current, expected)
        number = rollback_target(store, refs, alias)
        _loadable(store, name, number)
        event = Event(at=now(), action="rollback", alias=alias, version=number, previous=current)
        store.commit(refs.with_alias(alias, number), [event])
    return Alias(model=name, alias=alias, version=number, previous=current)


def rollback_target(store: Store, refs: Refs, alias: str) -> int:
    current = _pointed_at(refs, alias)
    for number in reversed(_trail(store.history(refs), alias)):
        if number != current and refs.has(number):
            return number
    raise Conflict(
        "nothing_to_roll_back",
        f"Alias {quote(alias)} pointed at no earlier version that still exists. "
        "Promote the version that you want.",
    )


def unset(store: Store, name: str, alias: str, force: bool = False) -> None:
    with store.changing(name) as refs:
        current = _pointed_at(refs, alias)
        if alias == LIVE:  # its callers move to the newest version
            newest = _loadable(store, name, refs.latest)
            if not force:
                _refuse_if_breaking(store, current, newest)
        event = Event(at=now(), action="unset", alias=alias, previous=current)
        store.commit(refs.with_alias(alias, None), [event])


def delete(store: Store, name: str, ref: str | None) -> None:
    """Delete one version, or with no ref all of them. Their numbers are never given again."""
    with store.changing(name) as refs:
        doomed = set(refs.numbers()) if ref is None else {refs.resolve(ref)}
        if pointing := [alias for alias, number in refs.aliases.items() if number in doomed]:
            detail = f"The alias {listing(pointing)} points there. Move it or unset it first."
            raise Conflict("version_in_use", detail)
        events = [Event(at=now(), action="delete", version=number) for number in sorted(doomed)]
        store.commit(refs.with_versions(n for n in refs.numbers() if n not in doomed), events)
        for number in doomed:
            store.remove_version(name, number)


def _pointed_at(refs: Refs, alias: str) -> int:
    if alias not in refs.aliases:
        check_alias_name(alias)
        raise NotFound("unknown_alias", f"Model {quote(refs.model)} has no alias {quote(alias)}.")
    return refs.aliases[alias]


def _check_expected(alias: str, current: int | None, expected: int | EllipsisType | None) -> None:
    if expected is not ... and expected != current:
        raise Conflict(
            "alias_moved",
            f"Alias {quote(alias)} points at {current or 'nothing'}, not {expected or 'nothing'} "
            "as expected. Look at what changed, then try again.",
        )


def _trail(history: list[Event], alias: str) -> list[int]:
    """The versions that the alias has left behind and not yet gone back to, the oldest first."""
    trail: list[int] = []
    for event in history:
        if event.alias == alias and event.action == "rollback":
            while trail and trail.pop() != event.version:
                pass
        elif event.alias == alias and event.previous:
            trail.append(event.previous)
    return trail


def _loadable(store: Store, name: str, number: int) -> Version:
    try:
        return store.read_version(name, number)
    except Unavailable as problem:
        raise Conflict(problem.code, f"Version {number} cannot be served. {problem}") from None


def _refuse_if_breaking(store: Store, in_use: int, version: Version) -> None:
    try:
        before = store.scorer(version.model, in_use).version
    except Unavailable:
        return  # its callers are failing already
    if notes := list(breaking(before, version)):
        faults: list[Fault] = [{"column": note.column, "message": note.message} for note in notes]
        raise Conflict(
            "breaking_change",
            f"Version {version.version} would break callers of version {in_use}. "
            f"{' '.join(note.message for note in notes[:20])} Set force=true to move anyway.",
            faults,
        )
