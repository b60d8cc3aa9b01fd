"""From a table to a model's inputs and its rows: read, profile, sample, describe, plan."""

import math
from dataclasses import dataclass
from functools import partial

from logitd.errors import Invalid, TooLarge
from logitd.model.effects import KINDS, Effect, Scope
from logitd.model.effects.lines import Product
from logitd.model.inputs import AnyInput
from logitd.model.spelling import Vocabulary
from logitd.model.version import Note
from logitd.options import TrainOptions
from logitd.phrases import quote
from logitd.settings import Settings
from logitd.tables.table import Table
from logitd.training.prepare import inputs, notes
from logitd.training.prepare.columns import Choice, Reason, Roles, no_inputs
from logitd.training.prepare.inputs import Moments, TableProfile
from logitd.training.prepare.outcomes import Outcomes, choose_outcomes
from logitd.training.prepare.reading import Scatter, read_dates, read_table, read_words
from logitd.training.prepare.sampling import TrainingRows, draw_sample
from logitd.training.prepare.selection import Selection, Selector
from logitd.training.prepare.survey import FEW_VALUES, MOST_TEXTS, Survey
from logitd.training.recipe import Recipe
from logitd.training.rows import TableTotals

_HISTOGRAM_ROWS = 10_000
_MOST_PRODUCT_CELLS = 2500


@dataclass(frozen=True)
class Prepared:
    options: TrainOptions
    """With every column spelled as the table does."""
    outcomes: Outcomes
    scope: Scope
    effects: list[Effect]
    """Those of the linear model, not yet fitted."""
    rows: TrainingRows
    used: TableProfile
    dropped_rows: int
    group: str | None
    """The column that was named as the group, or else an identifier that repeats."""
    repeating: list[str]
    """Other columns that are no inputs, and may turn out to be the group."""
    time: str | None
    """The column that was named as the time, or else one that may turn out to be it."""
    separating: list[str]
    """The columns that are seen to separate the outcomes."""
    notes: list[Note]


def prepare(table: Table, recipe: Recipe, scatter: Scatter, settings: Settings) -> Prepared:
    # Read the table, and choose its columns and its outcomes.
    roles = Roles(table.names, recipe, settings.max_inputs)
    options = roles.options
    parsed, survey, choice = read_table(table, roles, scatter)
    parsed, dates, time = read_dates(parsed, survey, choice, roles)
    parsed, texts = read_words(parsed, choice.of_type("text"), settings.max_terms)
    outcomes = choose_outcomes(roles.target, survey[roles.target].texts, options, recipe.earlier)

    # Sum over the rows that are used, pool the rare levels, and draw the sample.
    seen = {name: Vocabulary.of(survey[name].texts) for name in choice.of_type("category")}
    selection = Selection(parsed, Selector(roles, outcomes.labels, choice.types, seen))
    used = _profile(selection)
    found = {n: inputs.category_input(n, seen[n], used.coded[n], options) for n in seen}
    categories = {name: category for name, category in found.items() if category}
    pooled = {name: category.vocabulary for name, category in categories.items()}
    selection = selection.changed(vocabularies=seen | pooled, time=time)
    first_sign = 1 if str(outcomes.positive) < str(outcomes.negative) else -1
    sample, row_keys, copies = draw_sample(selection, used, first_sign)

    # Describe the inputs, and give them their effects.
    bulks, outlier_notes = inputs.find_outliers(selection, used.numbers, sample)
    some = sample.thinned(_HISTOGRAM_ROWS)
    described: list[AnyInput] = [
        *(inputs.number_input(n, x, bulks.get(n, x), some) for n, x in used.numbers.items()),
        *(category.feature for category in categories.values()),
        *(inputs.date_input(feature, used.coded[feature.name]) for feature in dates),
        *texts,
    ]
    features, effects, left_out = _plan_effects(described, choice, roles, settings.max_terms)
    scope = Scope.of(inputs.still_accepting(features, recipe.earlier), effects)
    totals = _totals(used, scope, options.has_counts, copies, bulks)

    # Look for leaks.
    numbers = [name for name in used.numbers if name in scope.inputs and name != options.offset]
    separating = notes.find_separating(selection, sample, numbers)
    levels = {n: used.coded[n][:-1, :2] / totals.observation for n in seen if n in scope.inputs}
    pure = [name for name in levels if categories[name].has_pure_level]
    bounded = {*options.increasing, *options.decreasing}  # a bound may keep a coefficient finite

    return Prepared(
        options,
        outcomes,
        scope,
        effects,
        TrainingRows(selection, row_keys, sample, totals),
        used,
        survey[roles.target].rows - used.used,
        choice.group,
        _repeating(survey, choice, roles, left_out),
        time,
        [name for name in (*separating, *pure) if name not in bounded],
        [
            *(notes.deciding_note(name) for name, is_complete in separating.items() if is_complete),
            *notes.level_leak_notes(levels),
            *notes.blank_leak_notes(totals.missing, used.weights / totals.observation),
            *table.notes,
            *outlier_notes,
            *notes.copies_notes(copies),
            *outcomes.notes,
            *notes.dropped_notes(used.dropped),
            *notes.new_column_notes(table.names, roles, recipe.like),
            *(reason.note(name) for name, reason in left_out.items()),
            *notes.input_notes(scope.inputs.values(), survey, roles, seen),
        ],
    )


