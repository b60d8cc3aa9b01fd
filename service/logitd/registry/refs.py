"""Which versions of a model exist and where its aliases point: the file that commits a change."""

import re
import secrets
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from pydantic import Field, model_validator

from logitd.documents import Data, now
from logitd.errors import Invalid, NotFound
from logitd.phrases import listing, quote

LIVE = "live"
Action = Literal[
    "train",
    "import",
    "revise",
    "promote",
    "rollback",
    "unset",
    "delete",
    "canary_start",
    "canary_change",
    "canary_end",
    "canary_fail",
]
_MODEL_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_ALIAS_NAME = re.compile(r"(?!latest$)[a-z][a-z0-9_-]{0,63}")
_ALLOWED = "Use up to 64 lower-case letters, digits, - and _"


def is_model_name(name: str) -> bool:
    return bool(_MODEL_NAME.fullmatch(name))


def check_model_name(name: str) -> None:
    if not is_model_name(name):
        detail = f"{quote(name)} cannot name a model. {_ALLOWED}, starting with a letter or digit."
        raise Invalid("invalid_name", detail)


def check_alias_name(alias: str) -> None:
    if not _ALIAS_NAME.fullmatch(alias):
        detail = f"{quote(alias)} cannot name an alias. {_ALLOWED}, starting with a letter"
        raise Invalid("invalid_name", f"{detail}; latest is taken.")


class Event(Data):
    """One change to a model."""

    at: str
    """When it was made, in UTC."""
    action: Action
    """What was done. `canary_fail` is the end of a canary that outcomes showed to be worse."""
    version: int | None = None
    """The version that was stored, deleted, pointed at or tried as a canary."""
    alias: str | None = None
    """The alias that was moved."""
    previous: int | None = None
    """The version that the alias's callers had before, or that a new version took over from."""
    serving: int | None = None
    """The version that was served after it."""
    share: float | None = None
    """The share that a canary was given."""
    forced: bool = False
    """Whether `force` overrode a refusal."""
    reason: str | None = None
    """Why, as the caller gave it, or as the server did if it ended a canary."""


class Canary(Data):
    """A version that answers a share of the served one's one-row requests."""

    version: int
    share: float
    since: str
    """When it began, in UTC."""
    against: int
    """The version that was being served then. The canary lasts only as long as that is."""


class Refs(Data):
    model: str
    identity: str = Field(default_factory=lambda: secrets.token_hex(8))
    """Tells this model from one of the same name whose directory was removed by hand."""
    highest: int = 0
    """The highest number ever given."""
    ranges: list[tuple[int, int]] = []
    """The versions that exist, as (first, last), so that the file stays small."""
    aliases: dict[str, int] = {}
    served: int = 0
    """The version that answers when no ref is given. It is `live`'s, if that alias is set."""
    canary: Canary | None = None
    history_bytes: int = 0
    """How much of the history file is committed."""

    @model_validator(mode="before")
    @classmethod
    def _format_1_served_live_or_the_newest(cls, stored: Any) -> Any:
        match stored:
            case {"ranges": [*_, [_, newest]], "aliases": {**aliases}} if "served" not in stored:
                return stored | {"served": aliases.get(LIVE, newest)}
        return stored

    @property
    def latest(self) -> int:
        return self.ranges[-1][1]

    def in_use(self, alias: str) -> int | None:
        """The version that an alias's callers get. Those of `live` need not have set it."""
        return self.served if alias == LIVE else self.aliases.get(alias)

    def numbers(self) -> Iterator[int]:
        return (number for first, last in self.ranges for number in range(first, last + 1))

    def has(self, number: int) -> bool:
        place = bisect_right(self.ranges, number, key=lambda span: span[0])
        return place > 0 and number <= self.ranges[place - 1][1]

    def resolve(self, ref: str | int | None) -> int:
        if ref is None:
            return self.served
        if ref == "latest":
            return self.latest
        if ref in self.aliases:
            return self.aliases[str(ref)]
        if not re.fullmatch("-?[0-9]+", str(ref)):
            known = listing(["latest", *self.aliases])
            detail = f"Model {quote(self.model)} has no alias {quote(ref)}. It has {known}."
            raise NotFound("unknown_alias", detail)
        if len(str(ref)) > 18 or not self.has(int(ref)):
            detail = f"Model {quote(self.model)} has no version {str(ref)[:20]}."
            raise NotFound("unknown_version", f"{detail} Its newest is {self.latest}.")
        return int(ref)

    def event(self, action: Action, version: int | None, at: str = "", **more: Any) -> Event:
        """For the history: the change that has just led to these refs."""
        serving = self.served or None
        return Event(at=at or now(), action=action, version=version, serving=serving, **more)

    def with_versions(self, numbers: Iterable[int]) -> "Refs":
        ranges: list[tuple[int, int]] = []
        for number in numbers:
            first = ranges.pop()[0] if ranges and ranges[-1][1] == number - 1 else number
            ranges.append((first, number))
        highest = max(self.highest, ranges[-1][1] if ranges else 0)
        return self.model_copy(update={"ranges": ranges, "highest": highest})

    def with_alias(self, alias: str, number: int | None) -> "Refs":
        aliases = {name: at for name, at in (self.aliases | {alias: number}).items() if at}
        moved = self.model_copy(update={"aliases": aliases})
        return moved.with_served(number or self.latest) if alias == LIVE else moved

    def with_served(self, number: int) -> "Refs":
        return self.model_copy(update={"served": number})

    def with_canary(self, canary: Canary | None) -> "Refs":
        return self.model_copy(update={"canary": canary})
