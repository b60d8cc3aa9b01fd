"""Who gets which version: moving aliases and canaries, and the history that a rollback follows."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from logitd.documents import Data, now
from logitd.errors import Conflict, Fault, Invalid, NotFound, Unavailable
from logitd.model.version import Note
from logitd.options import (
    AliasOptions,
    CanaryOptions,
    Force,
    PromoteOptions,
    RollbackOptions,
    UnsetOptions,
)
from logitd.phrases import quote
from logitd.registry.changes import breaking, in_words, not_overridden
from logitd.registry.refs import LIVE, Action, Canary, Event, Refs, check_alias_name
from logitd.registry.store import Store

_LOOK_AGAIN = "Nothing was changed. Look at the history, then try again."
_FIRST_SHARE = 0.1


class Move(Data):
    """A move of an alias that was made, or with `dry_run` would be."""

    model: str
    """The model's name."""
    alias: str
    """The alias that moves."""
    version: int
    """Where it points after the move."""
    previous: int | None
    """The version that its callers had before. For `live`, the one that was being served."""
    breaking: list[Note]
    """What the move breaks for those callers."""
    dry_run: bool
    """Whether nothing was changed."""
    position: int | None
    """How many entries the history now has, for `expected_position`. Null if it is damaged."""


def promote(store: Store, name: str, alias: str, options: PromoteOptions) -> Move:
    if options.version is None:
        raise Invalid("missing_option", 'Say where the alias is to point, as in {"version": 3}.')
    check_alias_name(alias)
    with store.changing(name) as refs:
        number = refs.resolve(options.version)
        _check_conditions(store, refs, alias, options, [refs.aliases.get(alias)])
        notes = objections(store, refs, alias, number)
        if not options.dry_run and number != refs.aliases.get(alias):
            refuse_unless_forced(notes, refs.in_use(alias), number, options.force)
            _move(store, refs, "promote", alias, number, reason=options.reason, forced=bool(notes))
        return _describe(store, refs, alias, number, notes, options.dry_run)


def roll_back(store: Store, name: str, alias: str, options: RollbackOptions) -> Move:
    """Point the alias at the version that its callers had before, whatever that breaks.

    Each rollback goes one step further back. That of `live` undoes any change of the served
    version, and leaves `live` set.
    """
    with store.changing(name) as refs:
        if alias != LIVE:
            _require(refs, alias)
        places = [refs.in_use(alias), refs.aliases.get(alias)]
        _check_conditions(store, refs, alias, options, places)
        if (number := earlier_version(store, refs, alias)) is None:
            raise Conflict(
                "nothing_to_roll_back",
                f"Callers of {quote(alias)} had no earlier version that still exists. "
                "Promote the version that you want.",
            )
        if options.version not in (None, number):
            detail = f"The rollback leads to version {number}, not {options.version} as expected."
            raise Conflict("alias_moved", f"{detail} {_LOOK_AGAIN}")
        notes = _breaking(store, refs, alias, number)
        if not options.dry_run:
            _move(store, refs, "rollback", alias, number, reason=options.reason)
        return _describe(store, refs, alias, number, notes, options.dry_run)


def unset(store: Store, name: str, alias: str, options: UnsetOptions) -> None:
    """The callers of `live` move to the newest version."""
    with store.changing(name) as refs:
        _require(refs, alias)
        _check_conditions(store, refs, alias, options, [refs.aliases[alias]])
        notes = objections(store, refs, alias, refs.latest) if alias == LIVE else []
        refuse_unless_forced(notes, refs.served, refs.latest, options.force)
        _move(store, refs, "unset", alias, None, reason=options.reason, forced=bool(notes))


def _require(refs: Refs, alias: str) -> None:
    if alias not in refs.aliases:
        check_alias_name(alias)
        raise NotFound("unknown_alias", f"Model {quote(refs.model)} has no alias {quote(alias)}.")


