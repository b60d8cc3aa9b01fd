"""Models and their versions: reading and deleting, aliases, export and import."""

from flask import Blueprint
from typing_extensions import TypedDict

from logitd.exchange import importing
from logitd.exchange.description import Description
from logitd.exchange.exporting import render
from logitd.model import cutoffs
from logitd.monitoring.stability import DriftReport, drift_report
from logitd.options import (
    ExportOptions,
    ImportOptions,
    Page,
    PromoteOptions,
    ReviseOptions,
    RollbackOptions,
    UnsetOptions,
    Window,
)
from logitd.registry import aliases, listings, releases
from logitd.registry.aliases import Move
from logitd.registry.listings import History, ModelDetail, ModelList
from logitd.registry.refs import check_model_name
from logitd.registry.releases import VersionAnswer, describe_version
from logitd.web.calls import Reply, attachment, json_reply, no_content, version_headers
from logitd.web.routes.training import created
from logitd.web.routing import (
    BYTES,
    FILE,
    JSON,
    PERSON,
    SCRATCH,
    TEXT,
    JsonObject,
    Operation,
    Policy,
    Tag,
    gives,
    version_route,
)
from logitd.web.service import call, service
from logitd.web.uploads import Upload, json_options

blueprint = Blueprint("models", __name__)
_EXAMPLE_DESCRIPTION = {
    "target": "sex",
    "positive": "male",
    "negative": "female",
    "features": [{"name": name} for name in PERSON],
    "intercept": -41.5,
    "coefficients": {"age": 0.0, "weight": 0.1, "height": 0.2},
}


@blueprint.get("/models")
@Operation(Tag.MODELS, "List models", gives(ModelList), query=Page)
def list_models() -> Reply:
    return json_reply(listings.list_models(service().store, call().options(Page)))


@blueprint.get("/models/<name>")
@Operation(Tag.MODELS, "A model's versions and aliases", gives(ModelDetail), query=Page)
def read_model(name: str) -> Reply:
    return json_reply(listings.describe_model(service().store, name, call().options(Page)))


@blueprint.get("/models/<name>/versions/<ref>")
@Policy(has_large_answer=True)
@Operation(Tag.MODELS, "Inputs, coefficients, metrics and notes", gives(VersionAnswer))
def read_version(name: str, ref: str) -> Reply:
    call().refuse_options()
    store = service().store
    return json_reply(describe_version(store.refs(name), store.version(name, ref)))


@version_route(blueprint, "POST", "/revise")
@Policy(has_large_answer=True)
@Operation(
    Tag.MODELS,
    "Store a version with the same effects and another threshold",
    {201: {JSON: VersionAnswer}},
    query=ReviseOptions,
    body={JSON: ReviseOptions},
    example={"threshold": "cost:5"},
    model=SCRATCH,
)
def revise(name: str, ref: str | None = None) -> Reply:
    store, options = service().store, json_options(ReviseOptions)
    revised = cutoffs.revise(store.version(name, ref), options)
    return created(releases.publish(store, name, revised, "revise", options.force))


@version_route(blueprint, "GET", "/drift")
@Operation(Tag.MODELS, "Recent inputs against training", gives(DriftReport), query=Window)
def drift(name: str, ref: str | None = None) -> Reply:
    version, hours = service().store.version(name, ref), call().options(Window).hours
    return json_reply(drift_report(version, service().drift.recent(version, hours)))


@version_route(blueprint, "DELETE", "")
@Operation(
    Tag.MODELS,
    "Delete a model, with all of its versions and records",
    {204: {}},
    notes="This cannot be undone. It is a 409 while an alias points at what would be deleted.",
    model=SCRATCH,
    summary_with_ref="Delete one version",
)
def delete(name: str, ref: str | None = None) -> Reply:
    call().refuse_options()
    releases.delete(service().store, name, ref)
    if not ((refs := service().store.find_refs(name)) and refs.ranges):
        service().records.stop(name)
    return no_content()


@blueprint.put("/models/<name>/aliases/<alias>")
@Operation(
    Tag.ALIASES,
    "Point an alias at a version",
    gives(Move),
    query=PromoteOptions,
    body={JSON: PromoteOptions},
    example={"version": 1, "dry_run": True},
)
def promote(name: str, alias: str) -> Reply:
    return json_reply(aliases.promote(service().store, name, alias, json_options(PromoteOptions)))


@blueprint.post("/models/<name>/aliases/<alias>/rollback")
@Operation(
    Tag.ALIASES,
    "Move an alias back",
    gives(Move),
    query=RollbackOptions,
    body={JSON: RollbackOptions},
    example={"dry_run": True},
)
def roll_back(name: str, alias: str) -> Reply:
    return json_reply(
        aliases.roll_back(service().store, name, alias, json_options(RollbackOptions))
    )


@blueprint.delete("/models/<name>/aliases/<alias>")
@Operation(Tag.ALIASES, "Unset an alias", {204: {}}, query=UnsetOptions, model=SCRATCH)
def unset(name: str, alias: str) -> Reply:
    aliases.unset(service().store, name, alias, json_options(UnsetOptions))
    return no_content()


@blueprint.get("/models/<name>/history")
@Operation(Tag.ALIASES, "What changed, and when", gives(History), query=Page)
def history(name: str) -> Reply:
    return json_reply(listings.list_history(service().store, name, call().options(Page)))


class Export(TypedDict):
    """A version as the registry stores it."""

    format: int
    """The number of the stored format."""
    checksum: str
    """Of the document's values."""
    document: JsonObject
    """The version document."""


@version_route(blueprint, "GET", "/export")
@Policy(has_large_answer=True)
@Operation(
    Tag.EXCHANGE,
    "Take a version out",
    {200: {JSON: Export, "text/plain": TEXT, "text/csv": TEXT, BYTES: FILE}},
    query=ExportOptions,
)
def export(name: str, ref: str | None = None) -> Reply:
    options, version = call().options(ExportOptions), service().store.version(name, ref)
    content, media_type, extension = render(version, options)
    headers = [(b"content-type", media_type), attachment(f"{name}-{version.version}.{extension}")]
    return Reply(200, content, headers + version_headers(version))


@blueprint.post("/models/<name>/import")
@Operation(
    Tag.EXCHANGE,
    "Bring in an export, or a model fitted elsewhere",
    {201: {JSON: VersionAnswer}},
    query=ImportOptions,
    body={JSON: Description | Export},
    example=_EXAMPLE_DESCRIPTION,
    model=SCRATCH,
)
def import_model(name: str) -> Reply:
    check_model_name(name)
    upload = Upload()
    options = upload.options(ImportOptions)
    draft = importing.read_model(importing.parse_model(upload.read()), service().settings)
    return created(releases.publish(service().store, name, draft, "import", options.force))
