"""A table in, a version's draft out."""

from collections.abc import Callable

from logitd.model.version import Draft
from logitd.settings import Settings
from logitd.tables.table import Table
from logitd.training.assess.baselines import score_baselines
from logitd.training.assess.validation import Validation, fold_fits, linear_rule
from logitd.training.drafting import make_draft
from logitd.training.fit.linear import fit_linear
from logitd.training.fit.problem import Problem
from logitd.training.fit.setup import collinear_notes, lay_out, pose
from logitd.training.folds import split_rows
from logitd.training.forms import Assessed, brief_for, fit_smooth
from logitd.training.pilot import run_pilot
from logitd.training.prepare.preparation import Prepared, prepare
from logitd.training.prepare.reading import Scatter
from logitd.training.recipe import Recipe

Report = Callable[[str, float], None]
"""Told each stage as it begins, and the share of the work that is done."""


def train(
    table: Table, recipe: Recipe, scatter: Scatter, settings: Settings, report: Report
) -> Draft:
    report("reading", 0.05)
    recipe = recipe.for_table(table.names)
    prepared = prepare(table, recipe, scatter, settings)
    options, rows = prepared.options, prepared.rows

    # A pilot fit on the sample decides how rows are held out, and whether curves are worth trying.
    report("fitting", 0.4)
    layout = lay_out(prepared.scope, prepared.effects, rows, options)
    brief, is_auto = brief_for(prepared, layout), options.form == "auto"
    findings = run_pilot(prepared, layout, brief if is_auto else None)
    brief = brief if findings.may_bend or not is_auto else None
    split = split_rows(rows.sample, rows.census, prepared.group, findings.time)
    validation = Validation(
        split, options.threshold, options.true_base_rate, findings.design_effect
    )

    problem = pose(layout, rows, options, release=brief is None)
    assessed = None
    if is_auto or brief is None:
        assessed = _linear(problem, prepared, validation, report)
    if brief:
        brief = brief.within(problem.design, findings.design_effect)
        assessed = fit_smooth(brief, rows, validation, assessed)
    assert assessed is not None

    draft = make_draft(prepared, findings, validation, assessed)
    inputs = {feature.name for feature in draft.features}
    return draft.model_copy(
        update={
            "left_out": [name for name in table.names if name not in inputs],
            "baselines": score_baselines(problem, validation, assessed.folds)
            if options.baselines
            else [],
            "notes": [
                *draft.notes,
                *collinear_notes(layout.design, problem.design, assessed.fitted.design),
            ],
            "options": recipe.options.model_dump(exclude_unset=True, exclude_none=True),
        }
    )


def _linear(
    problem: Problem, prepared: Prepared, validation: Validation, report: Report
) -> Assessed:
    """A large table needs only some of its folds, and fewer where each costs a search."""
    split = validation.split
    needs_folds = problem.is_sparse or not split.is_stratified
    folds = split.enough(20_000 if problem.is_sparse else 100_000, 2_000)
    fitted = fit_linear(
        problem, prepared.options, prepared.separating, folds if needs_folds else []
    )
    report("evaluating", 0.7)
    thetas = fold_fits(problem, fitted, folds, prepared.options)
    tallies = [
        validation.score(problem.data, fold, linear_rule(problem.data, theta))
        for fold, theta in zip(folds, thetas, strict=True)
    ]
    return Assessed(fitted, folds, [(fitted.design, theta) for theta in thetas], tallies)
