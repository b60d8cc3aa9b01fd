"""From a table to a model's inputs and its rows: read, profile, sample, describe, plan."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from logitd.errors import Invalid, TooLarge
from logitd.model.effects import KINDS, Effect, Scope
from logitd.model.effects.product import Product
from logitd.model.inputs import AnyInput
from logitd.model.version import Note
from logitd.options import TrainOptions
from logitd.phrases import quote
from logitd.settings import Settings
from logitd.tables.table import Table
from logitd.training.prepare.columns import Choice, Reason, no_inputs
from logitd.training.prepare.inputs import (
    Category,
    category_input,
    date_input,
    number_input,
    still_accepting,
)
from logitd.training.prepare.notes import (
    blank_leak_notes,
    dropped_notes,
    find_leaks,
    input_notes,
    level_leak_notes,
    missing_notes,
)
from logitd.training.prepare.outcomes import Outcomes, choose_outcomes
from logitd.training.prepare.profile import Outliers, TableProfile, find_outliers, profile
from logitd.training.prepare.reading import Read, Scatter, read_table
from logitd.training.prepare.roles import Roles, find_roles, new_column_notes
from logitd.training.prepare.sampling import Copies, RowSource, Shuffler, draw_sample, find_copies
from logitd.training.prepare.selection import Coding, Selector
from logitd.training.prepare.survey import FEW_VALUES, MOST_TEXTS
from logitd.training.prepare.vocabulary import Vocabulary, spelling_notes
from logitd.training.recipe import Recipe
from logitd.training.rows import RowSample, TableTotals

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
    source: RowSource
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
    roles = find_roles(table.names, recipe, settings.max_inputs)
    options, read = roles.options, read_table(table, roles, scatter, settings.max_terms)
    target = read.survey[roles.target]
    outcomes = choose_outcomes(roles.target, target.texts, options, recipe.earlier)
    vocabularies = {n: Vocabulary.of(read.survey[n].texts) for n in read.choice.of_type("category")}
    select, used, categories = _profile(read, roles, outcomes, vocabularies)

    scales = {name: (number.mean, number.sd) for name, number in used.numbers.items()}
    shuffler = Shuffler(scales, 1 if str(outcomes.positive) < str(outcomes.negative) else -1)
    drawn = draw_sample(read.parsed, select, used, shuffler)
    copies = Copies() if options.has_counts else find_copies(drawn)
    shuffler = replace(shuffler, natural=copies.natural)
    sample = drawn.keyed(shuffler, copies.multiple)
    outliers = find_outliers(read.parsed, select, used.numbers, sample)

    described = [*(one.feature for one in categories), *_describe(read, used, sample, outliers)]
    features, effects, left_out = plan_effects(described, read.choice, roles, settings.max_terms)
    scope = Scope.of(still_accepting(features, recipe.earlier), effects)

    totals = _totals(used, scope, options.has_counts, copies, outliers)
    numbers = [name for name in used.numbers if name in scope.inputs and name != options.offset]
    tables = {one.feature.name: one.table for one in categories if one.feature.name in scope.inputs}
    separating, leak_notes = find_leaks(read.parsed, select, sample, numbers, tables)
    unpooled = {name: used.coded[name][:-1, :2] / totals.observation for name in tables}
    return Prepared(
        options,
        outcomes,
        scope,
        effects,
        RowSource(read.parsed, select, shuffler, sample, totals),
        used,
        target.rows - used.used,
        read.choice.group,
        _repeating(read, roles, left_out),
        read.time,
        separating,
        [
            *leak_notes,
            *level_leak_notes(unpooled),
            *blank_leak_notes(totals.missing, used.weights / totals.observation),
            *table.notes,
            *(far.note(name) for name, far in outliers.items()),
            *copies.notes(),
            *outcomes.notes,
            *dropped_notes(used),
            *new_column_notes(table.names, roles, recipe),
            *(reason.note(name) for name, reason in left_out.items()),
            *_input_notes(scope, read, roles, vocabularies),
        ],
    )


def _profile(
    read: Read, roles: Roles, outcomes: Outcomes, vocabularies: dict[str, Vocabulary]
) -> tuple[Selector, TableProfile, list[Category]]:
    """The selector that comes back pools rare levels, and gives rows their time."""
    codings = {name: Coding.of(seen.codes, len(seen.levels)) for name, seen in vocabularies.items()}
    options, types = roles.options, read.choice.types
    select = Selector(options, roles.target, outcomes.labels, roles.weights, types, codings)
    used = read.parsed.sum(partial(profile, select))
    if not used.rows.all():
        reasons = " ".join(note.message for note in dropped_notes(used))
        detail = f"The rows that are left do not have both outcomes. {reasons}"
        raise Invalid("one_class", detail.strip())
    found = (
        category_input(name, seen.levels, codings[name], used.coded[name], options)
        for name, seen in vocabularies.items()
    )
    categories = list(filter(None, found))
    codings = codings | {one.feature.name: one.coding for one in categories}
    select = replace(select, codings=codings, time=read.time)
    return select, used, categories


def _describe(
    read: Read, used: TableProfile, sample: RowSample, outliers: dict[str, Outliers]
) -> Iterator[AnyInput]:
    some = sample.thinned(_HISTOGRAM_ROWS)
    for name, column in used.numbers.items():
        bulk = outliers[name].bulk if name in outliers else column
        yield number_input(name, column, bulk, some)
    for feature in read.dates:
        yield date_input(feature, used.coded[feature.name])
    yield from read.texts


def _totals(
    used: TableProfile,
    scope: Scope,
    has_counts: bool,
    copies: Copies,
    outliers: dict[str, Outliers],
) -> TableTotals:
    # By Kish's effective sample size, so that the weights' scale changes no choice.
    typical_weight = float(used.squared_weights / used.weights.sum())
    observation = 1.0 if has_counts else copies.per_observation * typical_weight
    blanks = {name: column.missing for name, column in used.numbers.items()}
    blanks |= {name: counts[-1, :2] for name, counts in used.coded.items()}
    return TableTotals(
        tuple(used.rows.tolist()),
        tuple(used.weights.tolist()),
        has_counts,
        copies.per_observation,
        observation,
        bool(outliers.keys() & scope.inputs.keys()),
        {name: blank / observation for name, blank in blanks.items() if name in scope.inputs},
        {n: (far.bulk.low, far.bulk.high) for n, far in outliers.items() if n in scope.inputs},
    )


def _input_notes(
    scope: Scope, read: Read, roles: Roles, vocabularies: dict[str, Vocabulary]
) -> Iterator[Note]:
    yield from missing_notes(scope.inputs.values(), read.survey)
    for name, feature in scope.inputs.items():
        yield from input_notes(feature, read.survey[name], name in roles.types)
        if name in vocabularies:
            yield from spelling_notes(name, vocabularies[name])


def _repeating(read: Read, roles: Roles, left_out: dict[str, Reason]) -> list[str]:
    """The columns of texts that are no inputs, and in which a twentieth of the cells repeat."""
    converted = {*read.choice.dates, *read.choice.of_type("date"), *read.choice.of_type("text")}
    columns = {name: read.survey[name] for name in {*left_out, *roles.spare} - converted}
    return sorted(
        name
        for name, column in columns.items()
        if FEW_VALUES < len(column.texts) <= min(column.words - column.rows / 20, MOST_TEXTS)
        and name != roles.options.time
    )


def plan_effects(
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
