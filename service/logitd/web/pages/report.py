"""A version's report: first in plain words, then in charts. It prints as a model card."""

import math

from flask import Blueprint, redirect, request, url_for
from werkzeug import Response

from logitd.jobs.processes import tasks
from logitd.model import cutoffs
from logitd.model.metrics import Confusion, Metrics
from logitd.model.points import Scale, scorecard
from logitd.model.version import Version
from logitd.options import EvaluateOptions, ReviseOptions, parse
from logitd.registry.releases import publish
from logitd.scoring.profiles import TypicalRow
from logitd.web.calls import Reply
from logitd.web.pages.effects.drawings import (
    Plot,
    drawing,
    loss_plot,
    odds_table,
    share_plot,
    zero_terms,
)
from logitd.web.pages.effects.findings import finding
from logitd.web.pages.monitoring import drift_of
from logitd.web.pages.rendering import for_script, page, render
from logitd.web.pages.wording import percent, quoted
from logitd.web.routes import models
from logitd.web.service import service
from logitd.web.uploads import Upload

blueprint = Blueprint("report", __name__)
_MOST_TOLD = 100
_MOST_DRAWN = 30
_RARE = 0.2


@blueprint.get("/ui/models/<name>")
@blueprint.get("/ui/models/<name>/versions/<ref>")
@page
def report(name: str, ref: str | None = None) -> Reply:
    version = service().store.version(name, ref)
    row = TypicalRow(version)
    ranked = row.profiles()
    told = [(profile, finding(profile)) for profile in ranked[:_MOST_TOLD]]
    drawn = [(profile, found, drawing(profile)) for profile, found in told[:_MOST_DRAWN]]
    metrics = version.metrics if version.metrics and version.metrics.accuracy is not None else None
    is_lopsided = metrics and metrics.confusion and _is_lopsided(metrics)
    seeks_positive = not (metrics and is_lopsided and (metrics.base_rate or 0) > 0.5)
    return render(
        "report",
        version=version,
        refs=service().store.refs(name),
        metrics=metrics,
        is_lopsided=is_lopsided,
        seeks_positive=seeks_positive,
        plots=_plots(metrics, seeks_positive) if metrics else {},
        weighting=_weighting(version),
        is_guessing=metrics and _is_guessing(metrics),
        typical=row.cells,
        told=told,
        untold=len(ranked) - len(told),
        drawn=[entry for entry in drawn if entry[-1]],
        odds=odds_table(ranked),
        zero_terms=zero_terms(version),
        card=scorecard(version) if Scale.of(version).is_scorecard else None,
        drift=drift_of(version),
        stops=_stops(metrics, version.threshold) if metrics else [],
        learning=loss_plot(version.fit.loss_trace) if version.fit else None,
    )


@blueprint.get("/ui/models/<name>/versions/<ref>/export")
@page
def export(name: str, ref: str) -> Reply:
    """As the API exports, but a refusal is a page."""
    return models.export(name, ref)


@blueprint.post("/ui/models/<name>/versions/<ref>/revise")
@page
def revise(name: str, ref: str) -> Response:
    """Store the slider's threshold, and show the new version's report."""
    store, options = service().store, parse(ReviseOptions, {"threshold": request.form["threshold"]})
    revised = publish(store, name, cutoffs.revise(store.version(name, ref), options), "revise")
    return redirect(url_for(".report", name=name, ref=revised.version), 303)


@blueprint.post("/ui/models/<name>/versions/<ref>/validate")
@for_script
def validate(name: str, ref: str) -> Reply:
    """What `/evaluate` answers, as a piece of the page."""
    version, upload = service().store.version(name, ref), Upload()
    evaluation = service().run_on_file(
        tasks.evaluate_version, upload.path, name, version.version, upload.options(EvaluateOptions)
    )
    return render("evaluation", version=version, evaluation=evaluation)


def _is_lopsided(metrics: Metrics) -> bool:
    """Whether the share of right answers would mislead, so that the rarer outcome is told."""
    beats_the_majority = (metrics.accuracy or 0) > (metrics.majority_accuracy or 0)
    return not (_RARE <= (metrics.base_rate or 0) <= 1 - _RARE and beats_the_majority)


def _is_guessing(metrics: Metrics) -> bool:
    """Judged by the chances themselves, so that no choice of threshold changes it."""
    if metrics.auc_low is not None and metrics.auc_low > 0.5:
        return False
    rate = metrics.base_rate or 0
    loss_of_base_rate = -sum(p * math.log(p) for p in (rate, 1 - rate) if p > 0)
    return metrics.auc_low is not None or (metrics.log_loss or 0) >= loss_of_base_rate


def _weighting(version: Version) -> str | None:
    """Why the metrics' counts are no numbers of rows, if they are not."""
    if version.options.get("true_base_rate"):
        return "weighted to the true base rate"
    weights = version.options.get("weights")
    return f"weighted by {quoted(weights)}" if weights else None


def _plots(metrics: Metrics, seeks_positive: bool) -> dict[str, Plot]:
    roc = [(at.fpr, at.tpr) if seeks_positive else (1 - at.tpr, 1 - at.fpr) for at in metrics.roc]
    calibration = [(group.predicted, group.observed) for group in metrics.calibration]
    return {"roc": share_plot(roc), "calibration": share_plot(calibration)}


def _stops(metrics: Metrics, threshold: float) -> list[dict[str, object]]:
    """The counts at each whole percent, and at the version's threshold."""
    if not (metrics.cuts and metrics.confusion):
        return []
    tps, fps = metrics.cuts.tp, metrics.cuts.fp
    stops = {
        percentage / 100: Confusion(tp=tp, fp=fp, fn=tps[0] - tp, tn=fps[0] - fp)
        for percentage, (tp, fp) in enumerate(zip(tps, fps, strict=True))
    }
    return [
        {"threshold": at, "label": percent(at), "is_default": at == threshold, **dict(counts)}
        for at, counts in sorted((stops | {threshold: metrics.confusion}).items())
    ]
