"""The commands about recorded predictions and their real outcomes."""

from typing import Any

import click

from logitd.cli import arguments, figures
from logitd.cli.calling import Run, command
from logitd.cli.terminal import Document, open_answer, progress_bar, say, table, tell
from logitd.phrases import counted

_FORMATS = ("csv", "parquet")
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
    counts = [figures.count(state[x]) for x in ("rows", "outcomes", "bytes", "lost", "evicted")]
    titles = [">Predictions", ">Outcomes", ">Bytes", ">Lost", ">Evicted", ">Oldest (UTC)"]
    table(titles, [[*counts, figures.moment(state["oldest"])]])
    if lost := state["lost_outcomes"]:
        say(f"Outcomes lost to a damaged file: {figures.count(lost)}. Post them again.")


@command(options="RecordsOptions")
@arguments.name_argument
@_id
@arguments.output_option
@arguments.format_option(*_FORMATS)
def predictions(
    run: Run, name: str, id: str | None, output: str, format: str | None, **options: Any
) -> None:
    """Write the recorded predictions, or show those of one ID."""
    if id is not None:
        if options or format or output != "-":
            raise click.UsageError("An ID's predictions are printed, and take none of these flags.")
        run.answer(run.client.prediction(name, id), _show_predictions)
        return
    format = arguments.output_format(format, output, _FORMATS)
    with open_answer(output) as file:
        rows = run.client.export_predictions(name, file, format=format, **options)
    if output != "-":
        tell(f"Wrote {counted(rows, 'row')} to {output}.")


def _show_predictions(found: Document) -> None:
    table(
        [">When (UTC)", ">Version", ">Probability", ">Label", "Outcome", "Inputs"],
        (
            [
                figures.moment(row["time"]),
                row["version"],
                figures.fixed(row["probability"]),
                row["label"],
                "pending" if row["outcome"] is None else figures.value(row["outcome"]),
                " ".join(f"{name}={figures.value(x)}" for name, x in row["features"].items()),
            ]
            for row in found["predictions"]
        ),
    )


@command(options="OutcomeOptions")
@arguments.name_argument
@click.argument("file", type=arguments.FILE)
def outcomes(run: Run, name: str, file: str, **options: Any) -> None:
    """Send what really happened: a table of id and outcome."""
    with progress_bar("matching") as progress:
        posted = run.client.post_outcomes(
            name, arguments.table_at(file), progress=progress, **options
        )
    run.answer(posted, _show_outcomes)


def _show_outcomes(posted: Document) -> None:
    matched = counted(posted["matched"], "outcome")
    say(f"{matched} matched a prediction, and {posted['unmatched']:,} did not.")
    if posted["unmatched_ids"]:
        say(f"No prediction has the id {figures.first_few(posted['unmatched_ids'])}.")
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
    run.answer({"model": name, "id": id}, lambda _: say(f"Erased {what}."))


COMMANDS = [record, recording, predictions, outcomes, erase]
