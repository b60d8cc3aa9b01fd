"""How a version fares in use: whether its inputs drift."""

from flask import Blueprint

from logitd.model.version import Version
from logitd.monitoring.stability import DriftReport, drift_report
from logitd.options import Window
from logitd.web.calls import Reply
from logitd.web.context import service
from logitd.web.pages.rendering import page, render

blueprint = Blueprint("monitoring", __name__)


@blueprint.get("/ui/models/<name>/monitoring")
@blueprint.get("/ui/models/<name>/versions/<ref>/monitoring")
@page
def monitoring(name: str, ref: str | None = None) -> Reply:
    store = service().store
    version = store.scorer(name, ref).version
    return render("monitoring", version=version, refs=store.refs(name), drift=drift_of(version))


def drift_of(version: Version) -> DriftReport:
    hours = Window().hours
    return drift_report(version, service().drift.recent(version, hours), hours)
