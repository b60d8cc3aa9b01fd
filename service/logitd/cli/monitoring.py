"""The commands that watch a version in use: its records, their outcomes, and its drift."""

import sys
from typing import Any

import click

from logitd.cli import arguments, terminal
from logitd.cli.arguments import ModelRef
from logitd.cli.calling import Exit, Run, command
from logitd.cli.reports import metrics_table, show_traffic, status
from logitd.cli.terminal import Document, Row, as_typed, count, metric, moment, say, table
from logitd.phrases import counted

_ALARMS = {"degraded": Exit.CHECK_FAILED, "stale": Exit.STALE}
_id = click.argument("id", required=False)


@command(options="RecordingOptions")
@arguments.name_argument
def record(run: Run, name: str, **options: Any) -> None:
    """Start keeping a model's predictions."""
    run.answer(run.client.record(name, **options), _show_recording)


@command()
@arguments.name_argument
def recording(run: Run, name: str) -> None:
    """Say whether predictions are kept, and how many."""
    run.answer(run.client.recording(name), _show_recording)


def _show_recording(state: Document) -> None:
    if not state["recording"]:
        say(f"{state['model']} is not recorded. To start: logitd record {state['model']}")
        return
    say(f"{state['model']} is recorded. Predictions are kept for {state['days']:g} days.")
    if days := state["negative_after_days"]:
        say(f"One with no outcome after {days:g} days counts as negative.")
    counts = {f">{x.title()}": count(state[x]) for x in ("outcomes", "bytes", "lost", "evicted")}
    oldest = moment(state["oldest"])
    table([{">Predictions": count(state["rows"]), **counts, ">Oldest (UTC)": oldest}])
    if lost := state["lost_outcomes"]:
        say(f"Outcomes lost to a damaged file: {count(lost)}. Post them again.")


@command(options="RecordsOptions")
@arguments.name_argument
@_id
@arguments.output_option
def predictions(run: Run, name: str, id: str | None, output: str, **options: Any) -> None:
    """Write the recorded predictions, or show those of one ID."""
    if id is not None:
        if options or output != "-":
            raise click.UsageError("An ID's predictions are printed, and take none of these flags.")
        run.answer(run.client.prediction(name, id), _show_predictions)
        return
    options = arguments.with_format("RecordsOptions", options, output)
    with terminal.open_answer(output) as file:
        rows = run.client.export_predictions(name, file, **options)
    if output != "-":
        terminal.tell(f"Wrote {counted(rows, 'row')} to {output}.")


def _show_predictions(found: Document) -> None:
    def row(record: Document) -> Row:
        return {
            ">When (UTC)": moment(record["time"]),
            ">Version": record["version"],
            ">Probability": metric(record["probability"]),
            ">Label": record["label"],
            "Outcome": "pending" if record["outcome"] is None else as_typed(record["outcome"]),
            "Inputs": " ".join(f"{name}={as_typed(x)}" for name, x in record["features"].items()),
        }

    table(map(row, found["predictions"]))


@command(options="OutcomeOptions")
@arguments.name_argument
@click.argument("file", type=arguments.FILE)
def outcomes(run: Run, name: str, file: str, **options: Any) -> None:
    """Send what really happened: a table of id and outcome."""
    with terminal.progress_bar("matching") as progress:
        posted = run.client.post_outcomes(
            name, arguments.table_at(file), progress=progress, **options
        )
    run.answer(posted, _show_outcomes)


def _show_outcomes(posted: Document) -> None:
    matched = counted(posted["matched"], "outcome")
    say(f"{matched} matched a prediction, and {posted['unmatched']:,} did not.")
    if posted["unmatched_ids"]:
        say(f"No prediction has the id {terminal.first_few(posted['unmatched_ids'])}.")
    if posted["blank"]:
        say(f"{counted(posted['blank'], 'row')} had no outcome.")


@command()
@arguments.name_argument
@_id
@arguments.yes_option
def erase(run: Run, name: str, id: str | None, yes: bool) -> None:
    """Erase one ID's records, or stop recording and erase all."""
    what = f"every record of {name!r}" if id is None else f"the records of the id {id!r}"
    arguments.confirm(f"erase {what}", yes)
    if id is None:
        run.client.erase_records(name)
    else:
        run.client.erase_prediction(name, id)
    run.answer({"model": name, "id": id}, f"Erased {what}.")


# Drift, and performance on real outcomes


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
    say(f"{_version(report)}, in the last {report['hours']} hours: {status(report)}", "bold")
    if report["rows"] or not report["files"]["rows"]:
        show_traffic(report, "of live traffic")
    if report["files"]["rows"]:
        show_traffic(report["files"], "in files")


@command(options="PerformanceOptions")
@arguments.model_argument
@click.option(
    "--check",
    is_flag=True,
    help="Exit with 5 if it has degraded, or with 6 if outcomes have stopped.",
)
def performance(run: Run, model: ModelRef, check: bool, **options: Any) -> None:
    """Measure a version on the real outcomes of its predictions."""
    report = run.client.performance(*model, **options)
    run.answer(report, _show_performance)
    if check and report["status"] in _ALARMS:
        sys.exit(_ALARMS[report["status"]])


def _show_performance(report: Document) -> None:
    say(f"{_version(report)}: {status(report)}", "bold")
    say(report["reason"])
    say(f"{report['rows']:,} predictions have an outcome, and {report['pending']:,} await one.")
    if not report["metrics"]:
        return
    say("")
    rows = [("Real outcomes", report["metrics"]), ("Compared with", report["held_out"])]
    metrics_table("", [row for row in rows if row[1]], "auc log_loss accuracy base_rate")
    terminal.heading(f"By {report['period']}")
    periods = [(f"{moment(row['start'])} {status(row)}", row) for row in report["periods"]]
    metrics_table("From (UTC)", periods, "auc log_loss accuracy base_rate")


def _version(report: Document) -> str:
    return f"{report['model']}, version {report['version']}"
