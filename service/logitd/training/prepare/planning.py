"""Which effects a linear model of some inputs has."""

import math

from logitd.errors import Invalid, TooLarge
from logitd.model.effects import KINDS, Effect, Scope
from logitd.model.effects.product import Product
from logitd.model.inputs import AnyInput
from logitd.options import TrainOptions
from logitd.phrases import quote
from logitd.training.prepare.columns import Choice, Reason, no_inputs
from logitd.training.prepare.roles import Roles

_MOST_PRODUCT_CELLS = 2500


def plan_effects(
    described: list[AnyInput], choice: Choice, roles: Roles, max_terms: int
) -> tuple[list[AnyInput], list[Effect], dict[str, Reason]]:
    """The inputs that have an effect, the effects, and why the other columns are left out."""
    by_name = {feature.name: feature for feature in described}
    features, effects, left_out = [], [], dict(choice.left_out)
    for name in choice.types:
        feature = by_name.get(name)
        if feature and (own := _effects_of(feature, roles.options)):
            features.append(feature)
            effects += own
        else:
            left_out[name] = _why_no_effect(feature, roles.options)
    if not features:
        raise no_inputs(left_out)
    scope = Scope.of(features, effects)
    pairs = {frozenset(pair): pair for pair in roles.interactions}
    effects += [_product(pair, scope, left_out) for pair in pairs.values()]
    _check_size(effects, scope, max_terms)
    return features, effects, left_out


def _effects_of(feature: AnyInput, options: TrainOptions) -> list[Effect]:
    effects: list[Effect] = []
    for kind in KINDS:
        if not (kind.is_main and effects):
            effects += kind.plan(feature, options)
    return effects


def _why_no_effect(feature: AnyInput | None, options: TrainOptions) -> Reason:
    if feature and feature.type == "category" and feature.pooled:
        why = f"each of its levels has under {options.min_level_rows} rows"
        return Reason("constant", why, "Set min_level_rows=0 to keep such levels.")
    if feature and feature.type == "text":
        return Reason("constant", "none of its words occurs in several different texts")
    if feature and feature.type == "date":
        return Reason("constant", "its dates do not differ in hour, weekday or month")
    return Reason("constant", "it has one value in the rows that are used")


def _product(pair: tuple[str, str], scope: Scope, left_out: dict[str, Reason]) -> Effect:
    for name in pair:
        main = scope.main_effects.get(name)
        if main is None or not main.is_main or scope.inputs[name].type in ("date", "text"):
            why = left_out[name].why if name in left_out else "it is no number or category"
            detail = f"{quote(name)} cannot be in an interaction: {why}."
            raise Invalid.about(name, "invalid_option", detail)
    product = Product(name=":".join(scope.main_effects[name].name for name in pair), inputs=[*pair])
    if (cells := math.prod(product.shape(scope))) > _MOST_PRODUCT_CELLS:
        raise TooLarge(
            "too_many_terms",
            f"The interaction {quote(product.name)} has {cells:,} combinations, over the limit of "
            f"{_MOST_PRODUCT_CELLS:,}. Join the two columns into one category.",
        )
    return product


def _check_size(effects: list[Effect], scope: Scope, most: int) -> None:
    sizes = [max(math.prod(effect.shape(scope)) - 2, 1) for effect in effects]
    if sum(sizes) > most:
        largest = effects[sizes.index(max(sizes))]
        raise TooLarge(
            "too_many_terms",
            f"The model would have {sum(sizes):,} terms, over the limit of {most:,}; "
            f"{quote(largest.name)} brings {max(sizes):,}. Exclude columns, raise "
            "min_level_rows, or raise LOGITD_MAX_TERMS.",
        )
