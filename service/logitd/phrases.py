"""Values, lists and counts as they stand in a message."""

import difflib
from collections.abc import Iterable


def quote(value: object) -> str:
    """A caller's value as it appears in a message: quoted, on one line, and short."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:76]}...{text[-1]}"


def listing(values: Iterable[object], most: int = 20) -> str:
    """The first few values, quoted, and how many more there are."""
    everything = list(values)
    shown = ", ".join(map(quote, everything[:most]))
    return shown if len(everything) <= most else f"{shown} and {len(everything) - most:,} more"


def counted(count: float, noun: str) -> str:
    """Such as `1 row`, `2,500 rows` or `0.5 days`."""
    figure = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
    return f"{figure} {noun}{'' if count == 1 else 's'}"


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` is most likely a slip for."""
    by_case = {candidate.casefold()[:100]: candidate for candidate in candidates}
    matches = difflib.get_close_matches(name.casefold()[:100], by_case, n=1)
    return by_case[matches[0]] if matches else None
