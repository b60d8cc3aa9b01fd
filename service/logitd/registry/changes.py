"""What differs between two versions, and which of it would break a caller."""

from collections.abc import Iterator

from logitd.errors import listing, quote
from logitd.model.inputs import OTHER, AnyInput
from logitd.model.metrics import Metrics
from logitd.model.model import Model
from logitd.model.spelling import Missing, fold, spell
from logitd.model.version import Change, Changes, Draft, InputChanges, Note, Version

_MOST_TOLD = 20
_UNSEEN = "\0a level that no model has"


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
            for name in ("log_loss", "auc", "accuracy", "brier")
        },
        inputs=InputChanges(
            added=[name for key, name in new_names.items() if key not in old_names],
            removed=[name for key, name in old_names.items() if key not in new_names],
        ),
        breaking=list(breaking(before, after)),
    )


def breaking(before: Model, after: Model) -> Iterator[Note]:
    """Each way in which a request that `before` answered fails or means another thing `after`."""
    was, now = (
        f"{quote(side.positive)} against {quote(side.negative)} of {quote(fold(side.target))}"
        for side in (before, after)
    )
    if _question(before) != _question(after):
        yield Note(code="outcome_changed", message=f"It predicts {now}, in place of {was}.")

    old_inputs = {fold(feature.name): feature for feature in before.features}
    old_rules, new_rules = before.rules(), after.rules()
    for new in after.features:
        name, old = quote(new.name), old_inputs.get(fold(new.name))
        if old is None:
            yield Note(code="new_input", column=new.name, message=f"It needs a new input, {name}.")
            continue
        if old.type != new.type and not _is_yes_or_no(old):
            message = f"{name} is a {new.type}, and was a {old.type}."
            yield Note(code="type_changed", column=new.name, message=message)
            continue
        lost = [
            cell
            for cell in _examples(old, before)
            if not old.read(cell, old_rules).error and new.read(cell, new_rules).error
        ]
        if None in lost:
            message = f"{name} no longer accepts null."
            yield Note(code="null_refused", column=new.name, message=message)
            lost = [cell for cell in lost if cell not in Missing(before.na_values)]
        if lost:
            values = listing("any new level" if cell == _UNSEEN else cell for cell in lost)
            message = f"{name} no longer accepts {values}."
            yield Note(code="level_removed", column=new.name, message=message)


def _question(model: Model) -> tuple[str, str, str]:
    """Callers compare `outcome` letter by letter, so another spelling is another outcome."""
    return fold(model.target), spell(model.positive), spell(model.negative)


def _is_yes_or_no(feature: AnyInput) -> bool:
    return (
        feature.flag
        if feature.type == "number"
        else feature.type == "category" and len(feature.levels) == 2
    )


def _examples(feature: AnyInput, model: Model) -> list[object]:
    """One cell of each kind that a caller may be sending."""
    if feature.type == "number":
        return [None, *model.na_values, *([0, 1] if feature.flag else [])]
    if feature.type != "category":
        return [None, *model.na_values]
    return [
        None,
        *model.na_values,
        _UNSEEN,
        *feature.retired,
        *(x for x in feature.levels if x != OTHER),
    ]


def in_words(notes: list[Note]) -> str:
    """The first notes' messages, and how many more there are."""
    more = [f"There are {len(notes) - _MOST_TOLD:,} more."] if len(notes) > _MOST_TOLD else []
    return " ".join([*(note.message for note in notes[:_MOST_TOLD]), *more])
