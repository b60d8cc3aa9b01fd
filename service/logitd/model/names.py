"""Columns' names: finding one however it is spelled, and keeping one beside an answer."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from logitd.errors import Fault, Invalid
from logitd.model.spelling import fold
from logitd.phrases import listing, nearest, quote

_OWN_FIELDS = {"probability", "label", "outcome", "warnings", "error", "explanation"}
_OWN_FIELDS |= {"probability_low", "probability_high"}
_OWN_FIELDS |= {"model", "version", "positive", "threshold", *(f"reason_{n}" for n in "1234")}
_LONGEST_PREFIX = 100  # each key under it holds a copy


def kept_name(name: str, further: Iterable[str]) -> str:
    """What a kept column is called, so as to hide none of the answer's usual or further fields."""
    return f"input_{name}" if fold(name) in {*_OWN_FIELDS, *map(fold, further)} else name


def flattened(row: dict[str, Any]) -> dict[str, Any]:
    """The row with the values of its nested objects under names such as `account.months`."""
    flat: dict[str, Any] = {}
    for name, value in _leaves(row, ""):
        if name in flat:
            detail = f"A row has {quote(name)} both as a key and in a nested object. Send it once."
            raise Invalid.about(name, "duplicate_column", detail)
        flat[name] = value
    return flat


def with_nested_values(row: Any) -> Any:
    """A caller's row, with its nested values added under the names that `flattened` gives."""
    return dict(_leaves(row, "")) | row if isinstance(row, dict) else row


def names_by_object(names: Iterable[str]) -> dict[str, list[str]]:
    """The names that each nested object would hold, as `account` does `account.months`."""
    objects: dict[str, list[str]] = {}
    for name in names:
        for dot in re.finditer(r"\.", name[: _LONGEST_PREFIX + 1]):
            objects.setdefault(name[: dot.start()], []).append(name)
    return objects


def _leaves(row: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        name = prefix + key
        if isinstance(value, dict) and len(name) <= _LONGEST_PREFIX:
            yield from _leaves(value, f"{name}.")
        else:
            yield name, value


def find_columns(wanted: Sequence[str], present: Iterable[str], role: str) -> list[str]:
    """The spelling that each wanted name has among those present.

    `role` says in a message what the name was wanted as, such as "The target".
    """
    spellings: dict[str, list[str]] = {}
    for name in present:
        spellings.setdefault(fold(name), []).append(name)
    found = [spellings.get(fold(name), []) for name in wanted]
    for name, matches in zip(wanted, found, strict=True):
        if len(matches) > 1 and name not in matches:
            detail = f"{role} {quote(name)} could be any of {listing(matches)}. Send it once."
            raise Invalid.about(name, "duplicate_column", detail)
    if all(found):
        return [n if n in matches else matches[0] for n, matches in zip(wanted, found, strict=True)]

    sent = [matches[0] for matches in spellings.values()]
    used = {matches[0] for matches in found if matches}
    spare = [name for name in sent if name not in used][:200]
    absent = [name for name, matches in zip(wanted, found, strict=True) if not matches]
    # Looking for a slip is slow, and where many names are absent it is not the cause.
    faults = [_absent(name, spare if at < 3 else [], role) for at, name in enumerate(absent[:20])]
    detail = " ".join(fault["message"] for fault in faults)
    raise Invalid("missing_column", f"{detail} Received: {listing(sent) or 'nothing'}.", faults)


def _absent(name: str, spare: list[str], role: str) -> Fault:
    slip = nearest(name, spare)
    hint = f" Is {quote(slip)} meant for it?" if slip else ""
    return {"column": name, "message": f"{role} {quote(name)} is missing.{hint}"}
