"""From a fit and its metrics to the version document."""

from logitd.model.upgrade import terms_of
from logitd.model.version import Draft
from logitd.training.assess.drawing import describe_effects
from logitd.training.assess.inference import Inference
from logitd.training.assess.summary import summarise
from logitd.training.assess.validation import Validation
from logitd.training.fit.monotony import directions, without_rounding
from logitd.training.fit.setup import used_effects
from logitd.training.forms import Assessed
from logitd.training.pilot import Findings
from logitd.training.prepare.histograms import histogram
from logitd.training.prepare.preparation import Prepared

_DRAWING_ROWS = 10_000


def make_draft(
    prepared: Prepared, findings: Findings, validation: Validation, assessed: Assessed
) -> Draft:
    options, fitted, correction = prepared.options, assessed.fitted, validation.correction
    design, estimate = fitted.design, fitted.estimate
    sample = prepared.rows.sample.thinned(_DRAWING_ROWS)
    inference = Inference.of(fitted, has_groups=prepared.group is not None)
    effects = without_rounding(design, estimate.effects, directions(options))
    coefficients = inference.coefficients(effects, correction)
    used, described = used_effects(design), describe_effects(effects, inference, sample)
    effects = [effect for effect, is_used in zip(described, used, strict=True) if is_used]
    names = {name for effect in effects for name in effect.inputs}
    places = {name: place for place, name in enumerate(prepared.scope.inputs)}
    effects.sort(key=lambda e: (len(e.inputs), [places[name] for name in e.inputs], not e.is_main))
    ranks = {effect.name: rank for rank, effect in enumerate(effects)}
    coefficients.sort(key=lambda coefficient: ranks.get(coefficient.effect or "", -1))
    weights = sample.weights * sample.response.by_outcome(*validation.outcome_weights)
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
        fit=summarise(inference, prepared, findings.time),
        metrics=validation.metrics([fit.tally for fit in assessed.fold_fits]),
        notes=[*fitted.notes, *prepared.leak_notes, *findings.notes, *prepared.notes],
        score_histogram=histogram(
            (estimate.log_odds(sample.columns) + correction).round(9), weights
        ),
        covariance=inference.packed_root(used),
    )