def _check_conditions(
    store: Store, refs: Refs, alias: str, options: AliasOptions, places: list[int | None]
) -> None:
    """`places` are the values of `expected` that are true of the alias now."""
    if "expected" in options.model_fields_set and options.expected not in places:
        raise Conflict(
            "alias_moved",
            f"Alias {quote(alias)} points at {places[0] or 'nothing'}, not "
            f"{options.expected or 'nothing'} as expected. {_LOOK_AGAIN}",
        )
    expected = options.expected_position
    if expected is not None and expected != (position := len(store.history(refs))):
        detail = f"The history is at position {position}, not {expected} as expected."
        raise Conflict("alias_moved", f"{detail} {_LOOK_AGAIN}")


def objections(store: Store, refs: Refs, alias: str, number: int) -> list[Note]:
    """All that the guard has against giving an alias's callers a version."""
    notes = _breaking(store, refs, alias, number)
    with suppress(Unavailable):  # a damaged history must not stop a promotion
        if event := _rolled_back(store.history(refs), alias).get(number):
            day, reason = event.at[:10], event.reason
            message = f"It was rolled back on {day}{f' ({quote(reason)})' if reason else ''}."
            if event.action == "canary_fail":
                message = f"It failed as a canary on {day}. {reason}"
            notes.append(Note(code="rolled_back", message=message))
    return notes if number != refs.in_use(alias) else []


def _rolled_back(events: list[Event], alias: str) -> dict[int | None, Event]:
    """The versions that were taken back from the alias's callers, and not given to them since."""
    found: dict[int | None, Event] = {}
    for event in events:
        if event.alias == alias:
            found.pop(event.version, None)
            if event.action == "rollback":
                found[event.previous] = event
        elif event.action == "canary_fail" and alias == LIVE:
            found[event.version] = event
    return found


def _breaking(store: Store, refs: Refs, alias: str, number: int) -> list[Note]:
    """What a move to a version would break. That version must load from the disk."""
    try:
        version = store.read_version(refs.model, number)
    except Unavailable as problem:
        raise Conflict(problem.code, f"Version {number} cannot be served. {problem}") from None
    if (in_use := refs.in_use(alias)) not in (None, number):
        with suppress(Unavailable):  # the callers of a damaged version are failing already
            return list(breaking(store.version(refs.model, in_use), version))
    return []


def refuse_unless_forced(notes: list[Note], in_use: int | None, number: int, force: Force) -> None:
    if standing := not_overridden(notes, force):
        codes = ",".join(dict.fromkeys(note.code for note in notes))
        faults: list[Fault] = [{"column": x.column, "message": x.message} for x in standing]
        raise Conflict(
            "breaking_change",
            f"Version {number} would harm callers of version {in_use}. {in_words(standing)} "
            f"Nothing was changed. To go ahead anyway, set force={codes}.",
            faults,
        )


def _move(
    store: Store, refs: Refs, action: Action, alias: str, number: int | None, **why: Any
) -> None:
    moved, previous = refs.with_alias(alias, number), refs.in_use(alias)
    store.commit(moved, [moved.event(action, number, alias=alias, previous=previous, **why)])


def _describe(
    store: Store, before: Refs, alias: str, number: int, notes: list[Note], dry_run: bool
) -> Move:
    position = None
    with suppress(Unavailable):  # a damaged history must not stop a promotion
        position = len(store.history(store.refs(before.model)))
    return Move(
        model=before.model,
        alias=alias,
        version=number,
        previous=before.in_use(alias),
        breaking=notes,
        dry_run=dry_run,
        position=position,
    )


class HistoryEntry(Event):
    position: int
    """Its place in the history, from 1. `expected_position` takes the last one's."""
    began_serving: int | None
    """The version that took over with this change, if the served version changed."""


