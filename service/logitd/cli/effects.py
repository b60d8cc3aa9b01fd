"""A version's effects and coefficients, for a person to read. Of very many, only the strongest."""

from collections import Counter
from itertools import groupby

from logitd.cli import figures
from logitd.cli.terminal import Document, heading, say, say_left_out, table

_MOST_EFFECTS = 25
_MOST_COEFFICIENTS = 60
_SMALLEST_TURN = 0.1  # of a curve's range; a smaller wiggle is not told
_INTERVALS = {
    "wald": "Wald intervals",
    "clustered": "Wald intervals, with errors clustered on the group",
    "robust": "Wald intervals, with robust errors for the weights",
    "profile": "profile-likelihood intervals",
    "bayesian": "Bayesian intervals, which take the penalty as a prior",
}


def show_effects(effects: list[Document]) -> None:
    heading("Effects on the log-odds, against an average row")
    ranked = sorted(effects, key=lambda effect: -(effect["importance"] or 0))
    table(
        ["Effect", "Kind", ">Importance", ">p", "Lowest", "Highest"],
        (
            [
                effect["name"],
                _kind(effect),
                figures.fixed(effect["importance"], 3),
                figures.p_value(effect["p_value"]),
                *_extremes(effect["points"]),
            ]
            for effect in ranked[:_MOST_EFFECTS]
        ),
    )
    say_left_out(len(effects) - _MOST_EFFECTS, "less important effects")


def _kind(effect: Document) -> str:
    if effect["kind"] != "curve" or not effect["points"]:
        return str(effect["kind"])
    return f"curve: {describe_curve([point['log_odds'] for point in effect['points']])}"


def describe_curve(heights: list[float]) -> str:
    """Such as "rises, then falls"."""
    smallest = _SMALLEST_TURN * (max(heights) - min(heights))
    steps, last = [], heights[0]
    for height in heights:
        if abs(height - last) > smallest:
            steps.append("rises" if height > last else "falls")
            last = height
    runs = [direction for direction, _ in groupby(steps)]
    return "rises and falls" if len(runs) > 3 else ", then ".join(runs) or "flat"


def _extremes(points: list[Document]) -> list[str]:
    if len(points) < 2:  # a missing value's effect is one number
        return ["", "".join(figures.signed(point["log_odds"], 2) for point in points)]
    ends = (end(points, key=lambda point: point["log_odds"]) for end in (min, max))
    return [
        f"{point['log_odds']:+z.2f} at {', '.join(map(figures.label, point['at']))}"
        for point in ends
    ]


def show_coefficients(version: Document) -> None:
    rows = _strongest(version["coefficients"], version["effects"])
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
            for row in rows
        ),
    )
    say_left_out(len(version["coefficients"]) - len(rows), "weaker coefficients")
    if method := version["fit"] and version["fit"]["ci_method"]:
        say(f"The odds ratios have {_INTERVALS[method]}.", "dim")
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

    for place, row in sorted(enumerate(terms), key=lambda pair: -size(pair[1])):
        seen[row["effect"]] += 1
        ranks.append((seen[row["effect"]], -importance.get(row["effect"], 0), place))
    places = sorted(place for *_, place in sorted(ranks)[:_MOST_COEFFICIENTS])
    return [intercept, *(terms[place] for place in places)]


def _interval(row: Document) -> str:
    if row["ci_low"] is None:
        return ""
    return " to ".join(figures.ratio(row[f"odds_ratio_{end}"]) or "inf" for end in ("low", "high"))
