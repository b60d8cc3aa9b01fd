"""Recording predictions, posting their outcomes, and reading both. All need the full token."""

from flask import Blueprint, Response, g
from werkzeug.routing import BaseConverter

from logitd.jobs.processes import record_tasks
from logitd.jobs.scratch import Scratch
from logitd.options import OutcomeOptions, PerformanceOptions, RecordingOptions, RecordsOptions
from logitd.web.answering import send_file, version_headers
from logitd.web.calls import Reply, attachment, json_reply, no_content
from logitd.web.context import call, service, version_route
from logitd.web.uploads import Upload, json_options

blueprint = Blueprint("records", __name__)
_MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


class _AnyText(BaseConverter):
    """The rest of the path. Unlike `path`, it may begin with a slash or hold a line break."""

    regex = r"[\s\S]+"
    part_isolating = False


blueprint.record_once(lambda state: state.app.url_map.converters.update(text=_AnyText))


@blueprint.put("/models/<name>/recording")
def start_recording(name: str) -> Reply:
    return json_reply(service().records.start(name, json_options(RecordingOptions)))


@blueprint.get("/models/<name>/recording")
def read_recording(name: str) -> Reply:
    call().refuse_options()
    return json_reply(service().records.state(name))


@blueprint.delete("/models/<name>/recording")
def stop_recording(name: str) -> Reply:
    call().refuse_options()
    service().store.refs(name)
    service().records.stop(name)
    return no_content()


@blueprint.get("/models/<name>/predictions")
def export_records(name: str) -> Response:
    options = call().options(RecordsOptions)
    path = g.cleanup.enter_context(Scratch(service().settings.state_dir)).path / "answer"
    rows = service().records.run(record_tasks.export_records, name, path, options)
    headers = [(b"x-rows", b"%d" % rows), attachment(f"{name}-predictions.{options.format}")]
    return send_file(path, _MEDIA_TYPES[options.format], headers)


@blueprint.get("/models/<name>/predictions/<text:id>")
def read_records(name: str, id: str) -> Reply:
    call().refuse_options()
    return json_reply(service().records.run(record_tasks.find_records, name, id))


@blueprint.delete("/models/<name>/predictions/<text:id>")
def erase_records(name: str, id: str) -> Reply:
    call().refuse_options()
    service().records.run(record_tasks.erase_records, name, id)
    return no_content()


@blueprint.post("/models/<name>/outcomes")
def post_outcomes(name: str) -> Reply:
    upload = Upload()
    options = upload.options(OutcomeOptions)
    return json_reply(service().records.run(record_tasks.post_outcomes, name, upload.path, options))


@version_route(blueprint, "GET", "/performance")
def performance(name: str, ref: str | None = None) -> Reply:
    version = service().store.version(name, ref)
    report = service().records.performance(version, call().options(PerformanceOptions))
    return json_reply(report, 200, version_headers(version))
