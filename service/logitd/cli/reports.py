"""A version for a person to read: its effects, its metrics, and how it differs from another."""

import math
from collections import Counter
from itertools import groupby
from operator import itemgetter

from logitd import phrases
from logitd.cli import terminal
from logitd.cli.terminal import Document, Row, count, heading, metric, say, say_left_out, table
from logitd.phrases import counted, figure, fixed, p_value, percent, quote, signed

_FORMS = {
    "linear": "a linear model",
    "curves": "curves",
    "pairs": "curves and pairs",
    "steps": "steps",
}
_MOST_EFFECTS = 25
_MOST_COEFFICIENTS = 60
_MOST_INPUTS = 50
_RATES = {
    "missing_rate": ">Missing",
    "training_missing_rate": ">In training",
    "unknown_rate": ">Unknown",
    "out_of_range_rate": ">Out of range",
    "unseen_rate": ">New words",
    "training_unseen_rate": ">New in training",
}
_TITLES = {
    "auc": "AUC",
    "log_loss": "Log-loss",
    "brier": "Brier",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "base_rate": "Base rate",
    "label_rate": "Labelled 1",
    "label_rate_low": "95%: from",
    "label_rate_high": "to",
    "label_rate_ratio": "Ratio to the highest",
    "predicted": "Predicted",
    "rate": "Positive",
    "lift": "Lift",
    "share_of_positives": "Of all positives",
}


def show_version(version: Document) -> None:
    say(f"{version['model']}, version {version['version']}", "bold")
    positive, negative = (terminal.as_typed(version[side]) for side in ("positive", "negative"))
    asked = version["options"].get("threshold")
    rule = f", by the rule {asked}" if isinstance(asked, str) else ""
    say(
        f"The probability that {version['target']} is {positive} rather than {negative}. "
        f"The threshold is {version['threshold']:g}{rule}."
    )
    if version["points"] is not None:
        scale = "{points:g} at odds of {odds:g}, with a pdo of {pdo:g}".format(**version)
        say(f"That is a score of about {version['threshold_score']}, on a scale of {scale}.")
    say(_origin(version))
    if version["description"]:
        say(version["description"])
    _show_effects(version["effects"])
    if len(version["coefficients"]) > 1:
        _show_coefficients(version)
    if version["metrics"]:
        _show_metrics(version["metrics"])
    if version["baselines"]:
        heading("Baselines")
        rows = [(row["name"], row) for row in version["baselines"]]
        metrics_table("", rows, "auc log_loss brier accuracy")
    terminal.show_notes(version["notes"])
    if version["changes"]:
        _show_changes(version["changes"], version["version"])


def _origin(version: Document) -> str:
    when = f"{terminal.moment(version['created_at'])} UTC"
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
    """Only what differs in the digits that are shown. Metrics are subtracted only on one table."""
    heading(f"Against version {changes['against']}")
    same_table = changes["same_table"]
    old, new = f">Version {changes['against']}", f">Version {number}"

    def row(title: str, change: Document, subtract: bool = True) -> Row:
        before, after = change["before"], change["after"]
        difference = after - before if subtract and None not in (before, after) else None
        return {"": title, old: metric(before), new: metric(after), ">Change": _signed(difference)}

    before, after = changes["rows"]["before"], changes["rows"]["after"]
    more_rows = "" if None in (before, after) else f"{after - before:+,.0f}"
    compared = [
        {"": "Rows", old: count(before), new: count(after), ">Change": more_rows},
        row("Base rate", changes["base_rate"]),
        *(row(_TITLES[name], change, same_table) for name, change in changes["metrics"].items()),
    ]
    if rows := [cells for cells in compared if cells[old] != cells[new]]:
        table(rows)
        if not same_table:
            say(
                "Each was measured on its own table, so these figures do not say which is better. "
                "`logitd compare` scores both on the same rows.",
                "dim",
            )
    else:
        say("The rows and the metrics are the same.")
    for what, names in changes["inputs"].items():
        if names:
            say(f"Inputs {what}: {terminal.first_few(names)}.")
    if effects := changes["effects"]:
        moved = [f"{name} ({distance:.2f})" for name, distance in effects.items()]
        say(f"Effects that changed, in log-odds: {terminal.first_few(moved)}.")
    show_breaking(changes["breaking"], changes["against"])


def show_breaking(notes: list[Document], against: int) -> None:
    if notes:
        say(f"Breaking changes for callers of version {against}:", "red")
        terminal.messages(notes)


def _signed(difference: float | None) -> str:
    return signed(difference, terminal.DECIMALS)


# Effects and coefficients. Of very many, only the strongest are shown.


