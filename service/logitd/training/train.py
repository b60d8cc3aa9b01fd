"""A table in, a version's draft out."""

from collections.abc import Callable
from functools import partial

from logitd.model.version import Draft
from logitd.settings import Settings
from logitd.tables.table import Table
from logitd.training.assess.baselines import score_baselines
from logitd.training.assess.validation import Validation
from logitd.training.drafting import make_draft
from logitd.training.fit.setup import collinear_notes, make_problem, set_up
from logitd.training.folds import split_rows
from logitd.training.forms import assess_linear, assess_smooth, search_space
from logitd.training.pilot import run_pilot
from logitd.training.prepare.preparation import prepare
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
    setup = set_up(prepared.scope, prepared.effects, rows, options)
    space, is_auto = search_space(prepared, setup), options.form == "auto"
    findings = run_pilot(prepared, setup, space if is_auto else None)
    space = space if findings.may_bend or not is_auto else None
    split = split_rows(rows.sample, rows.census, prepared.group, findings.time)
    validation = Validation(
        split, options.threshold, options.true_base_rate, findings.design_effect
    )

    problem = make_problem(setup, rows, options, release=space is None)
    linear = partial(
        assess_linear, problem, prepared, validation, lambda: report("evaluating", 0.7)
    )
    if space is None:
        assessed = linear()
    else:
        space = space.within(problem.design, findings.design_effect)
        assessed = assess_smooth(space, rows, validation, linear() if is_auto else None)

    draft = make_draft(prepared, findings, validation, assessed)
    inputs, folds = {f.name for f in draft.features}, [fit.fold for fit in assessed.fold_fits]
    dropped = collinear_notes(setup.design, problem.design, assessed.fitted.design)
    given = recipe.options.model_dump(exclude_unset=True, exclude_none=True)
    return draft.model_copy(
        update={
            "left_out": [name for name in table.names if name not in inputs],
            "baselines": score_baselines(problem, validation, folds) if options.baselines else [],
            "notes": [*draft.notes, *dropped],
            "options": given | recipe.dormant | prepared.outcomes.inherited,
        }
    )
