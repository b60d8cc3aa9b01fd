"""A model's history, and where it says that a rollback leads."""

from collections.abc import Iterator

from logitd.registry.refs import LIVE, Event, Refs
from logitd.registry.store import Store


class HistoryEntry(Event):
    position: int
    """Its place in the history, from 1. `expected_position` takes the last one's."""


def read_history(store: Store, refs: Refs) -> list[HistoryEntry]:
    """The oldest change first."""
    events = store.history(refs)
    return [
        HistoryEntry.model_validate(dict(event) | {"position": position, "serving": serving})
        for position, (event, serving) in enumerate(zip(events, _served(events), strict=True), 1)
    ]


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
