"""A model's versions: the list, two compared, the history, promoting, rolling back and the canary.

A confirmation does exactly what it showed, or nothing. It shows a dry run, and its form holds the
version's number and the history's position at that moment. Any later change of the model moves
the position, and so voids the confirmation.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from flask import Blueprint, redirect, request, url_for
from werkzeug import Response

from logitd.errors import Conflict, Unavailable
from logitd.model.version import Version
from logitd.options import (
    CanaryOptions,
    CompareOptions,
    EndCanaryOptions,
    PromoteOptions,
    RollbackOptions,
    parse,
)
from logitd.registry import aliases
from logitd.registry.aliases import Move, earlier_version, read_history
from logitd.registry.canary import end_canary
from logitd.registry.listings import describe_model
from logitd.registry.refs import LIVE, Refs
from logitd.registry.releases import holding_back
from logitd.web.calls import Reply
from logitd.web.pages.effects.comparison import side_by_side
from logitd.web.pages.rendering import Pager, for_script, page, render, unless_damaged
from logitd.web.service import service
from logitd.web.uploads import Upload

blueprint = Blueprint("versions", __name__)


@blueprint.get("/ui/models/<name>/versions")
@page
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
        pair=side_by_side(name, a, b),
        is_recorded=service().recorder.is_on(name),
    )


@blueprint.post("/ui/models/<name>/compare")
@for_script
def compare(name: str) -> Reply:
    """The verdict on two versions and one table, as a piece of the page."""
    upload = Upload()
    comparison = service().compare(name, upload.path, upload.options(CompareOptions))
    return render("verdict", comparison=comparison)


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


@blueprint.get("/ui/models/<name>/versions/<ref>/promote")
@page
def confirm_promotion(name: str, ref: str) -> Reply:
    alias, options = request.args.get("alias", LIVE), PromoteOptions(version=ref, dry_run=True)
    return _confirmation("promote", aliases.promote(service().store, name, alias, options))


@blueprint.get("/ui/models/<name>/versions/<ref>/canary")
@page
def confirm_canary(name: str, ref: str) -> Reply:
    options = PromoteOptions(version=ref, dry_run=True)
    return _confirmation("start_canary", aliases.promote(service().store, name, LIVE, options))


@blueprint.get("/ui/models/<name>/aliases/<alias>/rollback")
@page
def confirm_rollback(name: str, alias: str) -> Reply:
    options = RollbackOptions(dry_run=True)
    return _confirmation("rollback", aliases.roll_back(service().store, name, alias, options))


@blueprint.post("/ui/models/<name>/aliases/<alias>/promote")
@page
def promote(name: str, alias: str) -> Response:
    options = parse(PromoteOptions, _confirmed() | {"force": "force" in request.form})
    return _once(name, lambda: aliases.promote(service().store, name, alias, options), alias)


@blueprint.post("/ui/models/<name>/aliases/<alias>/rollback")
@page
def roll_back(name: str, alias: str) -> Response:
    options = parse(RollbackOptions, _confirmed())
    return _once(name, lambda: aliases.roll_back(service().store, name, alias, options), alias)


@blueprint.post("/ui/models/<name>/canary/start")
@page
def start_canary(name: str) -> Response:
    """It is confirmed as a promotion is, so a dry run of that checks that nothing has changed."""
    shown = parse(PromoteOptions, _confirmed() | {"dry_run": True})

    def start() -> None:
        aliases.promote(service().store, name, LIVE, shown)
        _set_canary(name, version=shown.version, reason=shown.reason, force="force" in request.form)

    return _once(name, start, alias=None)


@blueprint.get("/ui/models/<name>/canary")
@page
def canary(name: str) -> Reply | Response:
    if (refs := service().store.refs(name)).canary is None:
        return redirect(url_for(".versions", name=name, _anchor="history"))
    state = unless_damaged(lambda: service().canaries.report(name))
    return render("canary", refs=refs, state=state)


@blueprint.post("/ui/models/<name>/canary/<any(change, end):action>")
@page
def change_canary(name: str, action: str) -> Response:
    """The form names its canary by when that began, and leaves a later one alone."""
    running = service().store.refs(name).canary
    if running is None or running.since != request.form["since"]:
        raise Conflict("no_canary", "That canary has ended already. The history says how.")
    if action == "end":
        end_canary(service().store, name, parse(EndCanaryOptions, _reason()).reason)
    else:
        _set_canary(name)
    return redirect(url_for(".canary", name=name), 303)


def _set_canary(name: str, **options: object) -> None:
    share = request.form.get("percent", math.nan, type=float) / 100
    service().canaries.set(name, parse(CanaryOptions, {"share": round(share, 12), **options}))


def _confirmation(template: str, move: Move) -> Reply:
    store = service().store
    return render(
        template,
        move=move,
        refs=store.refs(move.model),
        version=store.version(move.model, move.version),
        pair=side_by_side(move.model, move.previous, move.version) if move.previous else None,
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
        return redirect(url_for(".versions", name=name, repeated="true"), 303)
    return redirect(url_for(".versions" if alias else ".canary", name=name), 303)
