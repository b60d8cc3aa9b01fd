"""What may be learned beyond the linear model, and a sample made ready to look for it."""

from dataclasses import dataclass, replace
from itertools import compress

from logitd.model.arrays import weighted
from logitd.model.effects import Effect, Scope
from logitd.model.effects.line import Line
from logitd.model.expression import Floats
from logitd.model.inputs import CategoryInput
from logitd.training.dependence import Dependence
from logitd.training.fit import screening
from logitd.training.fit.design import Design
from logitd.training.fit.kernel import pointwise
from logitd.training.fit.knots import Distribution
from logitd.training.fit.setup import used_effects
from logitd.training.rows import Census, RowSample

_SCREENING_KNOTS = 10
_MOST_SCREENED = 60
_MOST_PAIRED_LEVELS = 50


@dataclass(frozen=True)
class SearchSpace:
    scope: Scope
    effects: list[Effect]
    """Those of the linear model."""
    census: Census
    with_pairs: bool
    directions: dict[str, int]
    dependence: Dependence

    def within(self, design: Design) -> "SearchSpace":
        """Without the effects that are wholly collinear."""
        return replace(self, effects=list(compress(design.effects, used_effects(design))))

    @property
    def lines(self) -> list[str]:
        """The numbers that may get a curve. One in a product keeps the line that was asked for."""
        multiplied = {name for e in self.effects if len(e.inputs) > 1 for name in e.inputs}
        own = (effect.inputs[0] for effect in self.effects if isinstance(effect, Line))
        return sorted(name for name in own if name not in multiplied)

    @property
    def has_outliers(self) -> bool:
        return bool(self.census.outliers.keys() & self.lines)

    @property
    def pairable(self) -> list[str]:
        mains = (self.scope.inputs[e.inputs[0]] for e in self.effects if e.is_main)
        few = {
            f.name for f in mains if f.type == "category" and len(f.levels) <= _MOST_PAIRED_LEVELS
        }
        return sorted({*self.lines, *few} - self.directions.keys())


class BinnedSample:
    """A sample's numbers by their distributions, and its inputs in bins."""

    def __init__(self, space: SearchSpace, sample: RowSample) -> None:
        self.sample, self._pairable, self._census = sample, space.pairable, space.census
        self._dependence = space.dependence
        self.distributions = {
            name: Distribution.of(name, sample, space.census.outliers.get(name))
            for name in space.lines
        }
        self.binned: dict[str, screening.Binned] = {}
        for name in sorted({*space.lines, *space.pairable}):
            feature, values = space.scope.inputs[name], sample.rows.values[name]
            if isinstance(feature, CategoryInput):
                self.binned[name] = screening.bin_category(values, feature.shares)
            elif len(knots := self.distributions[name].knots(_SCREENING_KNOTS)) > 1:
                self.binned[name] = screening.bin_number(values, knots)

    def pairable(self, strengths: dict[str, float]) -> list[str]:
        """The inputs whose pairs are tested. Of very many, the strongest."""
        strongest = sorted(self._pairable, key=lambda name: -strengths.get(name, 0))
        return sorted([name for name in strongest if name in self.binned][:_MOST_SCREENED])

    def screen(self, log_odds: Floats) -> screening.Screen:
        """A sample may have made a rare outcome commoner, and is tested as it was drawn."""
        response, log_odds = self.sample.response, log_odds + self.sample.offset
        _, residuals, variances = pointwise(log_odds * response.signs)
        # Squared residuals guard against a few rows that the fit gives next to no variance.
        sizes = self._census.observation_weights(response.weights) / self._census.observation
        variances = weighted((variances + residuals**2 * sizes) / 2, response.weights)
        residuals = weighted(residuals * response.signs, response.weights)
        unit = self._census.observation
        return screening.Screen(
            self.binned, residuals / unit, variances / unit, self._dependence.design_effect
        )
