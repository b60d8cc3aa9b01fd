"""Steps, for a scorecard: where each number is cut, and the fit of the intervals' values.

Backfitting finds each number's smooth effect over some fifty narrow intervals with round ends.
Dynamic programming joins those into the few that follow it best. Then all the effects are fitted
together, under the variances that backfitting chose. Each fold does all three again, so its metrics
pay for the choice of cuts.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise, product

import numpy as np
from scipy.sparse import csc_array

from logitd.arrays import Codes, Floats, Mask, weighted
from logitd.gam.blocks import Matrix, pointwise
from logitd.gam.linear import Fit, Fold
from logitd.gam.solvers import Objective, Penalty, newton
from logitd.model.arrays import Columns, cell_totals
from logitd.model.effects import Effect, Scope
from logitd.model.effects.lines import Line
from logitd.model.effects.steps import Steps
from logitd.model.inputs import NumberInput
from logitd.model.version import Note
from logitd.phrases import quote
from logitd.training.design import (
    Design,
    EffectTerms,
    Estimate,
    make_design,
    plan_terms,
    rising_combinations,
)
from logitd.training.encoding import Encoder
from logitd.training.prepare.sampling import TrainingRows
from logitd.training.rows import Rows, RowSample
from logitd.training.smooths import SearchSpace
from logitd.training.validation import Fitted, FoldFit, Validation, linear_rule

_MOST_INTERVALS, _LEAST_SHARE = 8, 0.03
_SAMPLING_MARGIN = 1.1  # a sample's share is only near the table's
_NARROW_INTERVALS = 50
_FEWEST_ROWS_OF_A_CODE, _MOST_CODES_AT_AN_END, _FEWEST_VALUES_BESIDE_CODES = 5, 3, 5
_LEAST_GAIN = 0.2
"""What a cut must bring the steps nearer to the smooth effect, as a chi-squared. It was tuned."""
_COST_OF_A_DIGIT = 0.001
"""The share of an effect's own chi-squared that is given up for a cut with one digit fewer."""
_SWEEPS, _LONGEST_MOVE = 6, 2.0  # in log-odds
_FIRST_VARIANCE, _LARGEST_VARIANCE = 0.04, 100.0
_LEANING = 0.1
"""A variance leans on the first one as much as on so many terms."""
_FOLD_TOLERANCE = 1e-5


def fit_steps(space: SearchSpace, rows: TrainingRows, validation: Validation) -> Fitted:
    folds = validation.split.enough()
    learner, fold_fits = _Learner(space, rows.sample, [*folds, None]), []
    for at, fold in enumerate(folds):
        design, fit = learner.fit(at, rows)
        X = fit.objective.X
        tally = validation.score(X, fold, linear_rule(X, fit.beta))
        fold_fits.append(FoldFit(fold, Estimate(design, fit.beta).baseline, tally))
    design, fit = learner.fit(len(folds), rows)
    sample, notes = rows.sample, list(_uncut_notes(design.effects))
    variance = sum(
        smooth.variance_within(effect.corners(space.scope, sample.columns)[0].cells, sample.weights)
        for smooth, effect in zip(learner.smooths, design.effects, strict=True)
        if isinstance(effect, Steps)
    )
    return Fitted(_with_counts(design, rows), fit, fold_fits, notes, variance)


def held_out_steps(space: SearchSpace, sample: RowSample, folds: Sequence[Fold]) -> list[Floats]:
    """For each fold, the log-odds of all the sample's rows under steps that never saw it."""
    learner = _Learner(space, sample, folds)
    fits = (learner.fit(at, None) for at in range(len(folds)))
    return [Estimate(design, fit.beta).log_odds(sample.columns) for design, fit in fits]


def _with_counts(design: Design, rows: TrainingRows) -> Design:
    """Each effect with how many of the table's rows lie in each of its cells."""
    count = partial(_count_cells, design.effects, design.scope, rows.totals.has_counts)
    counts = np.split(rows.map(count).sum(np.asarray), np.subtract(design.starts[1:-1], 1), axis=1)
    effects = [
        effect.model_copy(update={"rows": sizes.tolist(), "positive_rows": positives.tolist()})
        for effect, (sizes, positives) in zip(design.effects, counts, strict=True)
    ]
    return replace(design, effects=effects)


