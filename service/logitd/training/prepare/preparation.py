"""From a table to a model's inputs and its rows: read, profile, sample, describe, plan."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from logitd.errors import Invalid
from logitd.model.effects import Effect, Scope
from logitd.model.inputs import AnyInput
from logitd.model.version import Note
from logitd.options import TrainOptions
from logitd.settings import Settings
from logitd.tables.table import Table
from logitd.training.prepare import inputs, notes
from logitd.training.prepare.columns import Reason
from logitd.training.prepare.copies import Copies, find_copies
from logitd.training.prepare.keys import Shuffler
from logitd.training.prepare.leaks import blank_leak_notes, find_leaks, level_leak_notes
from logitd.training.prepare.outcomes import Outcomes, choose_outcomes
from logitd.training.prepare.outliers import Outliers, find_outliers
from logitd.training.prepare.planning import plan_effects
from logitd.training.prepare.profile import TableProfile, profile
from logitd.training.prepare.reading import Read, Scatter, read_table
from logitd.training.prepare.roles import Roles, find_roles, new_column_notes
from logitd.training.prepare.sampling import RowSource, draw_sample
from logitd.training.prepare.selection import Coding, Selector
from logitd.training.prepare.survey import FEW_VALUES, MOST_TEXTS
from logitd.training.prepare.vocabulary import Vocabulary, spelling_notes
from logitd.training.recipe import Recipe
from logitd.training.rows import Census, RowSample

_HISTOGRAM_ROWS = 10_000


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

    scales = {name: (own.mean, own.sd) for name, own in used.numbers.items()}
    shuffler = Shuffler(scales, 1 if str(outcomes.positive) < str(outcomes.negative) else -1)
    drawn = draw_sample(read.parsed, select, used, shuffler)
    copies = Copies() if options.has_counts else find_copies(drawn)
    shuffler = replace(shuffler, natural=copies.natural)
    sample = drawn.keyed(shuffler, copies.multiple)
    outliers = find_outliers(read.parsed, select, used.numbers, sample)

    described = [*(one.feature for one in categories), *_describe(read, used, sample, outliers)]
    features, effects, left_out = plan_effects(described, read.choice, roles, settings.max_terms)
    scope = Scope.of(inputs.still_accepting(features, recipe.earlier), effects)

    census = _census(used, scope, options.has_counts, copies, outliers)
    numbers = [name for name in used.numbers if name in scope.inputs and name != options.offset]
    tables = {one.feature.name: one.table for one in categories if one.feature.name in scope.inputs}
    separating, leak_notes = find_leaks(read.parsed, select, sample, numbers, tables)
    unpooled = {name: used.coded[name][:-1, :2] / census.observation for name in tables}
    return Prepared(
        options,
        outcomes,
        scope,
        effects,
        RowSource(read.parsed, select, shuffler, sample, census),
        used,
        target.rows - used.used,
        read.choice.group,
        _repeating(read, roles, left_out),
        read.time,
        separating,
        [
            *leak_notes,
            *level_leak_notes(unpooled),
            *blank_leak_notes(census.missing, used.weights / census.observation),
            *table.notes,
            *(own.note(name) for name, own in outliers.items()),
            *copies.notes(),
            *outcomes.notes,
            *notes.dropped_notes(used),
            *new_column_notes(table.names, roles, recipe),
            *(reason.note(name) for name, reason in left_out.items()),
            *_input_notes(scope, read, roles, vocabularies),
        ],
    )


def _profile(
    read: Read, roles: Roles, outcomes: Outcomes, vocabularies: dict[str, Vocabulary]
) -> tuple[Selector, TableProfile, list[inputs.Category]]:
    """The selector that comes back pools rare levels, and gives rows their time."""
    codings = {name: Coding.of(own.codes, len(own.levels)) for name, own in vocabularies.items()}
    options, types = roles.options, read.choice.types
    select = Selector(options, roles.target, outcomes.labels, roles.weights, types, codings)
    used = read.parsed.sum(partial(profile, select))
    if not used.rows.all():
        reasons = " ".join(note.message for note in notes.dropped_notes(used))
        detail = f"The rows that are left do not have both outcomes. {reasons}"
        raise Invalid("one_class", detail.strip())
    found = (
        inputs.category(name, own.levels, codings[name], used.coded[name], options)
        for name, own in vocabularies.items()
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
        yield inputs.number_input(name, column, bulk, some)
    for feature in read.dates:
        yield inputs.date_input(feature, used.coded[feature.name])
    yield from read.texts


def _census(
    used: TableProfile,
    scope: Scope,
    has_counts: bool,
    copies: Copies,
    outliers: dict[str, Outliers],
) -> Census:
    # By Kish's effective sample size, so that the weights' scale changes no choice.
    typical_weight = float(used.squared_weights / used.weights.sum())
    observation = 1.0 if has_counts else copies.per_observation * typical_weight
    blanks = {name: column.missing for name, column in used.numbers.items()}
    blanks |= {name: counts[-1, :2] for name, counts in used.coded.items()}
    return Census(
        tuple(used.rows.tolist()),
        tuple(used.weights.tolist()),
        has_counts,
        copies.per_observation,
        observation,
        {name: own / observation for name, own in blanks.items() if name in scope.inputs},
        {n: (own.bulk.low, own.bulk.high) for n, own in outliers.items() if n in scope.inputs},
    )


def _input_notes(
    scope: Scope, read: Read, roles: Roles, vocabularies: dict[str, Vocabulary]
) -> Iterator[Note]:
    yield from notes.missing_notes(scope.inputs.values(), read.survey)
    for name, feature in scope.inputs.items():
        yield from notes.input_notes(feature, read.survey[name], name in roles.types)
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