def _show_effects(effects: list[Document]) -> None:
    heading("Effects on the log-odds, against an average row")
    ranked = sorted(effects, key=lambda effect: -(effect["importance"] or 0))
    table(map(_effect, ranked[:_MOST_EFFECTS]))
    say_left_out(len(effects) - _MOST_EFFECTS, "less important effects")


def _effect(effect: Document) -> Row:
    lowest, highest = _extremes(effect["points"])
    return {
        "Effect": effect["name"],
        "Kind": _kind(effect),
        ">Importance": fixed(effect["importance"]),
        ">p": p_value(effect["p_value"]),
        "Lowest": lowest,
        "Highest": highest,
    }


def _kind(effect: Document) -> str:
    if effect["kind"] != "curve" or not effect["points"]:
        return str(effect["kind"])
    heights = [point["log_odds"] for point in effect["points"]]
    turns = [heights[index] for index in phrases.turning_points(heights)]
    return f"curve: {phrases.curve_shape(turns)}"


def _extremes(points: list[Document]) -> list[str]:
    if len(points) < 2:  # a missing value's effect is one number
        return ["", "".join(signed(point["log_odds"]) for point in points)]
    ends = (end(points, key=lambda point: point["log_odds"]) for end in (min, max))
    return [
        f"{signed(point['log_odds'])} at {', '.join(map(_label, point['at']))}" for point in ends
    ]


def _label(point: float | str) -> str:
    """A number has no commas, as a comma stands between the two of a pair."""
    return point if isinstance(point, str) else figure(point, 4).replace(",", "")


def _show_coefficients(version: Document) -> None:
    rows = _strongest(version["coefficients"], version["effects"])
    heading("Coefficients")
    table(
        {
            "Term": row["term"],
            ">Estimate": _significant(row["estimate"]),
            ">Odds ratio": odds_ratio(row["odds_ratio"]),
            ">95% interval": _odds_interval(row),
            ">p": p_value(row["p_value"]),
        }
        for row in rows
    )
    say_left_out(len(version["coefficients"]) - len(rows), "weaker coefficients")
    if method := version["fit"] and version["fit"]["ci_method"]:
        group = version["fit"]["group"]
        say(f"Each odds ratio has {phrases.interval_kind(method, group and quote(group))}.", "dim")
    shown = {row["term"].partition("=")[0] for row in rows} | {row["effect"] for row in rows}
    references = [
        f"{feature['name']}={feature['reference']}"
        for feature in version["features"]
        if feature.get("reference") and feature["name"] in shown
    ]
    if references:
        say(f"Levels are compared with {', '.join(references)}.", "dim")


def _strongest(coefficients: list[Document], effects: list[Document]) -> list[Document]:
    """Each effect's largest term, the important effects first, then its next; in their order."""
    importance = {effect["name"]: effect["importance"] or 0 for effect in effects}
    intercept, *terms = coefficients
    seen, ranks = Counter[str | None](), []
    moves = {  # a word's coefficient is of its TF-IDF, and its point is of the word itself
        effect["name"]: {f"{effect['name']}={p['at'][0]}": p["log_odds"] for p in effect["points"]}
        for effect in effects
        if effect["kind"] == "words"
    }

    def size(row: Document) -> float:
        words = moves.get(row["effect"])
        return abs(float(row["estimate"] if words is None else words.get(row["term"], 0)))

    for index, row in sorted(enumerate(terms), key=lambda pair: -size(pair[1])):
        seen[row["effect"]] += 1
        ranks.append((seen[row["effect"]], -importance.get(row["effect"], 0), index))
    indices = sorted(index for *_, index in sorted(ranks)[:_MOST_COEFFICIENTS])
    return [intercept, *(terms[index] for index in indices)]


def _significant(number: float | None) -> str:
    """Three digits with their trailing zeros, so that a column of them reads evenly."""
    if not number or 1000 <= abs(number) < 1e7:
        return figure(number)
    return f"{number:#.3g}".removesuffix(".")


def odds_ratio(odds: float | None) -> str:
    """With enough digits to tell 1.0003 from 1, as a small unit needs."""
    if odds is None or not 0 < abs(odds - 1) < 0.01:
        return _significant(odds)
    return fixed(odds, min(-math.floor(math.log10(abs(odds - 1))), 6))


def _odds_interval(row: Document) -> str:
    if row["ci_low"] is None:
        return ""
    return " to ".join(odds_ratio(row[f"odds_ratio_{end}"]) or "inf" for end in ("low", "high"))


# How well a version does: alone, by group, or against another


