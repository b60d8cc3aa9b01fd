"""Promoting and rolling back. A confirmation does exactly what it showed, or nothing.

It shows a dry run, and its form holds the version's number and the history's position at that
moment. Any later change of the model moves the position, and so voids the confirmation.
"""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, redirect, request, url_for
from werkzeug import Response

from logitd.errors import Conflict
from logitd.options import PromoteOptions, RollbackOptions, parse
from logitd.registry import aliases
from logitd.registry.aliases import Move
from logitd.registry.refs import LIVE
from logitd.web.calls import Reply
from logitd.web.pages.comparison import side_by_side
from logitd.web.pages.rendering import page, render
from logitd.web.service import service

blueprint = Blueprint("moves", __name__)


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
    """The second click of a double click finds the alias where it was to go, and is no error."""
    try:
        move()
    except Conflict:
        if service().store.refs(name).aliases.get(alias) != _confirmed()["version"]:
            raise
    return redirect(url_for("pages.versions.versions", name=name), 303)
