"""How a version fares in use: its live performance, its drift, and the switch for recording."""

from flask import Blueprint, redirect, request, url_for
from werkzeug import Response

from logitd.model.version import Version
from logitd.monitoring.stability import DriftReport, drift_report
from logitd.options import PerformanceOptions, RecordingOptions, Window, from_query
from logitd.web.calls import Reply
from logitd.web.pages.rendering import curl, page, render
from logitd.web.service import service

blueprint = Blueprint("monitoring", __name__)


@blueprint.get("/ui/models/<name>/monitoring")
@blueprint.get("/ui/models/<name>/versions/<ref>/monitoring")
@page
def monitoring(name: str, ref: str | None = None) -> Reply:
    store, records = service().store, service().records
    version, is_recorded = store.version(name, ref), service().recorder.is_on(name)
    return render(
        "monitoring",
        version=version,
        refs=store.refs(name),
        drift=drift_of(version),
        recording=records.state(name) if is_recorded else None,
        performance=records.performance(version, PerformanceOptions()) if is_recorded else None,
        usual_days=RecordingOptions().days,
        command=curl(f"/models/{name}/outcomes", "--data-binary", "@outcomes.csv"),
    )


@blueprint.post("/ui/models/<name>/recording/start")
@page
def start_recording(name: str) -> Response:
    service().records.start(name, from_query(RecordingOptions, request.form.items()))
    return redirect(url_for(".monitoring", name=name), 303)


@blueprint.post("/ui/models/<name>/recording/stop")
@page
def stop_recording(name: str) -> Response:
    service().records.stop(service().store.refs(name).model)
    return redirect(url_for(".monitoring", name=name), 303)


def drift_of(version: Version) -> DriftReport:
    return drift_report(version, service().drift.recent(version, Window().hours))
