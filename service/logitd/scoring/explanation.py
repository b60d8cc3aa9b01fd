"""Why a row got its probability: each input's exact share of the log-odds."""

from collections.abc import Sequence

from typing_extensions import TypedDict

from logitd.model.model import Model
from logitd.model.spelling import spell
from logitd.scoring.readers import Reading
from logitd.scoring.scorer import sigmoid


class Contribution(TypedDict):
    feature: str
    value: float | str | None
    log_odds: float


class Explanation(TypedDict):
    """`baseline`, the log-odds of an average row, and the contributions add up to the row's."""

    baseline: float
    contributions: list[Contribution]
    sentence: str


def explain(model: Model, readings: Sequence[Reading], probability: float) -> Explanation:
    shares: list[Contribution] = [
        {"feature": feature.name, "value": reading.value, "log_odds": reading.log_odds}
        for feature, reading in zip(model.features, readings, strict=True)
    ]
    shares.sort(key=lambda share: -abs(share["log_odds"]))
    sentence = (
        f"The chance that {model.target} is {spell(model.positive)} is {_percent(probability)}, "
        f"against {_percent(sigmoid(model.baseline))} for an average row"
    )
    raising = [_name(s["feature"], s["value"]) for s in shares if s["log_odds"] > 0][:2]
    lowering = [_name(s["feature"], s["value"]) for s in shares if s["log_odds"] < 0][:2]
    causes = [
        f"{' and '.join(names)} {verb}{'s' if len(names) == 1 else ''} it most"
        for names, verb in ((raising, "raise"), (lowering, "lower"))
        if names
    ]
    if probability < sigmoid(model.baseline):
        causes.reverse()
    sentence += f": {', while '.join(causes)}." if causes else "."
    return {"baseline": model.baseline, "contributions": shares, "sentence": sentence}


def reason(feature: str, reading: Reading) -> str:
    """One input's contribution in a few words, for a cell of a file."""
    verb = "raises" if reading.log_odds > 0 else "lowers"
    return f"{_name(feature, reading.value)} {verb} the log-odds by {abs(reading.log_odds):.3g}"


def _name(feature: str, value: float | str | None) -> str:
    shown = f"{value:.10g}" if isinstance(value, float) else value or "not known"
    return f"{feature} ({shown})"


def _percent(probability: float) -> str:
    if probability >= 0.995:
        return "over 99%"
    return "under 0.1%" if probability < 0.001 else f"{probability * 100:.2g}%"
