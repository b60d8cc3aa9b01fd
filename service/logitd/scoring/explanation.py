"""Why a row got its probability: what each input, and each pair of inputs, adds to the log-odds."""

from collections.abc import Sequence
from typing import Any, NotRequired

from typing_extensions import TypedDict

from logitd.model.effects import Effect
from logitd.model.spelling import spell
from logitd.scoring.scorer import Scorer, sigmoid

_WORDS_NAMED = 3


class WordContribution(TypedDict):
    word: str
    """A word of the text."""
    log_odds: float
    """What it adds."""


class Contribution(TypedDict):
    feature: str
    """An input's name, or two with a colon between them."""
    inputs: list[str]
    """The same as a list."""
    value: float | str | None
    """What was read. Of a text, the words that mattered most."""
    log_odds: float
    """What it adds, against an average row."""
    points: NotRequired[float]
    """The same on the version's scale, if it has one. A scorecard's are whole."""
    words: NotRequired[list[WordContribution]]
    """Of a text, the ten words that add or take away most."""


class Explanation(TypedDict):
    baseline: float
    """The log-odds of an average row."""
    baseline_points: NotRequired[float]
    """The same on the version's scale. With the contributions' points, they round to the score."""
    contributions: list[Contribution]
    """The largest first. With the baseline, they add up to the row's log-odds."""
    sentence: str
    """The same in plain words."""


def explain(
    scorer: Scorer, values: Sequence[Any], contributions: Sequence[float], probability: float
) -> Explanation:
    """`values` are those of the inputs, and `contributions` those of the effects."""
    model, by_name = scorer.version, dict(zip(scorer.names, values, strict=True))
    listed = [
        describe_contribution(
            scorer, model.effects[group[0]], by_name, [contributions[at] for at in group]
        )
        for group in scorer.effects_by_inputs
    ]
    listed.sort(key=lambda one: -abs(one["log_odds"]))
    sentence = (
        f"The chance that {model.target} is {spell(model.positive)} is {percent(probability)}, "
        f"against {percent(sigmoid(model.baseline))} for an average row"
    )
    raising = [_named(one) for one in listed if one["log_odds"] > 0][:2]
    lowering = [_named(one) for one in listed if one["log_odds"] < 0][:2]
    causes = [
        f"{' and '.join(names)} {verb}{'s' if len(names) == 1 else ''} it most"
        for names, verb in ((raising, "raise"), (lowering, "lower"))
        if names
    ]
    if probability < sigmoid(model.baseline):
        causes.reverse()
    sentence += f": {', while '.join(causes)}." if causes else "."
    whole: Explanation = {"baseline": model.baseline, "contributions": listed, "sentence": sentence}
    if scorer.scale:
        whole["baseline_points"] = scorer.scale.baseline_points
    return whole


def describe_contribution(
    scorer: Scorer, effect: Effect, values: dict[str, Any], amounts: Sequence[float]
) -> Contribution:
    """`amounts` are the log-odds of this effect, and of any other of the same inputs."""
    log_odds = sum(amounts)
    shown = [scorer.scope.inputs[name].show(values[name]) for name in effect.inputs]
    contribution: Contribution = {
        "feature": ":".join(effect.inputs),
        "inputs": effect.inputs,
        "value": shown[0] if len(shown) == 1 else ", ".join(map(worded, shown)),
        "log_odds": log_odds,
    }
    if scorer.scale:
        contribution["points"] = sum(map(scorer.scale.points, amounts))
    if words := effect.breakdown(scorer.scope, values[effect.inputs[0]]):
        agreeing = [word for word, amount in words.items() if amount * log_odds > 0]
        contribution["value"] = ", ".join(agreeing[:_WORDS_NAMED])
        contribution["words"] = [
            {"word": word, "log_odds": amount} for word, amount in words.items()
        ]
    return contribution


def _named(contribution: Contribution) -> str:
    return f"{contribution['feature']} ({worded(contribution['value'])})"


def worded(value: float | str | None) -> str:
    return f"{value:.10g}" if isinstance(value, float) else value or "not known"


def percent(probability: float) -> str:
    if probability >= 0.995:
        return "over 99%"
    return "under 0.1%" if probability < 0.001 else f"{probability * 100:.2g}%"
