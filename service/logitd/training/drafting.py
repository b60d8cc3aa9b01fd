"""From a fit and its metrics to the version document."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logitd.model.effects import Effect
from logitd.model.expression import Floats
from logitd.model.inputs import Histogram
from logitd.model.upgrade import terms_of
from logitd.model.version import Draft, Note
from logitd.phrases import listing, quote
from logitd.training.assess.drawing import describe_effects
from logitd.training.assess.inference import Inference
from logitd.training.assess.metrics import Learning, Tally, auc_influences
from logitd.training.assess.summary import effective_parameters, summarise
from logitd.training.assess.validation import Validation
from logitd.training.dependence import Dependence
from logitd.training.fit.design import Design
from logitd.training.fit.monotony import directions, without_rounding
from logitd.training.fit.screening import ScoreTest
from logitd.training.fit.setup import used_effects
from logitd.training.forms import Assessed
from logitd.training.prepare.histograms import histogram
from logitd.training.prepare.preparation import Prepared
from logitd.training.rows import RowSample

_DRAWING_ROWS = 10_000
_FEW_GROUPS = 20
_MANY_PARAMETERS = 30


def make_draft(
    prepared: Prepared,
    whole_sample: RowSample,
    validation: Validation,
    assessed: Assessed,
    bend: ScoreTest | None,
) -> Draft:
    """`bend` is the sign of a curve or a pair that a linear fit does without."""
    options, fitted, correction = prepared.options, assessed.fitted, validation.correction
    design, estimate = fitted.design, fitted.estimate
    sample = whole_sample.thinned(_DRAWING_ROWS)
    inference = Inference.of(fitted, prepared, validation.dependence, whole_sample)
    inference = replace(inference, misfit=bend.misfit) if bend else inference
    effects = without_rounding(design, estimate.effects, directions(options))
    coefficients = inference.coefficients(effects, correction)
    used, described = used_effects(design), describe_effects(effects, inference, sample)
    effects = [effect for effect, is_used in zip(described, used, strict=True) if is_used]
    names = {name for effect in effects for name in effect.inputs}
    places = {name: place for place, name in enumerate(prepared.scope.inputs)}
    effects.sort(key=lambda e: (len(e.inputs), [places[name] for name in e.inputs], not e.is_main))
    ranks = {effect.name: rank for rank, effect in enumerate(effects)}
    coefficients.sort(key=lambda coefficient: ranks.get(coefficient.effect or "", -1))
    tallies = [fit.tally for fit in assessed.fold_fits]
    baselines = [fit.estimate.baseline for fit in assessed.fold_fits]
    scores = (estimate.log_odds(sample.columns) + correction).round(9)
    parameters = effective_parameters(inference)
    learning = _learning(fitted.design, parameters, validation.dependence, sample, scores)
    return Draft(
        target=str(options.target),
        positive=prepared.outcomes.positive,
        negative=prepared.outcomes.negative,
        threshold=options.threshold,
        on_unknown=options.on_unknown,
        na_values=options.na_values,
        features=[feature for name, feature in prepared.scope.inputs.items() if name in names],
        baseline=estimate.baseline + correction,
        effects=effects,  # type: ignore[arg-type]
        description=options.description,
        rows=prepared.used.used,
        dropped_rows=prepared.dropped_rows,
        coefficients=coefficients,
        terms=terms_of(effects, coefficients),
        fit=summarise(inference, parameters, prepared, validation.dependence),
        metrics=validation.metrics(tallies, baselines, learning),
        notes=[
            *fitted.notes,
            *prepared.notes,
            *_interval_notes(inference, prepared, effects, bend),
        ],
        score_histogram=_score_histogram(scores, sample, validation, tallies, parameters),
        covariance=inference.packed_root(slice(1)),
    )


def _learning(
    design: Design, parameters: float, dependence: Dependence, sample: RowSample, scores: Floats
) -> Learning | None:
    """None where earlier rows score later ones, or there are too many rows for it to matter."""
    if dependence.time or not (sample.is_whole or dependence.group):
        return None
    positive = sample.response.signs > 0
    own_auc, _ = auc_influences(scores, sample.weights * positive, sample.weights * ~positive)
    # With groups, the effects that they share outweigh the others, so fewer parameters parameters.
    sizes = np.array([dependence.design_effect(e.inputs) for e in design.effects])
    evenness = sizes.mean() ** 2 / np.mean(sizes**2)
    return Learning(own_auc, max(parameters * evenness, 2))


def _score_histogram(
    scores: Floats,
    sample: RowSample,
    validation: Validation,
    tallies: list[Tally],
    parameters: float,
) -> Histogram | None:
    """Of held-out scores where a fit has so many parameters that it is surer of its own rows."""
    if tallies and parameters > max(
        _MANY_PARAMETERS, sum(validation.split.census.observations) / 20
    ):
        held_out, *by_outcome = Tally.join(tallies).scores
        return histogram(held_out.round(9), np.sum(by_outcome, axis=0))
    return histogram(
        scores, sample.weights * sample.response.by_outcome(*validation.outcome_weights)
    )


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
