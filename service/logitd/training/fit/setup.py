"""From the planned effects and the rows to the linear problem, dense or sparse by its size."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from logitd.errors import Invalid
from logitd.model.effects import Effect, Sample, Scope
from logitd.model.version import Note
from logitd.options import TrainOptions
from logitd.phrases import listing
from logitd.training.fit.collinearity import drop_collinear, is_clearly_independent
from logitd.training.fit.dataset import Dataset
from logitd.training.fit.design import Design, Planned, make_design
from logitd.training.fit.encoding import Encoder, make_encoder
from logitd.training.fit.linear import l1_ratio_of
from logitd.training.fit.monotony import directions, rising_combinations
from logitd.training.fit.problem import LinearProblem
from logitd.training.rows import Census, RowSample, TrainingRows

MOST_DENSE_TERMS = 1500
_MOST_PLAIN_TERMS = 5000  # where the plain fit, or Firth's, is asked for
_FEW_TERMS = 150


class Setup(NamedTuple):
    """The linear model as it was planned, before any collinear term is dropped."""

    design: Design
    encoder: Encoder


def plan_terms(effect: Effect, scope: Scope, sample: RowSample, census: Census) -> Planned:
    return Planned(
        effect, effect.terms(scope, Sample(sample.columns, sample.weights, census.missing))
    )


def set_up(scope: Scope, effects: list[Effect], rows: TrainingRows, options: TrainOptions) -> Setup:
    census = rows.census if options.penalty == "auto" else _without_priors(rows.census, options)
    planned = [plan_terms(effect, scope, rows.sample, census) for effect in effects]
    terms = sum(len(own.names) - (own.reference is not None) for _, own in planned)
    most = min(MOST_DENSE_TERMS, max(sum(rows.census.rows), _FEW_TERMS))
    needs_hessian = options.penalty == "firth" or bool(directions(options))
    if options.penalty == "none" or needs_hessian or options.solver == "gradient_descent":
        most = _MOST_PLAIN_TERMS
    is_sparse = terms > most or scope.has_text
    if is_sparse and needs_hessian:
        raise Invalid(
            "invalid_option",
            f"penalty=firth, increasing and decreasing take no text, and at most {most:,} terms. "
            f"This model has {terms:,}. Leave the option out, or exclude columns.",
        )
    every_level = is_sparse and options.penalty != "none" and not l1_ratio_of(options)
    design = make_design(scope, planned, every_level, dense_ridge=not is_sparse)
    return Setup(design, make_encoder(design, sum(rows.census.rows)))


def _without_priors(census: Census, options: TrainOptions) -> Census:
    """A penalty that was asked for is the only one, unless a term for blanks would be infinite."""
    plenty = np.full(2, np.inf)
    missing = {
        name: blanks if options.penalty == "none" and not blanks.all() else plenty
        for name, blanks in census.missing.items()
    }
    return replace(census, missing=missing)


def make_problem(
    setup: Setup, rows: TrainingRows, options: TrainOptions, release: bool
) -> tuple[LinearProblem, Design]:
    """Encode all the rows, and drop the terms that are collinear.

    The design beside the problem is without those that would go in any order of the columns.
    """
    (design, encoder), census = setup, rows.census
    count = sum(census.rows)
    data = Dataset.of_table(rows, design, encoder, release)
    problem = LinearProblem(design, data)
    if problem.is_sparse:
        return problem, design
    by_name, sample, enough = design, None, max(8000, 40 * design.width, count // 32)
    if count >= 3 * min(enough, len(rows.sample)):
        sample = Dataset.of_sample(rows.sample.thinned(enough), census, design, encoder)
    if not (sample and is_clearly_independent(sample.gram())):
        wide = design.width > count and not options.is_as_in_r
        design, by_name = drop_collinear(design, data.gram(), wide, lasso=l1_ratio_of(options) > 0)
        data = replace(data, basis=encoder.basis(design))
        sample = sample and replace(sample, basis=data.basis)
    return LinearProblem(
        design, data, sample, rising_combinations(design, directions(options))
    ), by_name


def used_effects(design: Design) -> list[bool]:
    """Whether each effect still has a term, or gives a product its factor."""
    sizes = [places.stop - places.start for places in design.places()]
    used = [size > 0 or at in design.fixed for at, size in enumerate(sizes)]
    pairs = (
        e for e, is_used in zip(design.effects, used, strict=True) if is_used and len(e.inputs) > 1
    )
    multiplied = {name for effect in pairs for name in effect.inputs}
    return [
        is_used or (effect.is_main and effect.inputs[0] in multiplied and len(effect.inputs) == 1)
        for effect, is_used in zip(design.effects, used, strict=True)
    ]


def collinear_notes(planned: Design, kept: Design, is_linear: bool) -> Iterator[Note]:
    """Where curves were fitted, the ridge shares an effect out, so only whole effects are gone."""
    if planned.width == kept.width:
        return
    remaining = set(zip(kept.owners.tolist(), kept.names, strict=True))
    used = used_effects(kept)
    dropped = {
        name: planned.effects[owner].inputs[0]
        for owner, name in zip(planned.owners.tolist(), planned.names, strict=True)
        if (owner, name) not in remaining and (is_linear or not used[owner])
    }
    if dropped:
        inputs = {name for effect in compress(kept.effects, used) for name in effect.inputs}
        columns = list(dict.fromkeys(dropped.values()))
        message = (
            f"Dropped, as other terms add up to them or no row has them: {listing(dropped, 100)}."
        )
        if gone := [name for name in columns if name not in inputs]:
            message += (
                f" So {listing(gone, 100)} {'is no input' if len(gone) == 1 else 'are no inputs'}."
            )
        yield Note.about(columns, "repeated_terms", message)
