"""Aliases and their history."""

from types import EllipsisType

from flask import Blueprint
from pydantic import StrictInt, StrictStr

from logitd.errors import Invalid
from logitd.options import Options, merge
from logitd.registry import listings, releases
from logitd.registry.listings import Page
from logitd.web.calls import Reply, json_reply, no_content
from logitd.web.context import call, service
from logitd.web.uploads import Upload

blueprint = Blueprint("releases", __name__)


class Unset(Options):
    force: bool = False
    """Go ahead even if callers would break."""


class Rollback(Options):
    expected: int | None = None
    """Go ahead only if the alias points at this version now, or with null only if it is unset."""

    @property
    def condition(self) -> int | EllipsisType | None:
        return self.expected if "expected" in self.model_fields_set else ...


class Move(Unset, Rollback):
    version: StrictInt | StrictStr | None = None
    """Where the alias is to point: a number, another alias or `latest`. Required."""


@blueprint.put("/models/<name>/aliases/<alias>")
def promote(name: str, alias: str) -> Reply:
    move = merge(call().options(Move), Upload(service().settings).json_object())
    if move.version is None:
        raise Invalid("missing_option", 'Say where the alias is to point, as in {"version": 3}.')
    return json_reply(
        releases.promote(service().store, name, alias, move.version, move.condition, move.force)
    )


@blueprint.delete("/models/<name>/aliases/<alias>")
def unset(name: str, alias: str) -> Reply:
    options = merge(call().options(Unset), Upload(service().settings).json_object())
    releases.unset(service().store, name, alias, options.force)
    return no_content()


@blueprint.post("/models/<name>/aliases/<alias>/rollback")
def roll_back(name: str, alias: str) -> Reply:
    options = merge(call().options(Rollback), Upload(service().settings).json_object())
    return json_reply(releases.roll_back(service().store, name, alias, options.condition))


@blueprint.get("/models/<name>/history")
def history(name: str) -> Reply:
    return json_reply(listings.read_history(service().store, name, call().options(Page)))
