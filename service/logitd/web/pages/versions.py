"""A model's versions: the list, two compared, the history, promoting, rolling back and the canary.

A confirmation does exactly what it showed, or nothing. It shows a dry run, and its form holds the
version's number and the history's position at that moment. Any later change of the model moves
the position, and so voids the confirmation.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from flask import request
from werkzeug import Response

from logitd import options as opt
from logitd.errors import Conflict, Unavailable
from logitd.model.inputs import AnyInput
from logitd.model.spelling import fold
from logitd.model.version import Changes, Version
from logitd.phrases import listing
from logitd.registry import changes
from logitd.registry.aliases import Move, earlier_version, read_history
from logitd.registry.changes import Disagreement
from logitd.registry.refs import LIVE, Refs
from logitd.registry.releases import describe_model, holding_back
from logitd.scoring.scorer import sigmoid
from logitd.web.calls import Reply
from logitd.web.pages.findings import change_of
from logitd.web.pages.rendering import FOR_SCRIPTS, PAGES, Pager, render, see_page, unless_damaged
from logitd.web.pages.wording import described, quoted
from logitd.web.routes import models as api
from logitd.web.service import service
from logitd.web.uploads import Upload

_VISIBLE = 0.01
"""Less than this moves the odds by under 1%."""


@PAGES.route("GET", "/ui/models/<name>/versions")
def versions(name: str) -> Reply:
    store = service().store
    refs = store.refs(name)
    history = unless_damaged(lambda: read_history(store, refs)) or []
    pager, history_pager = Pager("page", len(list(refs.numbers()))), Pager("history", len(history))
    a, b = (request.args.get(side) or n for side, n in zip("ab", _telling_pair(refs), strict=True))
    summaries = describe_model(store, name, pager.from_end()).versions[::-1]
    return render(
        "versions",
        refs=refs,
        held_back=_held_back(refs, [summary.version for summary in summaries]),
        rollbacks=_rollbacks(refs),
        summaries=summaries,
        pager=pager,
        history=history[history_pager.from_end().span][::-1],
        history_pager=history_pager,
        chosen=(refs.resolve(a), refs.resolve(b)),
        pair=_side_by_side(name, a, b),
        is_recorded=service().recorder.is_on(name),
    )


@FOR_SCRIPTS.route("POST", "/ui/models/<name>/compare")
def compare(name: str, upload: Upload, options: opt.CompareOptions) -> Reply:
    """The verdict on two versions and one table, as a piece of the page."""
    return render("verdict", comparison=api.compare(name, upload, options))


def _telling_pair(refs: Refs) -> tuple[int, int]:
    """The newest version, against the served one or else the one before it."""
    earlier = list(refs.numbers())[-2:][0]
    return earlier if refs.served == refs.latest else refs.served, refs.latest


def _held_back(refs: Refs, numbers: list[int]) -> dict[int, Version]:
    """Only a version that is newer than the served one can be, so no other is read."""
    found = {}
    for number in numbers if LIVE not in refs.aliases else []:
        with suppress(Unavailable):
            if number > refs.served:
                found[number] = service().store.version(refs.model, number)
    return {number: version for number, version in found.items() if holding_back(refs, version)}


def _rollbacks(refs: Refs) -> dict[str, int]:
    """Where each alias that can be rolled back would go. A damaged version is no way back."""
    store, found = service().store, {}
    for alias in dict.fromkeys([LIVE, *refs.aliases]):
        with suppress(Unavailable):
            if number := earlier_version(store, refs, alias):
                found[alias] = store.version(refs.model, number).version
    return found


# Two versions side by side: the inputs and the effects that differ, in words


class SideBySide(NamedTuple):
    sides: list[Version]
    changes: Changes
    chances: list[float]
    """What each gives the same typical row."""
    inputs: list[tuple[str, str | None, str | None]]
    """Each input that differs, with what it is in each version."""
    effects: list[tuple[str, Disagreement]]
    """Each that differs visibly, with its change in words."""
    same_effects: int


def _side_by_side(name: str, *refs: str | int) -> SideBySide | None:
    """None for a version against itself, and for a damaged one: it must not block its repair."""
    with suppress(Unavailable):
        sides = [service().store.version(name, ref) for ref in refs]
        if sides[0].version != sides[1].version:
            rows = changes.typical_rows(*sides)
            chances, found = [sigmoid(row.log_odds) for row in rows], changes.disagreements(*rows)
            shown = [
                (change_of(x.profile, x.start, *x.end), x) for x in found if x.size >= _VISIBLE
            ]
            same = len(found) - len(shown)
            return SideBySide(sides, changes.compare(*sides), chances, _inputs(*sides), shown, same)
    return None


def _inputs(*sides: Version) -> list[tuple[str, str | None, str | None]]:
    """Names match as they do in a prediction. What only one side has comes first."""
    old, new = ({fold(feature.name): feature for feature in side.features} for side in sides)
    rows = [
        (feature.name, _against(old.get(key), new.get(key)), _against(new.get(key), old.get(key)))
        for key, feature in (old | new).items()
    ]
    return sorted((row for row in rows if row[1] != row[2]), key=lambda row: None not in row)


def _against(feature: AnyInput | None, other: AnyInput | None) -> str | None:
    """What an input is, with the levels that it does not share with the other version's."""
    if feature and other and feature.type == "category" and other.type == "category":
        own = [level for level in feature.levels if other.find(level) is None]
        return described(feature) + (f", with {listing(own, 5, quoted)}" if own else "")
    return described(feature) if feature else None


