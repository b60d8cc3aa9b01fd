"""From a fit and its metrics to the version document, with each effect's importance and points."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logitd.arrays import Z_95, Floats
from logitd.gam.covariance import effective_parameters
from logitd.gam.screening import ScoreTest
from logitd.model.arrays import Columns, cell_totals
from logitd.model.covariance import against_average, combine
from logitd.model.cutoffs import Cutoffs
from logitd.model.effects import Effect, Point, Scope
from logitd.model.expression import KnotAxis
from logitd.model.inputs import Histogram
from logitd.model.version import Draft, Note, Population
from logitd.phrases import listing, quote
from logitd.scoring.profiles import TypicalRow
from logitd.training.dependence import Dependence
from logitd.training.design import Design, directions, used_effects, without_rounding
from logitd.training.inference import Inference, summarise
from logitd.training.metrics import Learning, Ranking, Tally
from logitd.training.prepare.inputs import histogram
from logitd.training.prepare.preparation import Prepared
from logitd.training.rows import RowSample
from logitd.training.validation import Fitted, Validation

_DRAWING_ROWS = 10_000
_FEW_GROUPS = 20
_MANY_PARAMETERS = 30
_DIGITS = 8


def make_draft(
    prepared: Prepared,
    whole_sample: RowSample,
    validation: Validation,
    fitted: Fitted,
    bend: ScoreTest | None,
) -> Draft:
    """`bend` is the sign of a curve or a pair that a linear fit does without."""
    options, correction = prepared.options, validation.correction
    design, estimate = fitted.design, fitted.estimate
    sample = whole_sample.thinned(_DRAWING_ROWS)
    inference = Inference.of(fitted, prepared, validation.dependence, whole_sample)
    inference = replace(inference, misfit=bend.misfit) if bend else inference
    effects = without_rounding(design, estimate.effects, directions(options))
    coefficients = inference.coefficients(effects, correction)
    shares, scores = sample.weights / sample.weights.sum(), np.zeros(len(sample))
    importances = []
    for contribution in estimate.contributions(sample.columns):
        importances.append(float(np.abs(contribution) @ shares))
        scores += contribution
    used, described = used_effects(design), _described(effects, importances, inference, sample)
    effects = [effect for effect, is_used in zip(described, used, strict=True) if is_used]
    names = {name for effect in effects for name in effect.inputs}
    indexes = {name: index for index, name in enumerate(prepared.scope.inputs)}
    effects.sort(key=lambda e: (len(e.inputs), [indexes[name] for name in e.inputs], not e.is_main))
    ranks = {effect.name: rank for rank, effect in enumerate(effects)}
    coefficients.sort(key=lambda coefficient: ranks.get(coefficient.effect or "", -1))
    tallies = [fit.tally for fit in fitted.fold_fits]
    held_out = Tally.join(tallies) if tallies else None
    baselines = [fit.baseline for fit in fitted.fold_fits]
    scores = (scores + estimate.baseline + correction).round(9)
    parameters = inference.parameters or effective_parameters(fitted.fit)
    learning = _learning(fitted.design, parameters, validation.dependence, sample, scores)
    draft = Draft(
        target=str(options.target),
        positive=prepared.outcomes.positive,
        negative=prepared.outcomes.negative,
        threshold=validation.threshold,
        on_unknown=options.on_unknown,
        points=options.points,
        odds=options.odds,
        pdo=options.pdo,
        na_values=options.na_values,
        features=[feature for name, feature in prepared.scope.inputs.items() if name in names],
        baseline=estimate.baseline + correction,
        effects=effects,  # type: ignore[arg-type]
        description=options.description,
        rows=prepared.used.used,
        dropped_rows=prepared.dropped_rows,
        coefficients=coefficients,
        fit=summarise(inference, parameters, prepared, validation.dependence),
        metrics=validation.metrics(tallies, baselines, learning, held_out),
        cutoffs=Cutoffs.of_scores(held_out.ranking.table).packed() if held_out else None,
        notes=[
            *fitted.notes,
            *prepared.notes,
            *_interval_notes(inference, prepared, effects, bend),
        ],
        population=_population(prepared.scope, whole_sample, validation),
        score_histogram=_score_histogram(scores, sample, validation, held_out, parameters),
        covariance=inference.packed_root(slice(1)),
    )
    return _with_profiled_importances(draft)


def _learning(
    design: Design, parameters: float, dependence: Dependence, sample: RowSample, scores: Floats
) -> Learning | None:
    """None where earlier rows score later ones, or there are too many rows for it to matter."""
    if dependence.time or not (sample.is_whole or dependence.group):
        return None
    own_auc = Ranking.of(scores, sample.response.signs > 0, sample.weights).auc
    # With groups, the effects that they share outweigh the others, so fewer parameters count.
    sizes = np.array([dependence.design_effect(e.inputs) for e in design.effects])
    evenness = sizes.mean() ** 2 / np.mean(sizes**2)
    return Learning(own_auc, max(parameters * evenness, 2))


def _score_histogram(
    scores: Floats,
    sample: RowSample,
    validation: Validation,
    held_out: Tally | None,
    parameters: float,
) -> Histogram | None:
    """Of held-out scores where a fit has so many parameters that it is surer of its own rows."""
    many = max(_MANY_PARAMETERS, sum(validation.split.totals.observations) / 20)
    if held_out and parameters > many:
        return histogram(held_out.scores[0].round(9), held_out.scores[1:].sum(axis=0))
    return histogram(
        scores, sample.weights * sample.response.by_outcome(*validation.outcome_weights)
    )


def _population(scope: Scope, sample: RowSample, validation: Validation) -> Population:
    totals, factors = validation.split.totals, validation.outcome_weights
    rows = (
        sum(totals.weights) ** 2 / np.dot(totals.weights, np.square(factors)) / totals.observation
    )
    weights, shares = sample.weights * sample.response.by_outcome(*factors), {}
    for name, feature in scope.inputs.items() if validation.true_base_rate else ():
        values = sample.rows.values[name]
        if feature.type == "category":
            bins, size = values, len(feature.levels)
        elif feature.type == "number" and feature.histogram:
            size = len(feature.histogram.shares)
            bins = np.where(
                np.isnan(values), size, np.searchsorted(feature.histogram.edges, values)
            )
        else:
            continue
        *present, missing = np.bincount(bins, weights / weights.sum(), size + 1).tolist()
        shares[name] = [*(share / (sum(present) or 1) for share in present), missing]
    return Population(rows=round(rows, 1), shares=shares)


def _interval_notes(
    inference: Inference, prepared: Prepared, effects: list[Effect], bend: ScoreTest | None
) -> Iterator[Note]:
    if bend and inference.covariance is not None:
        what = "a curve in" if len(bend.inputs) == 1 else "a pair of"
        message = (
            f"There is some sign of {what} {listing(bend.inputs)}, too little to fit. "
            "Predictions' intervals allow for it. Set form=pairs to fit it, or form=linear to rule "
            "it out."
        )
        yield Note.about(list(bend.inputs), "may_bend", message)
    is_tested = inference.method == "clustered"
    untested = [e.name for e in effects if is_tested and e.p_value is None and e.kind != "offset"]
    if untested or (inference.clusters and inference.clusters < _FEW_GROUPS and prepared.group):
        message = (
            f"Errors rest on only {inference.clusters:,} clusters of rows, so intervals are wider."
        )
        if untested:
            message += f" They are too few to test {listing(untested)}, so that has no p-value."
        yield Note(code="few_groups", column=prepared.group, message=message)
    mean = prepared.used.weights.sum() / prepared.used.rows.sum()
    name, are_counts = prepared.options.weights, inference.counts_weights
    if name and are_counts and not 0.5 <= mean <= 1.5:
        message = (
            f"The weights in {quote(name)} average {mean:.3g}. As in R, standard errors take a "
            "weight for a number of observations. If it is one, name the column in counts=. If "
            "they are sampling weights, divide them by their average."
        )
        yield Note(code="weights_are_counts", column=name, message=message)


def _described(
    effects: list[Effect], importances: list[float], inference: Inference, sample: RowSample
) -> list[Effect]:
    design, shares = inference.fitted.design, sample.weights / sample.weights.sum()
    described = []
    for at, (effect, indexes) in enumerate(zip(effects, design.spans(), strict=True)):
        labels, mesh = effect.mesh(design.scope)
        heights = mesh.evaluate(effect.expression(design.scope))
        fields = {"log_odds": heights}
        if (covariance := inference.for_bands) is not None:
            basis = design.table_basis(at, indexes)
            errors = _errors(effect, design.scope, mesh, basis, covariance[indexes, indexes])
            fields |= {"low": heights - Z_95 * errors, "high": heights + Z_95 * errors}
        if (spread := _spread(effect, design.scope, mesh, sample.columns, shares)) is not None:
            fields["share"] = spread
        rows = zip(
            labels, *(column.round(_DIGITS).tolist() for column in fields.values()), strict=True
        )
        points: list[Point] = [dict(zip(["at", *fields], row, strict=True)) for row in rows]  # type: ignore[misc]
        update = {
            "importance": importances[at],
            "p_value": inference.test(indexes),
            "points": points,
            "covariance": inference.packed_root(design.cells(at)),
        }
        described.append(effect.model_copy(update=update))
    return described


def _with_profiled_importances(draft: Draft) -> Draft:
    """A pair holds some of what each of its inputs does alone, which must count for that input."""
    if all(len(effect.inputs) == 1 for effect in draft.effects):
        return draft
    found = {profile.name: profile.importance for profile in TypicalRow(draft).profiles()}
    effects = [e.model_copy(update={"importance": found.get(e.name, 0)}) for e in draft.effects]
    return draft.model_copy(update={"effects": effects})


def _errors(
    effect: Effect, scope: Scope, mesh: Columns, basis: Floats, covariance: Floats
) -> Floats:
    """The standard error of each point's distance from the average row."""
    mixes = against_average(basis, effect, scope, mesh)
    errors: Floats = np.sqrt(np.einsum("ij,ij->i", mixes @ covariance, mixes).clip(min=0))
    return errors


def _spread(
    effect: Effect, scope: Scope, mesh: Columns, rows: Columns, shares: Floats
) -> Floats | None:
    """The share of the rows at each point. A row between two points is shared between them."""
    axes = effect.axes(scope)
    if effect.factor(scope):  # its numbers have no axes, so they get those that they are drawn on
        numbers = [name for name in effect.inputs if scope.inputs[name].type == "number"]
        axes += tuple(KnotAxis(n, tuple(np.unique(mesh.values[n]).tolist())) for n in numbers)
    if not axes:
        return None
    totals = cell_totals(rows.corners(axes), shares, int(np.prod([axis.size for axis in axes])))
    return combine(totals[:, None], mesh.corners(axes))[:, 0]