def _count_cells(effects: list[Effect], scope: Scope, has_counts: bool, rows: Rows) -> Floats:
    """(2, cells): all the rows, and the positive ones."""
    sizes = weighted(np.ones(len(rows)), rows.response.weights if has_counts else None)
    amounts, columns = [sizes, sizes * (rows.response.signs > 0)], Columns(rows.values)
    located = (
        (effect.corners(scope, columns), math.prod(effect.shape(scope))) for effect in effects
    )
    return np.hstack([[cell_totals(cells, x, size) for x in amounts] for cells, size in located])


def _uncut_notes(effects: list[Effect]) -> Iterator[Note]:
    for effect in effects:
        if isinstance(effect, Steps) and not effect.cuts:
            message = (
                f"{quote(effect.name)} has no cut with {_LEAST_SHARE:.0%} of the rows on each "
                "side, so it has one interval. To give each value points, name it in categorical=."
            )
            yield Note(code="not_cut", column=effect.name, message=message)


class _Smooth:
    """An effect while it is backfitted. What the outcomes decide has a first axis of folds."""

    def __init__(self, planned: EffectTerms, space: SearchSpace, columns: Columns) -> None:
        self.planned, self.basis = planned, planned.basis(space.scope)
        self.cells = planned.effect.corners(space.scope, columns)[0].cells
        rows, (size, terms) = len(self.cells), self.basis.shape
        self._by_cell: Matrix = csc_array(
            (np.ones(rows), self.cells, np.arange(rows + 1)), (size, rows)
        )
        self.families, inflation = space.priors(planned, terms)
        self.dispersions = inflation * space.totals.observation
        """Each term's weight of one independent observation."""
        self._are_kin = np.equal.outer(self.families, self.families) * 1.0
        self._largest = min(planned.terms.prior_variance, _LARGEST_VARIANCE)
        self.beta, self.variances = np.zeros((1, terms)), np.full((1, terms), _FIRST_VARIANCE)

    def improve(self, residuals: Floats, curvature: Floats) -> Floats:
        """Newton's step with the intercept's, and MacKay's update of each family's variance.

        The arguments are (rows, folds), and so is the result: the change of the log-odds.
        """
        gradient, self.information = (self._by_cell @ residuals).T, (self._by_cell @ curvature).T
        total = self.information.sum(axis=1, keepdims=True) + 1e-300
        basis = self.basis - (self.information @ self.basis / total)[:, None]
        ridge = self.dispersions / self.variances
        hessian = (basis.mT * self.information[:, None]) @ basis
        self.covariance = np.linalg.inv(hessian + ridge[:, None] * np.eye(len(self.families)))
        step = np.matvec(self.covariance, np.vecmat(gradient, basis) - ridge * self.beta)
        move: Floats = np.matvec(basis, step) + gradient.sum(axis=1, keepdims=True) / total
        damping = _LONGEST_MOVE / np.abs(move).max(axis=1, keepdims=True, initial=_LONGEST_MOVE)
        move *= damping
        self.beta = self.beta + damping * step
        freedom = (1 - np.linalg.diagonal(self.covariance) * ridge) @ self._are_kin + _LEANING
        squares = self.beta**2 @ self._are_kin + _LEANING * _FIRST_VARIANCE
        self.variances = np.minimum(squares / freedom, self._largest)
        return move.T.take(self.cells, axis=0)

    def variance_within(self, steps: Codes, weights: Floats) -> float:
        """What the last fold expects the true effect to vary by, among rows of the same step."""
        step_of_cell = np.zeros(len(self.basis))
        step_of_cell[self.cells] = steps
        shares = self._by_cell @ weights / weights.sum() + 1e-300
        fellows = np.equal.outer(step_of_cell, step_of_cell) * shares
        apart = self.basis - fellows @ self.basis / fellows.sum(axis=1, keepdims=True)
        unsure = np.vecdot(apart @ self.covariance[-1], apart) * self.dispersions.max()
        return float(shares @ ((apart @ self.beta[-1]) ** 2 + unsure))