# Moves, each with its confirmation


@PAGES.route("GET", "/ui/models/<name>/versions/<ref>/promote")
def confirm_promotion(name: str, ref: str) -> Reply:
    alias, options = request.args.get("alias", LIVE), opt.PromoteOptions(version=ref, dry_run=True)
    return _confirmation("promote", api.promote(name, alias, options))


@PAGES.route("GET", "/ui/models/<name>/versions/<ref>/canary")
def confirm_canary(name: str, ref: str) -> Reply:
    options = opt.PromoteOptions(version=ref, dry_run=True)
    return _confirmation("start_canary", api.promote(name, LIVE, options))


@PAGES.route("GET", "/ui/models/<name>/aliases/<alias>/rollback")
def confirm_rollback(name: str, alias: str) -> Reply:
    options = opt.RollbackOptions(dry_run=True)
    return _confirmation("rollback", api.roll_back(name, alias, options))


@PAGES.route("POST", "/ui/models/<name>/aliases/<alias>/promote")
def promote(name: str, alias: str) -> Response:
    options = opt.parse(opt.PromoteOptions, _confirmed() | {"force": "force" in request.form})
    return _once(name, lambda: api.promote(name, alias, options), alias)


@PAGES.route("POST", "/ui/models/<name>/aliases/<alias>/rollback")
def roll_back(name: str, alias: str) -> Response:
    options = opt.parse(opt.RollbackOptions, _confirmed())
    return _once(name, lambda: api.roll_back(name, alias, options), alias)


@PAGES.route("POST", "/ui/models/<name>/canary/start")
def start_canary(name: str) -> Response:
    """It is confirmed as a promotion is, so a dry run of that checks that nothing has changed."""
    shown = opt.parse(opt.PromoteOptions, _confirmed() | {"dry_run": True})

    def start() -> None:
        api.promote(name, LIVE, shown)
        _set_canary(name, version=shown.version, reason=shown.reason, force="force" in request.form)

    return _once(name, start, alias=None)


@PAGES.route("GET", "/ui/models/<name>/canary")
def canary(name: str) -> Reply | Response:
    if (refs := service().store.refs(name)).canary is None:
        return see_page("versions", name=name, _anchor="history")
    state = unless_damaged(lambda: service().canaries.report(name))
    return render("canary", refs=refs, state=state)


@PAGES.route("POST", "/ui/models/<name>/canary/<any(change, end):action>")
def change_canary(name: str, action: str) -> Response:
    """The form names its canary by when that began, and leaves a later one alone."""
    running = service().store.refs(name).canary
    if running is None or running.since != request.form["since"]:
        raise Conflict("no_canary", "That canary has ended already. The history says how.")
    if action == "end":
        api.delete_canary(name, opt.parse(opt.EndCanaryOptions, _reason()))
    else:
        _set_canary(name)
    return see_page("canary", name=name)


def _set_canary(name: str, **options: object) -> None:
    share = request.form.get("percent", math.nan, type=float) / 100
    service().canaries.set(
        name, opt.parse(opt.CanaryOptions, {"share": round(share, 12), **options})
    )


def _confirmation(template: str, move: Move) -> Reply:
    store = service().store
    return render(
        template,
        move=move,
        refs=store.refs(move.model),
        version=store.version(move.model, move.version),
        pair=_side_by_side(move.model, move.previous, move.version) if move.previous else None,
    )


def _confirmed() -> dict[str, Any]:
    """A blank position is that of a damaged history. Then `expected` alone guards the move."""
    form = request.form
    return {
        "version": int(form["version"]) if form["version"].isdecimal() else 0,
        "expected": form["expected"] or None,
        "expected_position": form["expected_position"] or None,
        **_reason(),
    }


def _reason() -> dict[str, str | None]:
    return {"reason": request.form.get("reason", "").strip() or None}


def _once(name: str, move: Callable[[], object], alias: str | None) -> Response:
    """A second click, or a second tab, finds the alias or else the canary where it was to go."""
    try:
        move()
    except Conflict:
        refs = service().store.refs(name)
        number = refs.aliases.get(alias) if alias else refs.canary and refs.canary.version
        if number != _confirmed()["version"]:
            raise
        return see_page("versions", name=name, repeated="true")
    return see_page("versions" if alias else "canary", name=name)