def read_history(store: Store, refs: Refs) -> list[HistoryEntry]:
    """The oldest change first."""
    events, entries, before = store.history(refs), list[HistoryEntry](), None
    for event, serving in zip(events, _served(events), strict=True):
        began = serving if serving != before else None
        derived = {"position": len(entries) + 1, "serving": serving, "began_serving": began}
        entries.append(HistoryEntry.model_validate(dict(event) | derived))
        before = serving
    return entries


def earlier_version(store: Store, refs: Refs, alias: str) -> int | None:
    """Where a rollback of the alias leads: the last version it left that still exists."""
    left = _versions_left(store.history(refs), alias)
    return next((n for n in reversed(left) if n != refs.in_use(alias) and refs.has(n)), None)


def _versions_left(events: list[Event], alias: str) -> list[int]:
    """The versions that the alias has left behind and not yet gone back to, the oldest first."""
    if alias == LIVE:
        steps = list(zip(events, _served(events), strict=True))
    else:
        steps = [(event, event.version) for event in events if event.alias == alias]
    left: list[int] = []
    current = None
    for event, number in steps:
        if number == current:
            continue
        if event.action in ("rollback", "delete") and number in left:
            while left.pop() != number:
                pass
        elif current:
            left.append(current)
        current = number
    return left


def _served(events: list[Event]) -> Iterator[int | None]:
    """The version that was served after each event.

    Format 1 did not record it: it was `live`'s version, or with no such alias the newest.
    """
    live, stored = None, dict[int | None, None]()
    for event in events:
        if event.alias == LIVE:
            live = event.version
        elif event.action in ("train", "import"):
            stored[event.version] = None
        elif event.action == "delete":
            stored.pop(event.version, None)
        recorded = "serving" in event.model_fields_set
        yield event.serving if recorded else live or next(reversed(stored), None)


def running(refs: Refs) -> Canary:
    if refs.canary is None:
        detail = f"Model {quote(refs.model)} has no canary. Its history says how any ended."
        raise NotFound("no_canary", detail)
    return refs.canary


def set_canary(store: Store, name: str, options: CanaryOptions) -> Canary:
    """Start one, in place of any other, or change the share of the one that is running."""
    with store.changing(name) as refs:
        old = refs.canary
        if (ref := old.version if old and options.version is None else options.version) is None:
            raise Invalid("missing_option", 'Name the version, as in {"version": 5, "share": 0.1}.')
        if (number := refs.resolve(ref)) == refs.served:
            detail = f"Version {number} is being served already, so it cannot be a canary."
            raise Conflict("already_served", detail)
        if old and old.version == number:
            new = old.model_copy(update={"share": options.share or old.share})
            events = [_event(refs, "canary_change", new, options.reason)]
        else:
            notes = objections(store, refs, LIVE, number)
            refuse_unless_forced(notes, refs.served, number, options.force)
            share = options.share or _FIRST_SHARE
            new = Canary(version=number, share=share, since=now(), against=refs.served)
            replaced = f"Version {number} took its place."
            events = [_event(refs, "canary_end", old, replaced)] if old else []
            events.append(_event(refs, "canary_start", new, options.reason, forced=bool(notes)))
        if new != old:
            store.commit(refs.with_canary(new), events)
    return new


def end_canary(store: Store, name: str, reason: str | None) -> None:
    with store.changing(name) as refs:
        store.commit(refs.with_canary(None), [_event(refs, "canary_end", running(refs), reason)])


def fail_canary(store: Store, name: str, judged: Canary, reason: str) -> None:
    """End the canary that was found to be worse, unless it has ended meanwhile."""
    with store.changing(name) as refs:
        if (canary := refs.canary) and canary.since == judged.since:
            store.commit(refs.with_canary(None), [_event(refs, "canary_fail", canary, reason)])


def _event(refs: Refs, action: Action, canary: Canary, reason: str | None, **more: Any) -> Event:
    return refs.event(action, canary.version, share=canary.share, reason=reason, **more)
