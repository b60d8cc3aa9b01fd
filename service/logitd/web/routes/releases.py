"""A version and whether it is served, aliases, and the history."""

from flask import Blueprint

from logitd.options import Page, PromoteOptions, RollbackOptions, UnsetOptions
from logitd.registry import aliases, listings
from logitd.registry.answers import describe_version
from logitd.web.calls import Reply, json_reply, no_content
from logitd.web.context import call, service
from logitd.web.policy import Policy
from logitd.web.uploads import json_options

blueprint = Blueprint("releases", __name__)


@blueprint.get("/models/<name>/versions/<ref>")
@Policy(has_large_answer=True)
def read_version(name: str, ref: str) -> Reply:
    call().refuse_options()
    store = service().store
    return json_reply(describe_version(store.refs(name), store.version(name, ref)))


@blueprint.put("/models/<name>/aliases/<alias>")
def promote(name: str, alias: str) -> Reply:
    return json_reply(aliases.promote(service().store, name, alias, json_options(PromoteOptions)))


@blueprint.delete("/models/<name>/aliases/<alias>")
def unset(name: str, alias: str) -> Reply:
    aliases.unset(service().store, name, alias, json_options(UnsetOptions))
    return no_content()


@blueprint.post("/models/<name>/aliases/<alias>/rollback")
def roll_back(name: str, alias: str) -> Reply:
    return json_reply(
        aliases.roll_back(service().store, name, alias, json_options(RollbackOptions))
    )


@blueprint.get("/models/<name>/history")
def history(name: str) -> Reply:
    return json_reply(listings.list_history(service().store, name, call().options(Page)))
