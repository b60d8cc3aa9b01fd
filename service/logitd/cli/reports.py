"""A version, and how it differs from the one before, for a person to read."""

from logitd.cli import figures
from logitd.cli.effects import show_coefficients, show_effects
from logitd.cli.metrics import TITLES, metrics_table, show_metrics
from logitd.cli.terminal import Document, heading, messages, say, show_notes, table

_FORMS = {"linear": "a linear model", "curves": "curves", "pairs": "curves and pairs"}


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
    show_effects(version["effects"])
    if len(version["coefficients"]) > 1:
        show_coefficients(version)
    if version["metrics"]:
        show_metrics(version["metrics"])
    if version["baselines"]:
        heading("Baselines")
        rows = [(row["name"], row) for row in version["baselines"]]
        metrics_table("", rows, "auc log_loss brier accuracy")
    show_notes(version["notes"])
    if version["changes"]:
        _show_changes(version["changes"], version["version"])


def _origin(version: Document) -> str:
    when = f"{figures.moment(version['created_at'])} UTC"
    if not (fit := version["fit"]):
        return f"Imported {when}."
    dropped = f" ({version['dropped_rows']:,} dropped)" if version["dropped_rows"] else ""
    penalty = "no penalty" if fit["penalty"] == "none" else f"penalty {fit['penalty']}"
    strength = f" of strength {fit['strength']:.3g}" if fit["strength"] else ""
    return (
        f"Stored {when}. Fitted on {version['rows']:,} rows{dropped}, "
        f"as {_FORMS[fit['form']]}, with {penalty}{strength}."
    )


def _show_changes(changes: Document, number: int) -> None:
    """Only what differs in the digits that are shown."""
    heading(f"Against version {changes['against']}")
    compared = [
        _compared("Rows", changes["rows"], places=0),
        _compared("Base rate", changes["base_rate"]),
        *(_compared(TITLES[name], change) for name, change in changes["metrics"].items()),
    ]
    if rows := [row for row in compared if row[1] != row[2]]:
        table(["", f">Version {changes['against']}", f">Version {number}", ">Change"], rows)
    else:
        say("The rows and the metrics are the same.")
    for what, names in changes["inputs"].items():
        if names:
            say(f"Inputs {what}: {figures.first_few(names)}.")
    if effects := changes["effects"]:
        moved = [f"{name} ({distance:.2f})" for name, distance in effects.items()]
        say(f"Effects that changed, in log-odds: {figures.first_few(moved)}.")
    show_breaking(changes["breaking"], changes["against"])


def show_breaking(notes: list[Document], against: int) -> None:
    if notes:
        say(f"Breaking changes for callers of version {against}:", "red")
        messages(notes)


def _compared(title: str, change: Document, places: int = 4) -> list[str]:
    before, after = change["before"], change["after"]
    difference = "" if None in (before, after) else figures.signed(after - before, places)
    return [title, figures.fixed(before, places), figures.fixed(after, places), difference]
