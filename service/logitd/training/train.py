"""A table in, a version's draft out."""

import math
from collections.abc import Callable
from functools import partial

from logitd.model.version import Draft
from logitd.settings import Settings
from logitd.tables.table import Table
from logitd.training.assess.baselines import score_baselines
from logitd.training.assess.other_folds import OtherFolds
from logitd.training.assess.validation import Validation
from logitd.training.drafting import make_draft
from logitd.training.fit.setup import collinear_notes, make_problem, set_up
from logitd.training.folds import split_rows
from logitd.training.forms import assess_linear, assess_smooth, learn_again, search_space
from logitd.training.pilot import Bending, Pilot
from logitd.training.prepare.notes import arranged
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
    options = prepared.options

    # A pilot fit on the sample decides how rows are held out, and whether curves are worth trying.
    report("fitting", 0.4)
    setup = set_up(prepared.scope, prepared.effects, prepared.source.rows(), options)
    pilot = Pilot(prepared, setup)
    dependence = pilot.dependence()
    rows = prepared.source.rows(dependence.group, dependence.time)
    split = split_rows(rows.sample, rows.census, dependence)
    validation = Validation(split, dependence, options.threshold, options.true_base_rate)
    space, is_auto = search_space(prepared, setup, dependence), options.form == "auto"
    bending = pilot.bending(space) if space and is_auto else Bending(bar=-math.inf)
    space = space if bending.bar < math.inf else None

    problem, by_name = make_problem(setup, rows, options, release=space is None)
    linear = partial(
        assess_linear, problem, prepared, validation, lambda: report("evaluating", 0.7)
    )
    if space is None:
        assessed = linear()
    else:
        space = space.within(by_name)
        assessed = assess_smooth(
            space, rows, validation, linear() if is_auto else None, bending.bar
        )

    is_linear = assessed.fitted.form == "linear"
    draft = make_draft(
        prepared, rows.sample, validation, assessed, bending.sign if is_linear else None
    )
    learn = partial(learn_again, setup.encoder, assessed.fitted, space)
    notes = [
        *draft.notes,
        *OtherFolds(prepared, validation, rows.sample).notes(draft, learn),
        *collinear_notes(setup.design, problem.design if is_linear else by_name, is_linear),
    ]
    inputs, folds = {f.name for f in draft.features}, [fit.fold for fit in assessed.fold_fits]
    given = recipe.options.model_dump(exclude_unset=True, exclude_none=True)
    return draft.model_copy(
        update={
            "left_out": [name for name in table.names if name not in inputs],
            "baselines": score_baselines(problem, validation, folds) if options.baselines else [],
            "notes": arranged(notes),
            "options": given | recipe.dormant | prepared.outcomes.inherited,
        }
    )
