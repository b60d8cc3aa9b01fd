"""What the version document says of each effect: its importance, its test, and points to draw."""

from collections.abc import Iterator

import numpy as np

from logitd.model.arrays import Columns, cell_totals
from logitd.model.covariance import Z_95, against_average, combine
from logitd.model.effects import Effect, Point, Scope
from logitd.model.expression import Floats, KnotAxis
from logitd.model.inputs import Input
from logitd.training.assess.inference import Inference
from logitd.training.fit.estimate import Estimate
from logitd.training.rows import RowSample

_DIGITS = 8


def describe_effects(
    effects: list[Effect], inference: Inference, sample: RowSample
) -> list[Effect]:
    design, shares = inference.fitted.design, sample.weights / sample.weights.sum()
    importances = _importances(inference.fitted.estimate, sample.columns, shares)
    described = []
    for at, (effect, places) in enumerate(zip(effects, design.places(), strict=True)):
        labels, mesh = effect.mesh(design.scope)
        heights = mesh.evaluate(effect.expression(design.scope))
        fields = {"log_odds": heights}
        if (covariance := inference.for_bands) is not None:
            basis = design.table_basis(at, places)
            errors = _errors(effect, design.scope, mesh, basis, covariance[places, places])
            fields |= {"low": heights - Z_95 * errors, "high": heights + Z_95 * errors}
        if (spread := _spread(effect, design.scope, mesh, sample.columns, shares)) is not None:
            fields["share"] = spread
        rows = zip(
            labels, *(column.round(_DIGITS).tolist() for column in fields.values()), strict=True
        )
        points: list[Point] = [dict(zip(["at", *fields], row, strict=True)) for row in rows]  # type: ignore[misc]
        update = {
            "importance": next(importances),
            "p_value": inference.test(places),
            "points": points,
            "covariance": inference.packed_root(design.cells(at)),
        }
        described.append(effect.model_copy(update=update))
    return described


def _importances(estimate: Estimate, rows: Columns, shares: Floats) -> Iterator[float]:
    """The mean size of each effect's contribution, as it holds for a row that is otherwise average.

    A product such as gpa * rank holds an effect of rank at the average gpa. That counts for rank.
    """
    scope = estimate.design.scope
    moved: dict[str, Floats] = {}
    for effect in (effect for effect in estimate.effects if effect.kind == "product"):
        for name, other in (effect.inputs, effect.inputs[::-1]):
            feature: Input = scope.inputs[other]
            average = feature.column([feature.missing_value])
            alone = Columns({name: rows.values[name], other: average.repeat(len(shares))})
            part, main = alone.evaluate(effect.expression(scope)), scope.main_effects[name].name
            moved[main], moved[effect.name] = (
                moved.get(main, 0) + part,
                moved.get(effect.name, 0) - part,
            )
    for effect, contribution in zip(estimate.effects, estimate.contributions(rows), strict=True):
        yield float(np.abs(contribution + moved.get(effect.name, 0)) @ shares)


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