def metrics_table(title: str, rows: list[tuple[str, Document]], names: str) -> None:
    """A line for each pair of a label and its metrics, with the columns that `names` lists."""
    table(
        {title: label, ">Rows": count(row.get("rows"))}
        | {f">{_TITLES[name]}": metric(row.get(name)) for name in names.split()}
        for label, row in rows
    )


def _show_metrics(metrics: Document) -> None:
    heading(f"Metrics ({metrics['method']})")
    metrics_table("", [("", metrics)], "auc log_loss brier accuracy precision recall base_rate")
    if metrics["auc_low"] is not None:
        interval = _interval(metrics["auc_low"], metrics["auc_high"])
        say(f"The AUC's 95% interval is {interval}.", "dim")
    if metrics["majority_accuracy"] is not None:
        accuracy = metric(metrics["majority_accuracy"])
        say(f"Always guessing the commoner outcome has an accuracy of {accuracy}.", "dim")


def show_evaluation(evaluation: Document) -> None:
    left_out = {why: evaluation[f"{why}_rows"] for why in ("dropped", "refused")}
    others = "".join(f" ({rows:,} {why})" for why, rows in left_out.items() if rows)
    say(
        f"{evaluation['model']}, version {evaluation['version']}, "
        f"on {counted(evaluation['rows'], 'row')}{others}",
        "bold",
    )
    _show_metrics(evaluation["metrics"])
    if confusion := evaluation["metrics"]["confusion"]:
        tp, fn, fp, tn = (count(confusion[cell]) for cell in ("tp", "fn", "fp", "tn"))
        heading("Rows")
        positive = {"": "Positive", ">Label 1": tp, ">Label 0": fn}
        table([positive, {"": "Negative", ">Label 1": fp, ">Label 0": tn}])
    heading("Bands")
    bands = [(_band(one), one) for one in evaluation["bands"]]
    metrics_table("Probability", bands, "predicted rate lift share_of_positives")
    show_traffic(evaluation["stability"], "against training")
    for column, groups in groupby(evaluation["groups"] or [], itemgetter("column")):
        heading(f"By {column}")
        rows = [(group["value"] or "(missing)", group) for group in groups]
        metrics_table("Value", rows, "auc log_loss precision recall base_rate")
        say("")
        metrics_table("Value", rows, "label_rate label_rate_low label_rate_high label_rate_ratio")
    terminal.show_notes(evaluation["notes"])


def _band(band: Document) -> str:
    scores = " (scores {} to {})".format(*band["scores"]) if band["scores"] else ""
    return f"{figure(band['low'])} to {figure(band['high'])}{scores}"


def show_traffic(traffic: Document, source: str) -> None:
    """The inputs that have drifted come first."""
    heading(f"{counted(traffic['rows'], 'row')} {source}")
    if not traffic["rows"]:
        return
    inputs = sorted(traffic["features"], key=lambda row: row["status"] != "drifted")
    table(
        {"Input": row["name"], "Status": status(row), ">PSI": fixed(row["psi"])}
        | {title: percent(row.get(rate)) for rate, title in _RATES.items()}
        for row in [{"name": "(score)"} | traffic["score"], *inputs[:_MOST_INPUTS]]
    )
    say_left_out(len(inputs) - _MOST_INPUTS, "more inputs")


def status(row: Document) -> str:
    causes = f" ({', '.join(row['causes'])})" if row.get("causes") else ""
    return f"{row['status']}{causes}".replace("_", " ")


def show_comparison(comparison: Document) -> None:
    a, b = (f"Version {comparison[side]}" for side in "ab")
    rows = counted(comparison["rows"], "row")
    say(f"{comparison['model']}: {b.lower()} against {a.lower()}, on {rows}", "bold")
    if comparison["verdict"]:
        table(
            {
                "": _TITLES[name],
                f">{a}": metric(row["a"]),
                f">{b}": metric(row["b"]),
                ">Difference": _signed(row["difference"]),
                ">95% interval": _interval(row["low"], row["high"]),
            }
            for name in ("log_loss", "auc")
            if (row := comparison[name])
        )
    say(
        f"{percent(comparison['labels_changed'])} of the labels differ, and the "
        f"probabilities by {metric(comparison['probability_change'])} on average."
    )
    terminal.show_notes(comparison["notes"])
    say("")
    say(_verdict(comparison), "bold")


def _verdict(comparison: Document) -> str:
    if comparison["verdict"] is None:
        return "Without outcomes, neither version can be called better."
    if comparison["verdict"] == "unclear":
        return "These rows do not show which version is better."
    return f"Version {comparison[comparison['verdict']]} is better."


def _interval(low: float | None, high: float | None) -> str:
    return "" if low is None else f"{metric(low)} to {metric(high)}"
