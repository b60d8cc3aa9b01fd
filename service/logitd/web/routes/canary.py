"""Starting, watching and ending a canary."""

from flask import Blueprint

from logitd.jobs.canaries import CanaryState
from logitd.options import CanaryOptions, EndCanaryOptions
from logitd.registry.canary import end_canary
from logitd.web.calls import Reply, json_reply, no_content
from logitd.web.routing import JSON, SCRATCH, Operation, Tag, gives
from logitd.web.service import call, service
from logitd.web.uploads import json_options

blueprint = Blueprint("canary", __name__)


@blueprint.put("/models/<name>/canary")
@Operation(
    Tag.ALIASES,
    "Try a version on a share of the one-row requests",
    gives(CanaryState),
    query=CanaryOptions,
    body={JSON: CanaryOptions},
    example={"version": 1, "share": 0.1},
    notes="While the model is recorded, the server ends a canary that is clearly worse.",
    model=SCRATCH,
)
def set_canary(name: str) -> Reply:
    return json_reply(service().canaries.set(name, json_options(CanaryOptions)))


@blueprint.get("/models/<name>/canary")
@Operation(Tag.ALIASES, "How the canary is doing", gives(CanaryState), model=SCRATCH)
def read_canary(name: str) -> Reply:
    call().refuse_options()
    return json_reply(service().canaries.report(name))


@blueprint.delete("/models/<name>/canary")
@Operation(Tag.ALIASES, "End the canary", {204: {}}, query=EndCanaryOptions, model=SCRATCH)
def delete_canary(name: str) -> Reply:
    end_canary(service().store, name, json_options(EndCanaryOptions).reason)
    return no_content()
