"""Drift, performance and lost records, as gauges for a scrape."""

from collections.abc import Iterator

from logitd.monitoring.metrics import Metric, Sample
from logitd.monitoring.records.answers import Performance
from logitd.monitoring.stability import DriftReport, FeatureDrift, TrafficDrift

_VERSION = ("model", "version")
_TRAFFIC = (*_VERSION, "traffic", "hours")
_INPUT = (*_TRAFFIC, "input")
_INPUTS_SHOWN = 20

_DRIFTED = Metric("logitd_drifted", "1 if an input or the score has drifted.", _TRAFFIC)
_DRIFT_ROWS = Metric("logitd_drift_rows", "The rows that drift is judged on.", _TRAFFIC)
_SCORE_PSI = Metric("logitd_score_psi", "The score's population stability index.", _TRAFFIC)
_INPUT_DRIFTED = Metric("logitd_input_drifted", "1 if the input has drifted.", _INPUT)
_OF_AN_INPUT = {
    "psi": Metric("logitd_input_psi", "The input's population stability index.", _INPUT),
    "missing_rate": Metric("logitd_input_missing_rate", "Rows with no value.", _INPUT),
    "unknown_rate": Metric("logitd_input_unknown_rate", "Rows with an unknown value.", _INPUT),
    "out_of_range_rate": Metric(
        "logitd_input_out_of_range_rate", "Rows far outside the training range.", _INPUT
    ),
    "unseen_rate": Metric("logitd_input_unseen_rate", "Words that the vocabulary lacks.", _INPUT),
}

_LOST = Metric("logitd_records_lost", "Predictions that were not recorded, or damaged.", ("model",))
_DEGRADED = Metric("logitd_degraded", "1 if real outcomes show the version to be worse.", _VERSION)
_OUTCOMES = Metric("logitd_outcomes", "Recorded predictions that have an outcome.", _VERSION)
_MEASURED_ON = (*_VERSION, "rows")
_FIGURES = {
    "auc": Metric("logitd_auc", "AUC, on live or on held-out rows.", _MEASURED_ON),
    "log_loss": Metric("logitd_log_loss", "Log-loss, on live or on held-out rows.", _MEASURED_ON),
}


def drift_gauges(report: DriftReport) -> Iterator[Sample]:
    sides: dict[str, TrafficDrift] = {report.traffic: report, "files": report.files}
    for traffic, side in sides.items():
        if not side.rows:
            continue
        labels = report.model, report.version, traffic, report.hours
        yield Sample(_DRIFT_ROWS, labels, side.rows)
        yield Sample(_DRIFTED, labels, "drifted" in side.statuses)
        if side.score.psi is not None:
            yield Sample(_SCORE_PSI, labels, side.score.psi)
        for feature in sorted(side.features, key=_severity, reverse=True)[:_INPUTS_SHOWN]:
            own = (*labels, feature.name)
            yield Sample(_INPUT_DRIFTED, own, feature.status == "drifted")
            for field, metric in _OF_AN_INPUT.items():
                if (value := getattr(feature, field)) is not None:
                    yield Sample(metric, own, value)


def _severity(feature: FeatureDrift) -> tuple[bool, float]:
    return feature.status == "drifted", feature.psi or 0


def record_gauges(model: str, lost: int, report: Performance | None) -> Iterator[Sample]:
    yield Sample(_LOST, (model,), lost)
    if report is None:
        return
    labels = model, report.version
    yield Sample(_OUTCOMES, labels, report.rows)
    yield Sample(_DEGRADED, labels, report.status == "degraded")
    for rows, figures in (("live", report.metrics), ("held_out", report.held_out)):
        for field, metric in _FIGURES.items():
            if (value := getattr(figures, field, None)) is not None:
                yield Sample(metric, (*labels, rows), value)
