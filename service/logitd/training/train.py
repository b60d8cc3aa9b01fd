"""A table in, a version's draft out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from logitd.arrays import Floats
from logitd.gam.linear import Fold
from logitd.gam.solvers import Penalty
from logitd.model.cutoffs import with_threshold
from logitd.model.version import Draft
from logitd.settings import Settings
from logitd.tables.table import Table
from logitd.training.baselines import score_baselines
from logitd.training.curves import Bending, Pilot, fit_curves, held_out_log_odds, search_space
from logitd.training.dependence import Dependence
from logitd.training.drafting import make_draft
from logitd.training.folds import split_rows
from logitd.training.linear import LinearModel, collinear_notes, fit_sample, specify
from logitd.training.prepare.notes import arranged
from logitd.training.prepare.preparation import prepare
from logitd.training.prepare.reading import Scatter
from logitd.training.recipe import Recipe
from logitd.training.rows import RowSample
from logitd.training.smooths import SearchSpace
from logitd.training.steps import fit_steps, held_out_steps
from logitd.training.validation import Fitted, OtherFolds, Validation

Report = Callable[[str, float], None]
"""Told each stage as it begins, and the share of the work that is done."""
_FAINT_RIDGE = 0.01  # in observations


def train(
    table: Table, recipe: Recipe, scatter: Scatter, settings: Settings, report: Report
) -> Draft:
    # Read the table, choose its columns, and draw a sample.
    report("reading", 0.05)
    recipe = recipe.for_table(table.names)
    prepared = prepare(table, recipe, scatter, settings)
    options = prepared.options
    planned = specify(prepared.scope, prepared.effects, prepared.rows, options)

    # Choose the folds. A pilot fit on the sample shows whether the rows are dependent.
    report("fitting", 0.4)
    pilot = Pilot(prepared, planned)
    dependence = pilot.dependence()
    rows = prepared.rows.dependent_by(dependence.group, dependence.time)
    split = split_rows(rows.sample, rows.totals, dependence)
    threshold = 0.5 if isinstance(options.threshold, str) else options.threshold  # a rule waits
    validation = Validation(split, dependence, threshold, options.true_base_rate)

    # Fit and measure: lines, steps or curves. `auto` adds curves to lines if the pilot shows any.
    space, is_auto = search_space(prepared, planned, dependence), options.form == "auto"
    bending = pilot.bending(space) if space and is_auto else Bending(bar=-math.inf)
    space = space if bending.bar < math.inf else None
    model, fitted = LinearModel.of(planned, rows, options, release=space is None), None
    if is_auto or not space:
        fitted = model.validated(validation, prepared.separating, lambda: report("evaluating", 0.7))
    if space and options.form == "steps":
        fitted = fit_steps(space, rows, validation)
    elif space:
        space = space.within(model.by_name)
        fitted = fit_curves(space, rows, validation, fitted, bending.bar)
    assert fitted is not None

    # Write the version.
    is_linear = fitted.form == "linear"
    bend, kept = (bending.sign, model.design) if is_linear else (None, model.by_name)
    draft = make_draft(prepared, rows.sample, validation, fitted, bend)
    fit_again = partial(_fit_again, fitted, space)
    notes = [
        *draft.notes,
        *OtherFolds(prepared, validation, rows.sample).notes(draft, fitted.estimate, fit_again),
        *(() if fitted.form == "steps" else collinear_notes(planned, kept, is_linear)),
    ]
    inputs, folds = {f.name for f in draft.features}, [fit.fold for fit in fitted.fold_fits]
    given = recipe.options.model_dump(exclude_unset=True, exclude_none=True)
    draft = draft.model_copy(
        update={
            "left_out": [name for name in table.names if name not in inputs],
            "notes": arranged(notes),
            "options": given | recipe.dormant | prepared.outcomes.inherited,
        }
    )
    draft = with_threshold(draft, options.threshold)
    validation = replace(validation, threshold=draft.threshold)
    baselines = score_baselines(model, validation, folds) if options.baselines else []
    return draft.model_copy(update={"baselines": baselines})


def _fit_again(
    fitted: Fitted,
    space: SearchSpace | None,
    sample: RowSample,
    dependence: Dependence,
    folds: Sequence[Fold],
) -> list[Floats]:
    """The same form on other folds. A linear one keeps its penalty, or gets a faint one."""
    if space and fitted.form != "linear":
        held_out = held_out_steps if fitted.form == "steps" else held_out_log_odds
        return held_out(replace(space, dependence=dependence), sample, folds)
    penalty, totals = fitted.fit.penalty, fitted.fit.objective.X.totals
    if not penalty.strength:
        penalty = Penalty("l2", _FAINT_RIDGE * totals.observation / sum(totals.weights))
    kept = (sample.weighted_by(fold.kept(sample.response)) for fold in folds)
    estimates = (fit_sample(fitted.design, rows, totals, penalty) for rows in kept)
    return [estimate.log_odds(sample.columns) for estimate in estimates]