class _Learner:
    """Backfits the sample without each fold, all at once. The fold None holds nothing out."""

    def __init__(self, space: SearchSpace, sample: RowSample, folds: Sequence[Fold | None]) -> None:
        self._space, self._sample, self._folds = space, sample, folds
        unweighted = sample.response.by_outcome(*np.reciprocal(sample.rates))
        self._sizes = sample.weights if space.totals.has_counts else unweighted
        """How many of the table's rows each stands for."""
        self._least = _LEAST_SHARE * (1 if sample.is_whole else _SAMPLING_MARGIN)
        effects = sorted(space.effects, key=lambda effect: (effect.name, effect.kind))
        planned = (self._plan(self._narrow(e) if isinstance(e, Line) else e) for e in effects)
        self.smooths = [_Smooth(one, space, sample.columns) for one in planned]
        self._backfit()

    def fit(self, at: int, rows: TrainingRows | None) -> tuple[Design, Fit]:
        """Cut the numbers without one fold, and fit all effects on `rows`, or else the sample."""
        space, sample, fold = self._space, self._sample, self._folds[at]
        planned = [self._cut(smooth, at) for smooth in self.smooths]
        design = make_design(space.scope, planned, every_level=True, dense_ridge=False)
        dispersions, variances = np.ones(design.width), np.full(design.width, math.inf)
        for one, span, smooth in zip(planned, design.spans(), self.smooths, strict=True):
            families, _ = space.priors(one, span.stop - span.start)
            alike = [smooth.families.index(family) for family in families]
            dispersions[span] = smooth.dispersions[alike]
            variances[span] = smooth.variances[at, alike]

        encoder = Encoder(design, space.totals)
        X = encoder.of_table(rows) if rows else encoder.of_sample(sample)
        X = replace(X, weigh=fold.kept) if fold else X
        rising = rising_combinations(design, space.directions)
        objective = Objective(X, np.diag(dispersions / variances), rising=rising)
        solve = partial(newton, tolerance=_FOLD_TOLERANCE, hessians="never") if fold else newton
        solution = solve(objective, X.base_rate_beta())
        return design, Fit(objective, solution, Penalty("l2"), dispersions=dispersions)

    def _plan(self, effect: Effect) -> EffectTerms:
        return plan_terms(effect, self._space.scope, self._sample, self._space.totals)

    def _narrow(self, line: Line) -> Steps:
        """Cut between every two quantiles, and on each side of a common value."""
        low, high = self._space.totals.outliers.get(line.name, (-math.inf, math.inf))
        values, indexes = self._sample.rows.distinct(line.name)
        sizes, is_usual = np.bincount(indexes, self._sizes), (low <= values) & (values <= high)
        is_usual[is_usual] = _without_far_ends(values[is_usual], sizes[is_usual])
        codes = values[~is_usual & ~np.isnan(values) & (sizes >= _FEWEST_ROWS_OF_A_CODE)]
        values, shares = values[is_usual], sizes[is_usual] / sizes.sum()
        if len(values) > _NARROW_INTERVALS:
            # A rare outcome gathers at the ends, so those may be as short as is allowed.
            below, ends = np.cumsum(shares), np.array([1, 1.15]) * self._least
            wanted = np.r_[np.linspace(0, below[-1], _NARROW_INTERVALS + 1), ends, below[-1] - ends]
            quantiles = np.searchsorted(below.round(9), wanted.round(9))
            common = np.flatnonzero(shares >= self._least)
            values = np.unique(values.take([*quantiles, *common - 1, *common + 1], mode="clip"))
        cuts = [_roundest(*ends) for ends in pairwise(values.tolist())]
        return Steps(name=line.name, inputs=line.inputs, cuts=cuts, codes=codes.tolist())

    def _backfit(self) -> None:
        response, (negatives, positives) = self._sample.response, self._space.totals.weights
        whole, signs = weighted(np.ones(len(response)), response.weights), response.signs[:, None]
        weights = np.column_stack([x.kept(response) if x else whole for x in self._folds])
        log_odds = np.full(weights.shape, math.log(positives / negatives) + self._sample.offset)
        for _ in range(_SWEEPS):
            _, residuals, curvature = pointwise(log_odds * signs)
            residuals, curvature = residuals * signs * weights, curvature * weights
            for smooth in self.smooths:
                log_odds += (change := smooth.improve(residuals, curvature))
                residuals -= curvature * change

    def _cut(self, smooth: _Smooth, at: int) -> EffectTerms:
        narrow, space = smooth.planned.effect, self._space
        if not isinstance(narrow, Steps) or space.scope.input(narrow.name, NumberInput).flag:
            return smooth.planned  # the two values of a flag are like levels, and may be rare
        intervals = narrow.ordered_cells
        heights = smooth.basis[intervals] @ smooth.beta[at]
        information = smooth.information[at, intervals] / smooth.dispersions.max() + 1e-9
        if direction := space.directions.get(narrow.name):
            from scipy.optimize import isotonic_regression  # a tenth of a runner's start

            heights = isotonic_regression(heights, weights=information, increasing=direction > 0).x
        shares = np.bincount(smooth.cells, self._sizes, len(smooth.basis)) / self._sizes.sum()
        size = information @ (heights - np.average(heights, weights=information)) ** 2
        digits = np.array(list(map(_digits, narrow.cuts)))
        costs = _LEAST_GAIN + _COST_OF_A_DIGIT * size * (digits - digits.min(initial=math.inf))
        starts = _best_starts(heights, information, costs, shares[intervals], self._least)
        return self._plan(narrow.model_copy(update={"cuts": [narrow.cuts[x - 1] for x in starts]}))


