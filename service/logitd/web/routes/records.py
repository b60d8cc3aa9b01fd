"""Recording predictions, posting their outcomes, and reading both. All need the full token."""

from functools import partial

from flask import Blueprint, Response, g
from werkzeug.routing import BaseConverter

from logitd.jobs.processes import record_tasks
from logitd.jobs.scratch import Scratch
from logitd.monitoring.records.answers import (
    Performance,
    PostedOutcomes,
    RecordingState,
    RecordsOfId,
)
from logitd.options import OutcomeOptions, PerformanceOptions, RecordingOptions, RecordsOptions
from logitd.web.calls import Reply, attachment, json_reply, no_content, send_file, version_headers
from logitd.web.routing import (
    FILE,
    JSON,
    SCRATCH,
    TABLE,
    TABLE_FORMATS,
    TEXT,
    Operation,
    Row,
    Tag,
    gives,
    version_route,
)
from logitd.web.service import call, service
from logitd.web.uploads import Upload, json_options

blueprint = Blueprint("records", __name__)
_MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
_operation = partial(Operation, Tag.RECORDS, model=SCRATCH)


class Outcomes(OutcomeOptions):
    rows: list[Row]
    """Each has a prediction's `id`, and the `outcome` that came about."""


class _AnyText(BaseConverter):
    """The rest of the path. Unlike `path`, it may begin with a slash or hold a line break."""

    regex = r"[\s\S]+"
    part_isolating = False


blueprint.record_once(lambda state: state.app.url_map.converters.update(text=_AnyText))


@blueprint.put("/models/<name>/recording")
@_operation(
    "Start keeping a model's predictions",
    gives(RecordingState),
    query=RecordingOptions,
    body={JSON: RecordingOptions},
    example={"days": 90},
)
def start_recording(name: str) -> Reply:
    return json_reply(service().records.start(name, json_options(RecordingOptions)))


@blueprint.get("/models/<name>/recording")
@_operation("Whether they are kept, and how many", gives(RecordingState))
def read_recording(name: str) -> Reply:
    call().refuse_options()
    return json_reply(service().records.state(name))


@blueprint.delete("/models/<name>/recording")
@_operation("Stop recording, and erase every record", {204: {}})
def stop_recording(name: str) -> Reply:
    call().refuse_options()
    service().store.refs(name)
    service().records.stop(name)
    return no_content()


@blueprint.get("/models/<name>/predictions")
@_operation(
    "The records, with their outcomes, as a file",
    {200: {"text/csv": TEXT, "application/vnd.apache.parquet": FILE}},
    query=RecordsOptions,
)
def export_records(name: str) -> Response:
    options = call().options(RecordsOptions)
    path = g.cleanup.enter_context(Scratch(service().settings.state_dir)).path / "answer"
    rows = service().records.run(record_tasks.export_records, name, path, options)
    headers = [(b"x-rows", b"%d" % rows), attachment(f"{name}-predictions.{options.format}")]
    return send_file(path, _MEDIA_TYPES[options.format], headers)


@blueprint.get("/models/<name>/predictions/<text:id>")
@_operation("What was answered under an id", gives(RecordsOfId))
def read_records(name: str, id: str) -> Reply:
    call().refuse_options()
    return json_reply(service().records.run(record_tasks.find_records, name, id))


@blueprint.delete("/models/<name>/predictions/<text:id>")
@_operation("Erase the records of an id", {204: {}})
def erase_records(name: str, id: str) -> Reply:
    call().refuse_options()
    service().records.run(record_tasks.erase_records, name, id)
    return no_content()


@blueprint.post("/models/<name>/outcomes")
@_operation(
    "Join real outcomes to recorded predictions",
    gives(PostedOutcomes),
    query=OutcomeOptions,
    body={JSON: Outcomes | list[Row]} | TABLE,
    example={"rows": [{"id": "order-17", "outcome": "male"}]},
    notes=f"An outcome that is sent again corrects the first. {TABLE_FORMATS}",
)
def post_outcomes(name: str) -> Reply:
    upload = Upload()
    options = upload.options(OutcomeOptions)
    return json_reply(service().records.run(record_tasks.post_outcomes, name, upload.path, options))


@version_route(blueprint, "GET", "/performance")
@_operation("Measure a version on real outcomes", gives(Performance), query=PerformanceOptions)
def performance(name: str, ref: str | None = None) -> Reply:
    version = service().store.version(name, ref)
    report = service().records.performance(version, call().options(PerformanceOptions))
    return json_reply(report, 200, version_headers(version))
