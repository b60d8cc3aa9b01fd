"""Reading and deleting models and versions."""

from flask import Blueprint

from logitd.monitoring.stability import Window, drift_report
from logitd.options import Options
from logitd.registry import listings, releases
from logitd.registry.listings import Page
from logitd.web.calls import Reply, json_reply, no_content
from logitd.web.context import call, service, version_route

blueprint = Blueprint("models", __name__)


@blueprint.get("/models")
def list_models() -> Reply:
    return json_reply(listings.list_models(service().store, call().options(Page)))


@blueprint.get("/models/<name>")
def read_model(name: str) -> Reply:
    return json_reply(listings.describe_model(service().store, name, call().options(Page)))


@blueprint.get("/models/<name>/versions/<ref>")
def read_version(name: str, ref: str) -> Reply:
    call().options(Options)
    return json_reply(service().store.scorer(name, ref).version)


@version_route(blueprint, "DELETE", "")
def delete(name: str, ref: str | None = None) -> Reply:
    call().options(Options)
    releases.delete(service().store, name, ref)
    return no_content()


@version_route(blueprint, "GET", "/drift")
def drift(name: str, ref: str | None = None) -> Reply:
    version, hours = service().store.scorer(name, ref).version, call().options(Window).hours
    return json_reply(drift_report(version, service().drift.recent(version, hours), hours))
