"""From a table's parts to the blocks of a fit: survey, choose, select, profile, encode."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from logitd.errors import Invalid, TooLarge, quote
from logitd.model.names import find_columns
from logitd.model.spelling import Missing, fold
from logitd.model.version import Note
from logitd.options import TrainOptions
from logitd.tables.table import Part, Table, no_rows
from logitd.training import columns
from logitd.training.design import Design, make_design
from logitd.training.inputs import Input, category_input, number_input
from logitd.training.levels import Outcomes, choose_outcomes
from logitd.training.likelihood import Likelihood
from logitd.training.recipe import Recipe
from logitd.training.rows import Profile, Rows, Selector, profile
from logitd.training.shards.local import Shards, T
from logitd.training.survey import ColumnSurvey, Parsed, Parser, Survey, survey

Scatter = Callable[[Sequence[tuple[int, Part]]], Shards[tuple[int, Part]]]
"""Puts the numbered parts where they will be worked on."""

_WHY_DROPPED = {
    "no_target": "they have no value for the target",
    "other_outcome": "their target is neither the positive nor the negative outcome",
    "zero_weight": "their weight is zero",
    "missing_dropped": "they have no value for {column}, and missing=drop is set",
}


@dataclass(frozen=True)
class Prepared:
    target: str
    outcomes: Outcomes
    inputs: list[Input]
    design: Design
    data: Likelihood
    dropped_rows: int
    notes: list[Note]


@dataclass(frozen=True)
class _Roles:
    """The columns that the options name, as the table spells them."""

    target: str
    weights: str | None
    candidates: list[str]
    named: set[str]
    numbers: set[str]
    categories: set[str]


def prepare(table: Table, recipe: Recipe, scatter: Scatter, max_terms: int) -> Prepared:
    options, roles = recipe.options, _roles(table.names, recipe)
    parsed, seen = _parse(table, roles, Missing(options.na_values), scatter)
    rows_read = seen[roles.target].rows
    if not rows_read:
        raise no_rows()
    outcomes = choose_outcomes(
        roles.target, seen[roles.target].texts, options, recipe.earlier_positive
    )
    copies = _mean_weight(roles.weights, seen[roles.weights]) if roles.weights else 1
    candidates = Survey((name, seen[name]) for name in roles.candidates)
    choice = columns.choose_inputs(candidates, roles.named, roles.numbers, roles.categories, copies)

    selector = Selector(
        roles.target,
        outcomes.labels,
        roles.weights,
        [name for name, vocabulary in choice.inputs.items() if vocabulary is None],
        {name: vocabulary for name, vocabulary in choice.inputs.items() if vocabulary},
        options.missing == "drop",
    )
    level_counts = [len(vocabulary.levels) for vocabulary in selector.categories.values()]
    used = parsed.sum(partial(_of_rows, partial(profile, level_counts), selector))
    notes = outcomes.notes + choice.notes + _dropped_notes(used)
    if roles.weights and copies >= 2:
        notes.append(_weights_note(roles.weights, used))
    if not used.rows.all():
        reasons = " ".join(note.message for note in _dropped_notes(used))
        raise Invalid("one_class", f"The rows that are left do not have both outcomes. {reasons}")

    described = _describe(selector, used, options)
    inputs = [source for name in choice.inputs if (source := described[name]) and source.terms]
    notes += _input_notes(described, inputs)
    if not inputs:
        raise columns.no_inputs(notes)
    _check_terms(inputs, max_terms)
    design, encoder = make_design(inputs, int(used.rows.sum()))
    counts, weights = tuple(used.rows.tolist()), tuple(used.outcomes.tolist())
    blocks = parsed.map(partial(_of_rows, encoder, selector))
    data = Likelihood(blocks, design.basis, encoder.sizes, counts, weights)
    return Prepared(roles.target, outcomes, inputs, design, data, rows_read - sum(counts), notes)


def _of_rows(function: Callable[[Rows], T], selector: Selector, parsed: Parsed) -> T:
    """Rows are selected anew each time, which costs less than to keep a copy of the table."""
    return function(selector(parsed))


def _roles(names: list[str], recipe: Recipe) -> _Roles:
    options = recipe.options
    (target,) = find_columns([recipe.target], names, "The target")
    weights = find_columns([options.weights], names, "The weights")[0] if options.weights else None
    features = find_columns(options.features, names, "The feature")
    excluded = set(find_columns(options.exclude, names, "The column to exclude"))
    categories = set(
        find_columns([*options.categorical, *options.reference], names, "The category")
    )
    for name in {target, weights}.intersection(features) | excluded.intersection(features):
        raise Invalid("invalid_option", f"{quote(name)} is in features= and has another role too.")
    if weights == target:
        raise Invalid("invalid_option", f"{quote(target)} cannot be both target and weights.")
    taken = {target, weights, *excluded}
    candidates = list(dict.fromkeys(features)) or [name for name in names if name not in taken]
    numbers = {name for name in names if fold(name) in set(map(fold, recipe.numbers))}
    named = {*features, *categories}
    categories |= {name for name in candidates if columns.is_postal(name)} - numbers
    return _Roles(target, weights, candidates, named, numbers, categories - {weights or ""})


def _parse(
    table: Table, roles: _Roles, missing: Missing, scatter: Scatter
) -> tuple[Shards[Parsed], Survey]:
    """Parse for numbers, and once more if a column of them turns out to be a category."""
    names = [*roles.candidates, roles.target, *filter(None, [roles.weights])]
    as_text = frozenset({roles.target, *roles.categories})
    while True:
        parser = Parser(names, as_text, table.marks, missing)
        parsed = scatter(list(enumerate(table.parts))).map(parser)
        seen = parsed.sum(partial(survey, missing))
        coded = {
            name for name in roles.candidates if columns.needs_text(seen[name])
        } - roles.numbers
        if not coded:
            return parsed, seen
        as_text |= coded
        del parsed


def _mean_weight(name: str, column: ColumnSurvey) -> float:
    columns.require_numbers(name, column)
    if column.numbers < column.rows or column.low < 0:
        raise columns.bad_weights(name)
    return max(column.total / column.rows, 1)


def _weights_note(name: str, used: Profile) -> Note:
    message = (
        f"The weights in {quote(name)} count as copies, so the fit and its report stand on "
        f"{used.outcomes.sum():,.0f} rows, not {used.rows.sum():,}. If they are sampling weights, "
        "that flatters both: divide them by their average."
    )
    return Note(code="weights_are_counts", column=name, message=message)


def _dropped_notes(used: Profile) -> list[Note]:
    return [
        Note(
            code=code,
            column=name,
            message=f"Dropped {count:,} rows: {_WHY_DROPPED[code].format(column=quote(name))}.",
        )
        for (code, name), count in used.dropped.items()
    ]


def _describe(selector: Selector, used: Profile, options: TrainOptions) -> dict[str, Input | None]:
    references = {fold(name): level for name, level in options.reference.items()}
    described: dict[str, Input | None] = {
        name: number_input(name, place, used.numbers[place])
        for place, name in enumerate(selector.numbers)
    }
    for place, (name, vocabulary) in enumerate(selector.categories.items()):
        counts, reference = used.categories[place], references.get(fold(name))
        described[name] = category_input(
            name, place, vocabulary.levels, counts, reference, options.min_level_rows
        )
    return described


def _input_notes(described: dict[str, Input | None], inputs: list[Input]) -> list[Note]:
    reason = "it has one value, or only rare ones, in the rows that are used"
    notes = [
        columns.left_out(name, "constant", reason, can_be_named=False)
        for name, source in described.items()
        if not (source and source.terms)
    ]
    for source in inputs:
        name, feature = quote(source.feature.name), source.feature
        if feature.nullable:
            term = ", with a term for being missing" if source.learns_missing else ""
            message = (
                f"{name} is missing in {source.missing:,.0f} rows, which count as average{term}."
            )
            notes.append(Note(code="missing_values", column=feature.name, message=message))
        if feature.type == "category" and feature.pooled:
            message = f"{name} has many levels, so the rare ones were pooled as (other)."
            notes.append(Note(code="levels_pooled", column=feature.name, message=message))
    return notes


def _check_terms(inputs: list[Input], most: int) -> None:
    if (count := sum(len(source.terms) for source in inputs)) > most:
        largest = max(inputs, key=lambda source: len(source.terms))
        raise TooLarge(
            "too_many_terms",
            f"The model would have {count:,} terms, over the limit of {most:,}; "
            f"{quote(largest.feature.name)} brings {len(largest.terms):,}. Exclude columns, raise "
            "min_level_rows, or raise LOGITD_MAX_TERMS.",
        )
