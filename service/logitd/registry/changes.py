"""What differs between two versions.

`breaking` is the guard: the reasons not to let one version take over another's callers. `compare`
adds where their effects disagree most. Coefficients would not do for that: they change with a
reference level while every prediction stays the same. So both versions score one typical row, which
is changed in the same ways.
"""

import math
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np

from logitd.arrays import Floats
from logitd.model.inputs import OTHER, AnyInput, NumberInput, Reading, Rules
from logitd.model.metrics import Metrics
from logitd.model.spelling import fold, spell
from logitd.model.version import Change, Changes, Draft, InputChanges, Note, Version
from logitd.options import Force
from logitd.phrases import listing, quote
from logitd.scoring.profiles import Label, Profile, TypicalRow

_MOST_TOLD = 20
_STANDARD_ERRORS = 3.3  # more than usual, as a cross-validated AUC varies more than its error says
_SKILL_KEPT = 2 / 3  # of the AUC's lead over 0.5. With less, a version is much worse
_DAY_THAT_IS_NO_MONTH = datetime(2024, 1, 31)
_UNSEEN = "\0a level that no model has"
_GROSS = 3
_GROSS_IF_APART = 1.6  # pounds for kilograms: the usual values no longer overlap
_GROSS_WITHOUT_QUANTILES = 10  # a range alone is unsteady
_SMALLEST_CHANGE = 0.005
_MOST_EFFECTS = 50


def breaking(before: Draft, after: Draft) -> Iterator[Note]:
    """Each way in which a request that `before` answered fails or is answered wrongly `after`."""
    if _as_callers_see(before) != _as_callers_see(after):
        message = f"It predicts {after.question}, in place of {before.question}."
        yield Note(code="outcome_changed", message=message)
    has_same_rule = before.threshold_rule and before.threshold_rule == after.threshold_rule
    if before.threshold != after.threshold and not has_same_rule:
        message = f"Its threshold is {after.threshold}, in place of {before.threshold}."
        yield Note(code="threshold_changed", message=message)
    yield from _lost_skill(before, after)
    if before.points is not None and _scale_of(before) != _scale_of(after):
        message = f"It has {_scale_of(after)}, in place of {_scale_of(before)}."
        yield Note(code="points_changed", message=message)

    old_inputs = {fold(feature.name): feature for feature in before.features}
    old_rules, new_rules = before.rules(), after.rules()
    for new in after.features:
        name, old = quote(new.name), old_inputs.get(fold(new.name))
        if old is None:
            yield Note(code="new_input", column=new.name, message=f"It needs a new input, {name}.")
        elif old.type != new.type and not _is_yes_or_no(old):
            message = f"{name} is a {new.type}, and was a {old.type}."
            yield Note(code="type_changed", column=new.name, message=message)
        else:
            cells = [None, *before.na_values, *_examples(old)]
            yield from _refused_cells(cells, old, old_rules, new, new_rules)
            yield from _changed_scale(old, new)
    if codes := sorted(old_rules.missing.numbers - new_rules.missing.numbers):
        message = f"It takes {listing(map(spell, codes))} for a value, and no longer for a null."
        yield Note(code="null_refused", message=message)


def not_overridden(notes: list[Note], force: Force) -> list[Note]:
    return [] if force is True else [note for note in notes if note.code not in (force or ())]


def in_words(notes: list[Note]) -> str:
    """The first notes' messages, and how many more there are."""
    more = [f"There are {len(notes) - _MOST_TOLD:,} more."] if len(notes) > _MOST_TOLD else []
    return " ".join([*(note.message for note in notes[:_MOST_TOLD]), *more])


def _as_callers_see(model: Draft) -> tuple[str, ...]:
    """Callers compare `outcome` letter by letter, so another spelling is another outcome."""
    return fold(model.target), *map(spell, model.outcomes)


def _lost_skill(before: Draft, after: Draft) -> Iterator[Note]:
    """The AUC must drop by much, and beyond chance."""
    old, new = before.metrics, after.metrics
    if not old or not new or old.auc is None or new.auc is None:
        return
    if new.auc - 0.5 >= _SKILL_KEPT * (old.auc - 0.5):
        return
    old_margin, new_margin = (_STANDARD_ERRORS * side.auc_error for side in (old, new))
    is_clear = old.auc - new.auc > math.hypot(old_margin, new_margin)
    figures = f"its AUC is {new.auc:.2f}, in place of {old.auc:.2f}."
    if old.auc - old_margin > max(new.auc, 0.5) and new.auc - new_margin <= 0.5:
        message = f"It is no better than guessing the base rate, beyond chance: {figures}"
        yield Note(code="no_skill", message=message)
    elif is_clear and not _may_remove_a_leak(before, after):
        message = f"With the same inputs it is much worse, as if its outcomes were wrong: {figures}"
        yield Note(code="much_worse", message=message)


