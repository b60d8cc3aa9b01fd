"""Starting, changing and ending a canary. `Store.commit` ends one when the served version moves."""

from logitd.documents import now
from logitd.errors import Conflict, Invalid, NotFound
from logitd.options import CanaryOptions
from logitd.phrases import quote
from logitd.registry.aliases import objections, refuse_unless_forced
from logitd.registry.refs import LIVE, Action, Canary, Event, Refs
from logitd.registry.store import Store

_FIRST_SHARE = 0.1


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


def _event(
    refs: Refs, action: Action, canary: Canary, reason: str | None, forced: bool = False
) -> Event:
    return Event(
        at=now(),
        action=action,
        version=canary.version,
        serving=refs.served,
        share=canary.share,
        forced=forced,
        reason=reason,
    )
