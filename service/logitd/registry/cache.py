"""The versions that a process keeps loaded, bounded by their number and by their size."""

import itertools
import threading
from dataclasses import dataclass
from weakref import WeakValueDictionary

from logitd.model.inputs import CategoryInput, TextInput
from logitd.model.version import Version
from logitd.scoring.scorer import Scorer

Key = tuple[str, int, str]
"""A model's name, a version's number, and the model's identity as its refs give it."""


@dataclass(slots=True)
class _Entry:
    scorer: Scorer
    bytes: int
    last_use: int


class VersionCache:
    def __init__(self, most_versions: int, most_bytes: float) -> None:
        self._most_versions, self._most_bytes = most_versions, most_bytes
        self._entries: dict[Key, _Entry] = {}
        self._in_use = WeakValueDictionary[Key, Scorer]()
        """Also those that have made room, while a request still holds them."""
        self._clock = itertools.count()
        self._lock = threading.Lock()

    def get(self, key: Key) -> Scorer | None:
        if (entry := self._entries.get(key)) is None:
            return self._in_use.get(key)
        entry.last_use = next(self._clock)
        return entry.scorer

    def add(self, key: Key, scorer: Scorer) -> Scorer:
        """Those that were used longest ago make room. One version is kept, however large."""
        entry = _Entry(scorer, size_in_memory(scorer.version), next(self._clock))
        with self._lock:
            total = entry.bytes + sum(other.bytes for other in self._entries.values())
            for oldest in sorted(self._entries, key=lambda other: self._entries[other].last_use):
                if total <= self._most_bytes and len(self._entries) < self._most_versions:
                    break
                total -= self._entries.pop(oldest).bytes
            self._entries[key], self._in_use[key] = entry, scorer
        return scorer

    def loaded(self) -> list[Key]:
        with self._lock:
            return list(self._entries)

    def drop(self, key: Key) -> None:
        with self._lock:
            self._entries.pop(key, None)


def size_in_memory(version: Version) -> int:
    """About how many bytes a version takes, with all that scoring builds from it."""
    size = 30_000 + 3 * len(version.covariance or "")
    size += 1500 * len(version.coefficients) + 600 * (len(version.terms) + len(version.notes))
    for feature in version.features:
        size += 3500
        size += 330 * len(feature.levels) if isinstance(feature, CategoryInput) else 0
        size += 170 * len(feature.words) if isinstance(feature, TextInput) else 0
    for effect in version.effects:
        size += 2000 + 500 * len(effect.points) + 80 * len(effect.values)
    return size