def _without_far_ends(values: Floats, sizes: Floats | Codes) -> Mask:
    """Which of some rising values are left, once the codes at each end are set apart.

    Those are a few values that repeat, beyond a gap of over twice the range of all the others.
    """
    ends = range(_MOST_CODES_AT_AN_END + 1)
    for first, above in sorted(product(ends, ends), key=sum, reverse=True):
        if (last := len(values) - 1 - above) + 1 - first < _FEWEST_VALUES_BESIDE_CODES:
            continue
        kept: Mask = (values[first] <= values) & (values <= values[last])
        distances = np.maximum(values[first] - values, values - values[last])[~kept]
        is_far = (distances > 2 * (values[last] - values[first])).all()
        if is_far and (sizes[~kept] >= _FEWEST_ROWS_OF_A_CODE).all():
            return kept
    return np.ones(len(values), np.bool_)


def _roundest(low: float, high: float) -> float:
    """The number above `low`, and up to `high`, that a person would cut at."""
    unit = 10.0 ** math.floor(math.log10(high - low))
    multiples = (math.floor(high / (x * unit) + 1e-9) * x * unit for x in (10, 5, 2, 1))
    return next((cut for x in multiples if low < (cut := float(f"{x:.15g}")) <= high), high)


@lru_cache(1024)
def _digits(cut: float) -> float:
    """The significant ones, of which a final 5 counts half."""
    digits = f"{abs(cut):.14e}".partition("e")[0].replace(".", "").rstrip("0")
    return max(len(digits) - digits.endswith("5") / 2, 1.0)


def _best_starts(
    heights: Floats, weights: Floats, costs: Floats, shares: Floats, least: float
) -> list[int]:
    """Where each run of cells but the first starts, so that their means are nearest the heights.

    This is Fisher's exact grouping, for two runs or more that each have the `least` share. Where
    there are no such two, it gives no start. A start at any cell but the first has its cost.
    """

    def over_runs(values: Floats) -> Floats:
        """[i, j]: the sum from cell i to just before j."""
        sums = np.append(0, np.cumsum(values))
        return np.asarray(sums - sums[:, None])

    is_allowed = over_runs(shares) > max(least - 1e-12, 0)
    explained = over_runs(weights * heights) ** 2 / np.maximum(over_runs(weights), 1e-9)
    gains = np.where(is_allowed, explained - np.r_[0, costs, 0], -math.inf)
    best, last_starts, totals = gains[0], [], []  # best[j] is of so many runs that end before j
    for _ in range(_MOST_INTERVALS - 1):
        extended = best[:, None] + gains
        best = extended.max(axis=0)
        last_starts.append(extended.argmax(axis=0))
        totals.append(best[-1])
    if max(totals) == -math.inf:
        return []
    starts = [len(heights)]
    for chosen in last_starts[np.argmax(totals) :: -1]:
        starts.insert(0, int(chosen[starts[0]]))
    return starts[:-1]