def _profile(selection: Selection) -> TableProfile:
    used = selection.parts.sum(partial(inputs.profile, selection.select))
    if not used.rows.all():
        reasons = " ".join(note.message for note in notes.dropped_notes(used.dropped))
        detail = f"The rows that are left do not have both outcomes. {reasons}"
        raise Invalid("one_class", detail.strip())
    return used


def _totals(
    used: TableProfile, scope: Scope, has_counts: bool, copies: float, bulks: dict[str, Moments]
) -> TableTotals:
    """`copies` are the rows to an observation, and `bulks` the numbers without their outliers."""
    # By Kish's effective sample size, so that the weights' scale changes no choice.
    typical_weight = float(used.squared_weights / used.weights.sum())
    observation = 1.0 if has_counts else copies * typical_weight
    blanks = {name: column.missing for name, column in used.numbers.items()}
    blanks |= {name: counts[-1, :2] for name, counts in used.coded.items()}
    return TableTotals(
        tuple(used.rows.tolist()),
        tuple(used.weights.tolist()),
        has_counts,
        copies,
        observation,
        bool(bulks.keys() & scope.inputs.keys()),
        {name: blank / observation for name, blank in blanks.items() if name in scope.inputs},
        {name: (bulk.low, bulk.high) for name, bulk in bulks.items() if name in scope.inputs},
    )


def _repeating(
    survey: Survey, choice: Choice, roles: Roles, left_out: dict[str, Reason]
) -> list[str]:
    """The columns of texts that are no inputs, and in which a twentieth of the cells repeat."""
    converted = {*choice.dates, *choice.of_type("date"), *choice.of_type("text")}
    columns = {name: survey[name] for name in {*left_out, *roles.spare} - converted}
    return sorted(
        name
        for name, column in columns.items()
        if FEW_VALUES < len(column.texts) <= min(column.words - column.rows / 20, MOST_TEXTS)
        and name != roles.options.time
    )


def _plan_effects(
    described: list[AnyInput], choice: Choice, roles: Roles, max_terms: int
) -> tuple[list[AnyInput], list[Effect], dict[str, Reason]]:
    """The inputs that have an effect, the effects, and why the other columns are left out."""
    by_name = {feature.name: feature for feature in described}
    features, effects, left_out = [], [], dict(choice.left_out)
    for name in choice.types:
        feature = by_name.get(name)
        if feature and (planned := _effects_of(feature, roles.options)):
            features.append(feature)
            effects += planned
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
