"""How well a version does, for a person to read: alone, by group, or against another."""

from logitd.cli import figures
from logitd.cli.terminal import Document, heading, say, show_notes, table
from logitd.phrases import counted

TITLES = {
    "auc": "AUC",
    "log_loss": "Log-loss",
    "brier": "Brier",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "base_rate": "Base rate",
    "label_rate": "Labelled 1",
}


def metrics_table(title: str, rows: list[tuple[str, Document]], names: str) -> None:
    """A line for each pair of a label and its metrics, with the columns that `names` lists."""
    columns = names.split()
    table(
        [title, ">Rows", *(f">{TITLES[name]}" for name in columns)],
        (
            [label, figures.count(row.get("rows")), *(figures.fixed(row.get(x)) for x in columns)]
            for label, row in rows
        ),
    )


def show_metrics(metrics: Document) -> None:
    heading(f"Metrics ({metrics['method']})")
    metrics_table("", [("", metrics)], "auc log_loss brier accuracy precision recall base_rate")
    if metrics["auc_low"] is not None:
        interval = figures.interval(metrics["auc_low"], metrics["auc_high"])
        say(f"The AUC's 95% interval is {interval}.", "dim")
    if metrics["majority_accuracy"] is not None:
        accuracy = figures.fixed(metrics["majority_accuracy"])
        say(f"Always guessing the commoner outcome has an accuracy of {accuracy}.", "dim")


def show_evaluation(evaluation: Document) -> None:
    dropped = f" ({evaluation['dropped_rows']:,} dropped)" if evaluation["dropped_rows"] else ""
    say(
        f"{evaluation['model']}, version {evaluation['version']}, "
        f"on {counted(evaluation['rows'], 'row')}{dropped}",
        "bold",
    )
    show_metrics(evaluation["metrics"])
    if confusion := evaluation["metrics"]["confusion"]:
        tp, fn, fp, tn = (figures.count(confusion[cell]) for cell in ("tp", "fn", "fp", "tn"))
        heading("Rows")
        table(["", ">Label 1", ">Label 0"], [["Positive", tp, fn], ["Negative", fp, tn]])
    if groups := evaluation["groups"]:
        heading("Groups")
        rows = [(group["value"] or "(missing)", group) for group in groups]
        metrics_table("Value", rows, "auc log_loss precision recall base_rate label_rate")
    show_notes(evaluation["notes"])


def show_comparison(comparison: Document) -> None:
    a, b = (f"Version {comparison[side]}" for side in "ab")
    rows = counted(comparison["rows"], "row")
    say(f"{comparison['model']}: {b.lower()} against {a.lower()}, on {rows}", "bold")
    if comparison["verdict"]:
        table(
            ["", f">{a}", f">{b}", ">Difference", ">95% interval"],
            (
                [
                    TITLES[name],
                    *(figures.fixed(row[side]) for side in "ab"),
                    figures.signed(row["difference"]),
                    figures.interval(row["low"], row["high"]),
                ]
                for name in ("log_loss", "auc")
                if (row := comparison[name])
            ),
        )
    say(
        f"{figures.percent(comparison['labels_changed'])} of the labels differ, and the "
        f"probabilities by {figures.fixed(comparison['probability_change'])} on average."
    )
    show_notes(comparison["notes"])
    say("")
    say(verdict(comparison), "bold")


def verdict(comparison: Document) -> str:
    if comparison["verdict"] is None:
        return "Without outcomes, neither version can be called better."
    if comparison["verdict"] == "unclear":
        return "These rows do not show which version is better."
    return f"Version {comparison[comparison['verdict']]} is better."
