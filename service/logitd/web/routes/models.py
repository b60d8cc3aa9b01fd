"""Reading and deleting models and versions."""

from flask import Blueprint

from logitd.monitoring.stability import drift_report
from logitd.options import Page, Window
from logitd.registry import listings, releases
from logitd.web.calls import Reply, json_reply, no_content
from logitd.web.context import call, service, version_route

blueprint = Blueprint("models", __name__)


@blueprint.get("/models")
def list_models() -> Reply:
    return json_reply(listings.list_models(service().store, call().options(Page)))


@blueprint.get("/models/<name>")
def read_model(name: str) -> Reply:
    return json_reply(listings.describe_model(service().store, name, call().options(Page)))


@version_route(blueprint, "DELETE", "")
def delete(name: str, ref: str | None = None) -> Reply:
    call().refuse_options()
    releases.delete(service().store, name, ref)
    if not ((refs := service().store.find_refs(name)) and refs.ranges):
        service().records.stop(name)
    return no_content()


@version_route(blueprint, "GET", "/drift")
def drift(name: str, ref: str | None = None) -> Reply:
    version, hours = service().store.version(name, ref), call().options(Window).hours
    return json_reply(drift_report(version, service().drift.recent(version, hours)))
