"""A version, and how well it does, for a person to read."""

from typing import Any

from logitd.cli import figures
from logitd.cli.flags import in_flags
from logitd.cli.terminal import bullets, heading, say, table

Document = dict[str, Any]
_MEASURES = {"auc": "AUC", "log_loss": "Log-loss", "brier": "Brier", "accuracy": "Accuracy"}
_TITLES = [f">{title}" for title in _MEASURES.values()]


def show_version(version: Document) -> None:
    say(f"{version['model']}, version {version['version']}", "bold")
    positive, negative = (figures.value(version[side]) for side in ("positive", "negative"))
    say(
        f"The probability that {version['target']} is {positive} rather than {negative}. "
        f"The threshold is {version['threshold']:g}."
    )
    say(_origin(version))
    if version["description"]:
        say(version["description"])
    _show_coefficients(version)
    if version["metrics"]:
        show_metrics(version["metrics"])
    if version["baselines"]:
        heading("Baselines")
        table(["", *_TITLES], ([row["name"], *_scores(row)] for row in version["baselines"]))
    if version["notes"]:
        heading("Notes")
        bullets(in_flags(note["message"]) for note in version["notes"])
    if version["changes"]:
        _show_changes(version["changes"], version["version"])


def _origin(version: Document) -> str:
    when = f"{figures.moment(version['created_at'])} UTC"
    if not (fit := version["fit"]):
        return f"Imported {when}."
    dropped = f" ({version['dropped_rows']:,} dropped)" if version["dropped_rows"] else ""
    penalty = "no penalty" if fit["penalty"] == "none" else f"penalty {fit['penalty']}"
    strength = f" of strength {fit['strength']:.3g}" if fit["strength"] else ""
    return f"Stored {when}. Fitted on {version['rows']:,} rows{dropped}, with {penalty}{strength}."


def _show_coefficients(version: Document) -> None:
    heading("Coefficients")
    table(
        ["Term", ">Estimate", ">Odds ratio", ">95% interval", ">p"],
        (
            [
                row["term"],
                figures.significant(row["estimate"]),
                figures.ratio(row["odds_ratio"]),
                _interval(row),
                figures.p_value(row["p_value"]),
            ]
            for row in version["coefficients"]
        ),
    )
    references = [
        f"{x['name']}={x['reference']}" for x in version["features"] if x.get("reference")
    ]
    if references:
        say(f"Levels are compared with {', '.join(references)}.", "dim")


def _interval(row: Document) -> str:
    if row["ci_low"] is None:
        return ""
    return " to ".join(figures.ratio(row[f"odds_ratio_{end}"]) or "inf" for end in ("low", "high"))


def _scores(metrics: Document) -> list[str]:
    return [figures.fixed(metrics[name]) for name in _MEASURES]


def show_metrics(metrics: Document) -> None:
    heading(f"Metrics ({metrics['method']})")
    shares = [figures.fixed(metrics[name]) for name in ("precision", "recall", "base_rate")]
    table([*_TITLES, ">Precision", ">Recall", ">Base rate"], [[*_scores(metrics), *shares]])
    if metrics["majority_accuracy"] is not None:
        accuracy = figures.fixed(metrics["majority_accuracy"])
        say(f"Always guessing the commoner outcome has an accuracy of {accuracy}.", "dim")


def show_evaluation(evaluation: Document) -> None:
    dropped = f" ({evaluation['dropped_rows']:,} dropped)" if evaluation["dropped_rows"] else ""
    say(
        f"{evaluation['model']}, version {evaluation['version']}, "
        f"on {evaluation['rows']:,} rows{dropped}",
        "bold",
    )
    show_metrics(evaluation["metrics"])
    if confusion := evaluation["metrics"]["confusion"]:
        tp, fn, fp, tn = (figures.count(confusion[cell]) for cell in ("tp", "fn", "fp", "tn"))
        heading("Rows")
        table(["", ">Label 1", ">Label 0"], [["Positive", tp, fn], ["Negative", fp, tn]])


def _show_changes(changes: Document, number: int) -> None:
    heading(f"Against version {changes['against']}")
    rows = [
        _compared("Rows", changes["rows"], places=0),
        _compared("Base rate", changes["base_rate"]),
        *(_compared(title, changes["metrics"][name]) for name, title in _MEASURES.items()),
    ]
    table(["", f">Version {changes['against']}", f">Version {number}", ">Change"], rows)
    for what, names in changes["inputs"].items():
        if names:
            say(f"Inputs {what}: {', '.join(names)}.")
    show_breaking(changes["breaking"], changes["against"])


def show_breaking(notes: list[Document], against: int) -> None:
    if notes:
        say(f"Breaking changes for callers of version {against}:", "red")
        bullets(note["message"] for note in notes)


def _compared(title: str, change: Document, places: int = 4) -> list[str]:
    before, after = change["before"], change["after"]
    difference = "" if None in (before, after) else f"{after - before:+z,.{places}f}"
    return [title, figures.fixed(before, places), figures.fixed(after, places), difference]
