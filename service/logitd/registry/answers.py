"""A version as the API gives it: what a person needs first, and whether it is being served."""

from typing import Any

from pydantic import Field

from logitd.documents import Data
from logitd.model.metrics import Metrics
from logitd.model.version import Note, Version
from logitd.registry.guard import in_words
from logitd.registry.refs import LIVE, Refs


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
