"""Taking a model out, and bringing one in."""

from flask import Blueprint

from logitd.errors import NotInstalled, Unreadable
from logitd.exchange.importing import WHAT_TO_SEND, read_model
from logitd.exchange.sql import to_sql
from logitd.model.version import Version
from logitd.options import ExportOptions, ImportOptions
from logitd.registry.refs import check_model_name
from logitd.registry.releases import publish
from logitd.registry.sealing import seal
from logitd.web.answering import version_headers
from logitd.web.calls import Reply, attachment
from logitd.web.context import call, service, version_route
from logitd.web.policy import Policy
from logitd.web.routes.training import created
from logitd.web.uploads import Upload

blueprint = Blueprint("exchange", __name__)


def _render(version: Version, options: ExportOptions) -> tuple[bytes, bytes]:
    """The content and its media type."""
    if options.format == "json":
        return seal(version), b"application/json"
    if options.format == "sql":
        table = version.model if options.table is None else options.table
        return to_sql(version, table, options.keep).encode(), b"text/plain; charset=utf-8"
    try:
        from logitd.exchange.onnx import to_onnx
    except ModuleNotFoundError:
        detail = "This server lacks the onnx package. Install logitd[onnx], or use format=sql."
        raise NotInstalled("missing_extra", detail) from None
    return to_onnx(version), b"application/octet-stream"


@version_route(blueprint, "GET", "/export")
@Policy(has_large_answer=True)
def export(name: str, ref: str | None = None) -> Reply:
    options, version = call().options(ExportOptions), service().store.version(name, ref)
    content, media_type = _render(version, options)
    filename = f"{name}-{version.version}.{options.format}"
    headers = [(b"content-type", media_type), attachment(filename)]
    return Reply(200, content, headers + version_headers(version))


@blueprint.post("/models/<name>/import")
def import_model(name: str) -> Reply:
    check_model_name(name)
    upload = Upload()
    options = upload.options(ImportOptions)
    try:
        document = upload.json_object()
    except Unreadable as problem:
        detail = f"{problem} A pickle or an ONNX file is never loaded. {WHAT_TO_SEND}"
        raise problem.reworded(detail) from None
    draft = read_model(document, service().settings)
    return created(publish(service().store, name, draft, "import", options.force))
