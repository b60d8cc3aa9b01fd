"""Taking a model out, and bringing one in."""

from typing import Literal

from flask import Blueprint

from logitd.errors import Unreadable
from logitd.exports.importing import WHAT_TO_SEND, read_model
from logitd.options import Options
from logitd.registry.refs import check_model_name
from logitd.registry.releases import publish
from logitd.registry.sealing import seal
from logitd.web.calls import Reply
from logitd.web.context import call, service, version_route
from logitd.web.routes.predictions import version_headers
from logitd.web.routes.training import created
from logitd.web.uploads import Upload

blueprint = Blueprint("exchange", __name__)


class ExportOptions(Options):
    format: Literal["json"] = "json"
    """`json` can be imported again. `onnx` and `sql` score without this service."""
    table: str | None = None
    """The table that the SQL reads, as `name` or `schema.name`. The default is the model's name."""


@version_route(blueprint, "GET", "/export")
def export(name: str, ref: str | None = None) -> Reply:
    options, version = call().options(ExportOptions), service().store.scorer(name, ref).version
    content, media_type = seal(version), b"application/json"
    disposition = f'attachment; filename="{name}-{version.version}.{options.format}"'
    headers = [(b"content-type", media_type), (b"content-disposition", disposition.encode())]
    return Reply(200, content, headers + version_headers(version))


@blueprint.post("/models/<name>/import")
def import_model(name: str) -> Reply:
    check_model_name(name)
    upload = Upload(service().settings)
    upload.options(Options)
    try:
        document = upload.json_object()
    except Unreadable as problem:
        detail = f"{problem} A pickle or an ONNX file is never loaded. {WHAT_TO_SEND}"
        raise Unreadable(problem.code, detail) from None
    draft = read_model(document, service().settings.max_terms)
    return created(publish(service().store, name, draft, "import"))
