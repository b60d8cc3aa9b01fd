"""How good a version is: its report from training, and how it fares in use.

The report is first in plain words, and then in charts. It prints as a model card.
"""

import math

from flask import request
from werkzeug import Response
from werkzeug.datastructures import MultiDict

from logitd import options as opt
from logitd.model.metrics import Confusion, Metrics
from logitd.model.points import Scale, scorecard
from logitd.model.version import Version
from logitd.scoring.profiles import TypicalRow
from logitd.web.calls import Reply
from logitd.web.pages import drawings, rendering
from logitd.web.pages.findings import finding
from logitd.web.pages.rendering import FOR_SCRIPTS, PAGES, render, render_tab, unless_damaged
from logitd.web.pages.wording import percent, quoted
from logitd.web.routes import models as api
from logitd.web.service import service
from logitd.web.uploads import Upload

_MOST_TOLD = 100
_MOST_DRAWN = 30
_RARE = 0.2


@PAGES.route("GET", "/ui/models/<name>[/versions/<ref>]")
def report(name: str, version: Version) -> Reply:
    row = TypicalRow(version)
    ranked = row.profiles()
    told = [(profile, finding(profile)) for profile in ranked[:_MOST_TOLD]]
    drawn = [(profile, found, drawings.drawing(profile)) for profile, found in told[:_MOST_DRAWN]]
    metrics = version.metrics if version.metrics and version.metrics.accuracy is not None else None
    is_lopsided = metrics and metrics.confusion and _is_lopsided(metrics)
    seeks_positive = not (metrics and is_lopsided and (metrics.base_rate or 0) > 0.5)
    return render_tab(
        "report",
        name,
        version=version,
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
        odds=drawings.odds_table(ranked),
        zero_terms=drawings.zero_terms(version),
        scale=(scale := Scale.of(version)),
        card=scorecard(version) if scale.is_scorecard else None,
        drift=api.drift(version, opt.Window()),
        stops=_stops(metrics, version.threshold) if metrics else [],
        learning=drawings.loss_plot(version.fit.loss_trace) if version.fit else None,
    )


# As the API exports, but a refusal is a page.
PAGES.route("GET", "/ui/models/<name>/versions/<ref>/export")(api.export)


@PAGES.route("POST", "/ui/models/<name>/versions/<ref>/revise")
def revise(name: str, ref: str) -> Response:
    """Store the slider's threshold, and show the new version's report."""
    options = opt.parse(opt.ReviseOptions, {"threshold": request.form["threshold"]})
    revised = api.store_revision(name, ref, options)
    return rendering.see_page("report", name=name, ref=revised.version)


@FOR_SCRIPTS.route("POST", "/ui/models/<name>/versions/<ref>/validate")
def validate(version: Version, upload: Upload, options: opt.EvaluateOptions) -> Reply:
    """What `/evaluate` answers, as a piece of the page."""
    return render("evaluation", version=version, evaluation=api.evaluate(version, upload, options))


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


def _plots(metrics: Metrics, seeks_positive: bool) -> dict[str, drawings.Plot]:
    roc = [(at.fpr, at.tpr) if seeks_positive else (1 - at.tpr, 1 - at.fpr) for at in metrics.roc]
    calibration = [(group.predicted, group.observed) for group in metrics.calibration]
    return {"roc": drawings.share_plot(roc), "calibration": drawings.share_plot(calibration)}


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


# In use: live performance, drift, and the switch for recording


@PAGES.route("GET", "/ui/models/<name>[/versions/<ref>]/monitoring")
def monitoring(name: str, ref: str | None) -> Reply:
    store, records = service().store, service().records
    span, window = _chosen(opt.PerformanceOptions, request.args), _chosen(opt.Window, request.args)
    version = unless_damaged(lambda: store.version(name, ref))
    recording = unless_damaged(lambda: records.state(name))
    performance = None
    if version and recording and recording.recording:
        performance = unless_damaged(lambda: records.performance(version, span))
    return render_tab(
        "monitoring",
        name,
        version=version,
        drift=version and api.drift(version, window),
        recording=recording,
        performance=performance,
        usual_days=opt.RecordingOptions().days,
        command=rendering.curl(f"/models/{name}/outcomes", "--data-binary", "@outcomes.csv"),
    )


@PAGES.route("POST", "/ui/models/<name>/recording/<any(start, change):action>")
def set_recording(name: str, action: str) -> Response:
    """A form that was shown before recording was turned on, or off, changes nothing."""
    state, options = service().records.state(name), _chosen(opt.RecordingOptions, request.form)
    if state.recording != (action == "change"):
        return _back_to_the_page(name, outdated="true")
    service().records.start(name, options)
    return _back_to_the_page(name)


@PAGES.route("POST", "/ui/models/<name>/recording/stop")
def stop_recording(name: str) -> Response:
    api.stop_recording(name)
    return _back_to_the_page(name)


@FOR_SCRIPTS.route("POST", "/ui/models/<name>/outcomes")
def post_outcomes(name: str, upload: Upload, options: opt.OutcomeOptions) -> Reply:
    return render("monitoring/posted", posted=api.post_outcomes(name, upload, options))


def _chosen(kind: type[opt.OptionsT], fields: MultiDict[str, str]) -> opt.OptionsT:
    """A blank field leaves its option at the default."""
    return opt.parse(kind, {name: fields[name] for name in kind.model_fields if fields.get(name)})


def _back_to_the_page(name: str, outdated: str | None = None) -> Response:
    ref = request.args.get("ref")
    return rendering.see_page("monitoring", name=name, ref=ref, outdated=outdated)
