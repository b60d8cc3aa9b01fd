"""The commands that watch a version: its inputs' drift, and its performance on real outcomes."""

import sys
from typing import Any

import click

from logitd.cli import arguments, figures
from logitd.cli.arguments import ModelRef
from logitd.cli.calling import Exit, Run, command
from logitd.cli.metrics import metrics_table
from logitd.cli.terminal import Document, heading, say, say_left_out, table
from logitd.phrases import counted

_MOST_INPUTS = 50
_RATES = {
    "missing_rate": ">Missing",
    "training_missing_rate": ">In training",
    "unknown_rate": ">Unknown",
    "out_of_range_rate": ">Out of range",
    "unseen_rate": ">New words",
    "training_unseen_rate": ">In training",
}


@command(options="Window")
@arguments.model_argument
@click.option("--check", is_flag=True, help="Exit with 5 if anything has drifted.")
def drift(run: Run, model: ModelRef, check: bool, **options: Any) -> None:
    """Compare recent inputs and scores with training."""
    report = run.client.drift(*model, **options)
    run.answer(report, _show_drift)
    if check and report["status"] == "drifted":
        sys.exit(Exit.CHECK_FAILED)


def _show_drift(report: Document) -> None:
    say(f"{_version(report)}, in the last {report['hours']} hours: {_status(report)}", "bold")
    _show_traffic(report, "in files" if report["traffic"] == "files" else "of live traffic")
    if report["traffic"] == "live" and report["files"] and report["files"]["rows"]:
        _show_traffic(report["files"], "in files")


def _show_traffic(traffic: Document, source: str) -> None:
    """The inputs that have drifted come first."""
    heading(f"{counted(traffic['rows'], 'row')} {source}")
    if not traffic["rows"]:
        return
    inputs = sorted(traffic["features"], key=lambda row: row["status"] != "drifted")
    table(
        ["Input", "Status", ">PSI", *_RATES.values()],
        (
            [row["name"], _status(row), figures.fixed(row["psi"], 3)]
            + [figures.percent(row.get(rate)) for rate in _RATES]
            for row in [{"name": "(score)"} | traffic["score"], *inputs[:_MOST_INPUTS]]
        ),
    )
    say_left_out(len(inputs) - _MOST_INPUTS, "more inputs")


@command(options="PerformanceOptions")
@arguments.model_argument
@click.option("--check", is_flag=True, help="Exit with 5 if it has degraded.")
def performance(run: Run, model: ModelRef, check: bool, **options: Any) -> None:
    """Measure a version on the real outcomes of its predictions."""
    report = run.client.performance(*model, **options)
    run.answer(report, _show_performance)
    if check and report["status"] == "degraded":
        sys.exit(Exit.CHECK_FAILED)


def _show_performance(report: Document) -> None:
    say(f"{_version(report)}: {_status(report)}", "bold")
    say(report["reason"])
    say(f"{report['rows']:,} predictions have an outcome, and {report['pending']:,} await one.")
    if not report["metrics"]:
        return
    say("")
    rows = [("Real outcomes", report["metrics"]), ("Held out in training", report["held_out"])]
    metrics_table("", [row for row in rows if row[1]], "auc log_loss accuracy base_rate")
    heading(f"By {report['period']}")
    periods = [(f"{figures.moment(row['start'])} {_status(row)}", row) for row in report["periods"]]
    metrics_table("From (UTC)", periods, "auc log_loss accuracy base_rate")


def _version(report: Document) -> str:
    return f"{report['model']}, version {report['version']}"


def _status(row: Document) -> str:
    causes = f" ({', '.join(row['causes'])})" if row.get("causes") else ""
    return f"{row['status']}{causes}".replace("_", " ")


COMMANDS = [drift, performance]
