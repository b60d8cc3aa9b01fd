"""The commands that use a version."""

import json
import os
import sys
from typing import IO, Any

import click

from logitd.cli import arguments
from logitd.cli.arguments import ModelRef, in_flags
from logitd.cli.calling import Exit, Run, command, fail
from logitd.cli.reports import show_evaluation
from logitd.cli.terminal import Document, as_typed, open_answer, progress_bar, say, table, tell
from logitd.phrases import counted

_WARNINGS = {
    "imputed": "was filled in with its training average",
    "out_of_range": "is far outside its training range",
}


@command(options="PredictOptions")
@arguments.model_argument
@click.argument("inputs", nargs=-1, metavar="[FILE | COLUMN=VALUE...]")
@arguments.output_option
def predict(
    run: Run, model: ModelRef, inputs: tuple[str, ...], output: str, **options: Any
) -> None:
    """Score a file, standard input or one row.

    A file gives CSV, in the same order. If some rows fail, the others are still written, and the
    exit code is 3.
    """
    if not inputs and sys.stdin.isatty():
        raise click.UsageError("Give a FILE, or one row as in age=34 weight=81.")
    first, *others = inputs or ("-",)
    if not others and ("=" not in first or os.path.exists(first)):
        _predict_table(run, model, arguments.table_at(first), output, options)
    elif output != "-":
        raise click.UsageError("--output is for a FILE. One row's answer is printed.")
    else:
        answer = run.client.predict(model.name, _row(inputs), ref=model.ref, **options)
        run.answer(answer, _show_row)


def _row(pairs: tuple[str, ...]) -> dict[str, str]:
    """The server reads a text as its input's type, and a blank as missing."""
    row: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or name in row:
            raise click.UsageError(f"Give one FILE, or each COLUMN=VALUE once, not {pair!r}.")
        row[name] = value
    return row


def _show_row(answer: Document) -> None:
    say(
        f"{as_typed(answer['outcome'])}: the probability of "
        f"{as_typed(answer['positive'])} is {answer['probability']:.4g} "
        f"(version {answer['version']}, threshold {answer['threshold']:g})"
    )
    if "score" in answer:
        say(f"Its score is {answer['score']}.")
    if "id" in answer:
        say(f"Its id is {answer['id']}.")
    if answer.get("probability_low") is not None:
        low, high = answer["probability_low"], answer["probability_high"]
        say(f"Its 95% interval is {low:.4g} to {high:.4g}.")
    for warning in answer.get("warnings", ()):
        tell(f"Warning: {warning['feature']} {_WARNINGS.get(warning['code'], warning['code'])}.")
    if explanation := answer.get("explanation"):
        say(explanation["sentence"])
        say("")
        parts, header = explanation["contributions"], ["Input", "Value", ">Log-odds"]
        rows = [["(average row)", "", f"{explanation['baseline']:+.3f}"]]
        rows += [[x["feature"], as_typed(x["value"]), f"{x['log_odds']:+.3f}"] for x in parts]
        if "score" in answer:
            header.append(">Points")
            points = [explanation["baseline_points"], *(part["points"] for part in parts)]
            rows = [[*row, f"{round(x, 1):+zg}"] for row, x in zip(rows, points, strict=True)]
        table(header, rows)


def _predict_table(
    run: Run, model: ModelRef, source: str | IO[bytes], output: str, options: Document
) -> None:
    until = "downloading" if output == "-" else None
    with open_answer(output) as file, progress_bar("scoring", until) as progress:
        scored = run.client.predict_file(
            model.name,
            source,
            file,
            ref=model.ref,
            format="json" if run.as_json else "csv",
            progress=progress,
            **options,
        )
    rows, failed = scored["rows"], scored["failed"]
    for note in scored["notes"]:
        tell(f"Note: {in_flags(note['message'])}")
    if output != "-":
        tell(f"Wrote {counted(rows, 'row')} to {output}, from version {scored['version']}.")
    if failed:
        fail(
            f"{failed:,} of {rows:,} rows failed. Each one's error says why.", Exit.SOME_ROWS_FAILED
        )


@command(options="EvaluateOptions")
@arguments.model_argument
@arguments.optional_file
def evaluate(run: Run, model: ModelRef, file: str | None, **options: Any) -> None:
    """Measure a version on a labelled table.

    If some rows cannot be scored, the others are measured, and the exit code is 3.
    """
    body = arguments.one_table(file, options)
    with progress_bar("evaluating") as progress:
        evaluation = run.client.evaluate(
            model.name, body, ref=model.ref, progress=progress, **options
        )
    run.answer(evaluation, show_evaluation)
    if evaluation["refused_rows"]:
        sys.exit(Exit.SOME_ROWS_FAILED)


@command()
@arguments.model_argument
def schema(run: Run, model: ModelRef) -> None:
    """Print the JSON Schema of one row."""
    click.echo(json.dumps(run.client.schema(*model), indent=2))


COMMANDS = [predict, evaluate, schema]