def _may_remove_a_leak(before: Draft, after: Draft) -> bool:
    """Whether an input is gone, or a table's groups or time are named where none were known."""
    old, new = ({fold(feature.name) for feature in side.features} for side in (before, after))
    named = [role for role in ("group", "time") if after.options.get(role)]
    is_stricter = any(not getattr(before.fit, role, None) for role in named)
    return bool(old - new) or (is_stricter and not after.options.get("recorded"))


def _scale_of(model: Draft) -> str:
    if model.points is None:
        return "no score"
    return f"a score of {model.points:g} at odds of {model.odds:g}, with a pdo of {model.pdo:g}"


def _is_yes_or_no(feature: AnyInput) -> bool:
    if feature.type == "category":
        return len(feature.levels) == 2
    return feature.type == "number" and feature.flag


def _examples(feature: AnyInput) -> list[object]:
    """One cell of each kind that a caller may be sending, beside missing values."""
    if feature.type == "category":
        return [_UNSEEN, *(x for x in (*feature.retired, *feature.levels) if x != OTHER)]
    if feature.type == "date":
        return [f"{_DAY_THAT_IS_NO_MONTH:{feature.spelling}}"] if feature.spelling else []
    return [0, 1] if feature.type == "number" and feature.flag else []


def _refused_cells(
    cells: list[object], old: AnyInput, old_rules: Rules, new: AnyInput, new_rules: Rules
) -> Iterator[Note]:
    name = quote(new.name)
    lost = [x for x in cells if new.read(x, new_rules).error and not old.read(x, old_rules).error]
    if None in lost:
        yield Note(code="null_refused", column=new.name, message=f"{name} no longer accepts null.")
        lost = [cell for cell in lost if cell not in old_rules.missing]
    if lost:
        levels = [cell for cell in lost if cell != _UNSEEN]
        values = ["a new level"] * (_UNSEEN in lost) + [listing(levels)] * bool(levels)
        message = f"{name} no longer accepts {', nor '.join(values)}."
        yield Note(code="level_removed", column=new.name, message=message)


def _changed_scale(old: AnyInput, new: AnyInput) -> Iterator[Note]:
    if old.type == "number" and new.type == "number" and (factor := scale_factor(old, new)):
        size = f"{max(factor, 1 / factor):,.1f} times {'larger' if factor > 1 else 'smaller'}"
        message = f"The values of {quote(new.name)} are about {size}, as if in another unit."
        yield Note(code="scale_changed", column=new.name, message=message)


def scale_factor(old: NumberInput, new: NumberInput) -> float | None:
    """How many times larger the values have become, if that is far beyond a new sample's doing.

    A change of unit multiplies every measure of size and of spread alike. An outlier, a trend or a
    new sample moves some of them and leaves the others, so all must agree.
    """
    if old.min is None or old.max is None or new.min is None or new.max is None:
        return None
    spreads = (old.sd, new.sd) if old.sd and new.sd else (old.max - old.min, new.max - new.min)
    was, now = _usual_values(old), _usual_values(new)
    if was and now:
        sizes = (max(map(abs, was)), max(map(abs, now)))
        measures = [sizes, spreads, (was[1] - was[0], now[1] - now[0])]
        bar = _GROSS_IF_APART if was[1] < now[0] or now[1] < was[0] else _GROSS
    else:
        sizes = (max(-old.min, old.max), max(-new.min, new.max))
        measures, bar = [sizes, spreads], _GROSS_WITHOUT_QUANTILES
    ratios = [after / before for before, after in measures if before and after]
    if len(ratios) < 2:
        return None
    return ratios[0] if min(ratios) >= bar or max(ratios) <= 1 / bar else None


def _usual_values(feature: NumberInput) -> tuple[float, float] | None:
    """About the 10th and 90th percentiles. None for a column that is nearly all one value."""
    if feature.histogram is None or max(feature.histogram.shares) > 0.75:
        return None
    below = np.cumsum(feature.histogram.shares[:-1])
    low, high = np.interp([0.1, 0.9], below, feature.histogram.edges).tolist()
    return low, high


