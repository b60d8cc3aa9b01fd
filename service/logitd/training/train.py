"""A table in, a version's draft out."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from logitd.errors import listing, quote
from logitd.model.inputs import AnyInput
from logitd.model.upgrade import effects_of
from logitd.model.version import Draft, Note
from logitd.tables.table import Table
from logitd.training.baselines import score_baselines
from logitd.training.fitting import Fitted, fit, sample_of
from logitd.training.histograms import histogram
from logitd.training.inference import infer
from logitd.training.kernel import Block
from logitd.training.leaks import find_leaks
from logitd.training.preparation import Prepared, Scatter, prepare
from logitd.training.recipe import Recipe
from logitd.training.validation import Validation, refit

Report = Callable[[str, float], None]
"""Told each stage as it begins, and the share of the work that is done."""


def train(table: Table, recipe: Recipe, scatter: Scatter, max_terms: int, report: Report) -> Draft:
    options = recipe.options
    report("reading", 0.05)
    prepared = prepare(table, recipe, scatter, max_terms)

    report("fitting", 0.5)
    sample = sample_of(prepared.data)
    some_rows = (sample or prepared.data).all_rows()
    separating, leak_notes = find_leaks(prepared.inputs, prepared.data.blocks, some_rows)
    fitted = fit(prepared.data, sample, prepared.design, options, separating)
    coefficients, summary = infer(fitted, options.solver)

    report("evaluating", 0.8)
    validation = Validation.plan(fitted.objective.data, options.threshold)
    repeated = fitted.narrowed or fitted
    metrics = replace(validation, data=repeated.objective.data).score(partial(refit, repeated))
    baselines = score_baselines(validation, fitted.design, some_rows) if options.baselines else []

    design, theta = fitted.design, fitted.solution.theta
    assert some_rows.weights is not None
    features = list(_features(prepared, fitted, some_rows))
    terms = [
        term.model_copy(update={"weight": coefficient.estimate})
        for term, coefficient in zip(design.terms, coefficients[1:], strict=True)
    ]
    return Draft(
        effects=effects_of(features, terms, was_trained=True),
        target=prepared.target,
        positive=prepared.outcomes.positive,
        negative=prepared.outcomes.negative,
        threshold=options.threshold,
        on_unknown=options.on_unknown,
        na_values=options.na_values,
        features=features,
        baseline=float(design.averages @ theta),
        terms=terms,
        description=options.description,
        rows=sum(prepared.data.rows),
        dropped_rows=prepared.dropped_rows,
        coefficients=coefficients,
        fit=summary,
        metrics=metrics,
        baselines=baselines,
        notes=[*fitted.notes, *leak_notes, *prepared.notes, *_repeat_notes(prepared, fitted)],
        score_histogram=histogram(
            some_rows.log_odds(design.basis @ theta).round(9), some_rows.weights
        ),
        options=options.model_dump(exclude_unset=True, exclude_none=True),
    )


def _features(prepared: Prepared, fitted: Fitted, some_rows: Block) -> Iterator[AnyInput]:
    """The inputs that still have a term, each number with its histogram."""
    used = {term.input for term in fitted.design.terms}
    dense = iter(some_rows.numbers[1:])
    assert some_rows.weights is not None
    for source in prepared.inputs:
        feature = source.feature
        if feature.type == "number" and source.terms[0].kind == "value":
            values = next(dense)
            known = (values != 0) | (not feature.nullable)  # a missing value was encoded as 0
            if known.any():
                spread = histogram(
                    values[known], some_rows.weights[known], feature.mean, source.scale
                )
                feature = feature.model_copy(update={"histogram": spread})
        if feature.name in used:
            yield feature


def _repeat_notes(prepared: Prepared, fitted: Fitted) -> Iterator[Note]:
    kept = set(fitted.design.terms)
    for source in prepared.inputs:
        name = source.feature.name
        if repeats := [term.label for term in source.terms if term not in kept]:
            whole = f", so {quote(name)} is no input" if len(repeats) == len(source.terms) else ""
            message = f"Dropped for repeating other terms exactly: {listing(repeats, 100)}{whole}."
            yield Note(code="repeated_terms", column=name, message=message)
