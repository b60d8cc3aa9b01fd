"""How a version fares in use: its live performance, its drift, and the switch for recording."""

from flask import Blueprint, redirect, request, url_for
from werkzeug import Response
from werkzeug.datastructures import MultiDict

from logitd.jobs.processes import record_tasks
from logitd.model.version import Version
from logitd.monitoring.stability import DriftReport, drift_report
from logitd.options import (
    OptionsT,
    OutcomeOptions,
    PerformanceOptions,
    RecordingOptions,
    Window,
    parse,
)
from logitd.web.calls import Reply
from logitd.web.pages.rendering import curl, for_script, page, render, unless_damaged
from logitd.web.service import service
from logitd.web.uploads import Upload

blueprint = Blueprint("monitoring", __name__)


@blueprint.get("/ui/models/<name>/monitoring")
@blueprint.get("/ui/models/<name>/versions/<ref>/monitoring")
@page
def monitoring(name: str, ref: str | None = None) -> Reply:
    store, records = service().store, service().records
    span, window = _chosen(PerformanceOptions, request.args), _chosen(Window, request.args)
    version = unless_damaged(lambda: store.version(name, ref))
    recording = unless_damaged(lambda: records.state(name))
    performance = None
    if version and recording and recording.recording:
        performance = unless_damaged(lambda: records.performance(version, span))
    return render(
        "monitoring",
        version=version,
        refs=store.refs(name),
        drift=version and drift_of(version, window),
        recording=recording,
        performance=performance,
        usual_days=RecordingOptions().days,
        command=curl(f"/models/{name}/outcomes", "--data-binary", "@outcomes.csv"),
    )


@blueprint.post("/ui/models/<name>/recording/<any(start, change):action>")
@page
def set_recording(name: str, action: str) -> Response:
    """A form that was shown before recording was turned on, or off, changes nothing."""
    state, options = service().records.state(name), _chosen(RecordingOptions, request.form)
    if state.recording != (action == "change"):
        return _back_to_the_page(name, outdated="true")
    if state.recording:
        options = options.model_copy(update={"max_bytes": state.max_bytes})  # the form has the rest
    service().records.start(name, options)
    return _back_to_the_page(name)


@blueprint.post("/ui/models/<name>/recording/stop")
@page
def stop_recording(name: str) -> Response:
    service().records.stop(service().store.refs(name).model)
    return _back_to_the_page(name)


@blueprint.post("/ui/models/<name>/outcomes")
@for_script
def post_outcomes(name: str) -> Reply:
    upload = Upload()
    options = upload.options(OutcomeOptions)
    posted = service().records.run(record_tasks.post_outcomes, name, upload.path, options)
    return render("monitoring/posted", posted=posted)


def _chosen(kind: type[OptionsT], fields: MultiDict[str, str]) -> OptionsT:
    """A blank field leaves its option at the default."""
    return parse(kind, {name: fields[name] for name in kind.model_fields if fields.get(name)})


def _back_to_the_page(name: str, outdated: str | None = None) -> Response:
    ref = request.args.get("ref")
    return redirect(url_for(".monitoring", name=name, ref=ref, outdated=outdated), 303)


def drift_of(version: Version, window: Window | None = None) -> DriftReport:
    return drift_report(version, service().drift.recent(version, (window or Window()).hours))