def compare(before: Version, after: Draft) -> Changes:
    old, new = (dict(side.metrics or Metrics(method="")) for side in (before, after))
    old_names, new_names = (
        {fold(feature.name): feature.name for feature in side.features} for side in (before, after)
    )
    return Changes(
        against=before.version,
        rows=Change[int](before=before.rows, after=after.rows),
        base_rate=Change[float](before=old["base_rate"], after=new["base_rate"]),
        metrics={
            name: Change[float](before=old[name], after=new[name])
            for name in ("log_loss", "auc", "accuracy", "brier", "precision", "recall")
        },
        same_table=bool(after.data_sha256) and before.data_sha256 == after.data_sha256,
        inputs=InputChanges(
            added=[name for key, name in new_names.items() if key not in old_names],
            removed=[name for key, name in old_names.items() if key not in new_names],
        ),
        effects=_changed_effects(before, after),
        breaking=list(breaking(before, after)),
    )


def _changed_effects(before: Draft, after: Draft) -> dict[str, float]:
    """How far each effect of inputs that both have has moved, the furthest first."""
    moved = [
        (found.profile.name, found.size)
        for found in disagreements(*typical_rows(before, after))
        if None not in (found.before, found.after) and found.size >= _SMALLEST_CHANGE
    ]
    return dict(moved[:_MOST_EFFECTS])


class Disagreement(NamedTuple):
    """The change of the typical row on which two versions disagree most, for one effect."""

    profile: Profile
    start: Label | None
    """None for a pair or a missing value, which are changes from the row's own values."""
    end: tuple[Label, ...]
    before: float | None
    """The log-odds that the change adds in the earlier version. None if that lacks the input."""
    after: float | None

    @property
    def size(self) -> float:
        return abs((self.after or 0) - (self.before or 0))


def typical_rows(before: Draft, after: Draft) -> tuple[TypicalRow, TypicalRow]:
    """The later version's typical row, as each of the two reads it."""
    later = TypicalRow(after)
    return TypicalRow(before, like=later), later


def disagreements(before: TypicalRow, after: TypicalRow) -> list[Disagreement]:
    """The largest first. The levels of both versions are tried, and the later one's numbers."""
    found: dict[object, Disagreement] = {}
    rows = after, before  # their `profiles` are ranked, which would take as long as all the rest
    for profile in (Profile(e, row) for row in rows for e in row.version.effects if e.points):
        has_labels = profile.shape == "labels"
        key = frozenset(map(fold, profile.effect.inputs)), has_labels and fold(profile.name)
        if (has_labels or key not in found) and (one := _disagreement(profile, before, after)):
            found[key] = max(found.get(key, one), one, key=lambda either: either.size)
    return sorted(found.values(), key=lambda one: -one.size)


def _disagreement(profile: Profile, *rows: TypicalRow) -> Disagreement | None:
    """None if there is no change that both versions accept. A number's thin tails do not count."""
    places = profile.places
    if profile.shape == "number":
        places = [(x,) for x in profile.usual_numbers]
    sides = [_rises(profile, places, row) for row in rows]
    old, new = (np.zeros(len(places)) if side is None else side for side in sides)
    gaps = new - old
    if np.isnan(gaps).all():
        return None
    if profile.shape == "pair" or len(places) == 1:
        end = int(np.nanargmax(np.abs(gaps)))
        before, after = (None if side is None else float(side[end]) for side in sides)
        return Disagreement(profile, None, places[end], before, after)
    start, end = sorted([int(np.nanargmin(gaps)), int(np.nanargmax(gaps))])
    before, after = (None if side is None else float(side[end] - side[start]) for side in sides)
    return Disagreement(profile, places[start][0], places[end], before, after)


def _rises(profile: Profile, places: list[tuple[Label, ...]], row: TypicalRow) -> Floats | None:
    """What a version makes of a profile's changes, with NaN for those that it refuses."""
    changed, refused = {}, np.zeros(len(places), np.bool_)
    for own, values in zip(profile.inputs, profile.values_at(places).values(), strict=True):
        if (feature := row.inputs.get(fold(own.name))) is None:
            return None
        if own.type == "text":
            readings = [feature.read(word, row.rules) for word, *_ in places]
        elif own.type == feature.type == "date":
            readings = list(map(Reading, values))
        else:
            readings = [feature.read(own.show(value), row.rules) for value in values]
        changed[feature.name] = [reading.value for reading in readings]
        refused |= [bool(reading.error) for reading in readings]
    return np.where(refused, math.nan, row.rises(changed))
