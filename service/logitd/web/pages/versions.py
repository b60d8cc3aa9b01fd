"""A model's versions: the list, two compared, the history, and promoting and rolling back.

A confirmation does exactly what it showed, or nothing. It shows a dry run, and its form holds the
version's number and the history's position at that moment. Any later change of the model moves
the position, and so voids the confirmation.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from flask import Blueprint, redirect, request, url_for
from werkzeug import Response

from logitd.errors import Conflict, Unavailable
from logitd.model.version import Version
from logitd.options import CompareOptions, PromoteOptions, RollbackOptions, parse
from logitd.registry import aliases
from logitd.registry.aliases import Move, earlier_version, read_history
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


@blueprint.get("/ui/models/<name>/aliases/<alias>/rollback")
@page
def confirm_rollback(name: str, alias: str) -> Reply:
    options = RollbackOptions(dry_run=True)
    return _confirmation("rollback", aliases.roll_back(service().store, name, alias, options))


@blueprint.post("/ui/models/<name>/aliases/<alias>/promote")
@page
def promote(name: str, alias: str) -> Response:
    options = parse(PromoteOptions, _confirmed() | {"force": "force" in request.form})
    return _move(name, alias, lambda: aliases.promote(service().store, name, alias, options))


@blueprint.post("/ui/models/<name>/aliases/<alias>/rollback")
@page
def roll_back(name: str, alias: str) -> Response:
    options = parse(RollbackOptions, _confirmed())
    return _move(name, alias, lambda: aliases.roll_back(service().store, name, alias, options))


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
        "reason": form.get("reason", "").strip() or None,
    }


def _move(name: str, alias: str, move: Callable[[], Move]) -> Response:
    """A second click, or a second tab, finds the alias where it was to go. That is no error."""
    try:
        move()
    except Conflict:
        if service().store.refs(name).aliases.get(alias) != _confirmed()["version"]:
            raise
        return redirect(url_for(".versions", name=name, repeated=alias), 303)
    return redirect(url_for(".versions", name=name), 303)
