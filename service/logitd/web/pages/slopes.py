"""Each input's line or levels, as the pages show them."""

from logitd.model.inputs import CategoryInput, NumberInput
from logitd.scoring.scorer import Scorer


class _View:
    def __init__(self, scorer: Scorer, name: str) -> None:
        own = [effect for effect in scorer.version.effects if effect.inputs == [name]]
        self.name, self.missing = name, scorer.missing
        self.values = next((e.values for e in own if e.kind != "missing"), [0.0])
        self.missing_weight = sum(e.values[0] for e in own if e.kind == "missing")


class NumberReader(_View):
    def __init__(self, scorer: Scorer, feature: NumberInput) -> None:
        super().__init__(scorer, feature.name)
        self.feature, self.mean, self.weight = feature, feature.mean, self.values[0]


class CategoryReader(_View):
    def __init__(self, scorer: Scorer, feature: CategoryInput) -> None:
        super().__init__(scorer, feature.name)
        self.feature = feature
        centred = (value - self.values[-1] for value in self.values)
        self.log_odds = dict.fromkeys(feature.levels, 0.0)
        self.log_odds |= zip(feature.levels, centred, strict=False)


def readers(scorer: Scorer) -> list[NumberReader | CategoryReader]:
    return [
        NumberReader(scorer, f) if isinstance(f, NumberInput) else CategoryReader(scorer, f)
        for f in scorer.inputs
        if isinstance(f, NumberInput | CategoryInput)
    ]
