"""A model's versions: the list, two side by side, the history, and moving an alias."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from flask import Blueprint, redirect, request
from werkzeug import Response

from logitd.errors import Unavailable
from logitd.model.version import Version
from logitd.options import from_query
from logitd.registry import releases
from logitd.registry.changes import compare
from logitd.registry.listings import describe_model
from logitd.registry.refs import LIVE, Refs, check_alias_name
from logitd.web.calls import Reply
from logitd.web.context import service
from logitd.web.pages.paging import Pager
from logitd.web.pages.rendering import page, render
from logitd.web.routes.releases import Move, Rollback

blueprint = Blueprint("versions", __name__)


@blueprint.get("/ui/models/<name>/versions")
@page
def versions(name: str) -> Reply:
    store = service().store
    refs = store.refs(name)
    history = store.history(refs)
    pager, history_pager = Pager("page", len(list(refs.numbers()))), Pager("history", len(history))
    a, b = (request.args.get(side) or n for side, n in zip("ab", _telling_pair(refs), strict=True))
    return render(
        "versions",
        refs=refs,
        summaries=describe_model(store, name, pager.from_end()).versions[::-1],
        pager=pager,
        history=history[history_pager.from_end().span][::-1],
        history_pager=history_pager,
        moved={event.alias for event in history if event.previous},
        chosen=(refs.resolve(a), refs.resolve(b)),
        pair=_side_by_side(name, a, b),
    )


@blueprint.get("/ui/models/<name>/versions/<ref>/promote")
@page
def confirm_promotion(name: str, ref: str) -> Reply:
    refs, alias = service().store.refs(name), request.args.get("alias", LIVE)
    check_alias_name(alias)
    in_use, number = refs.served if alias == LIVE else refs.aliases.get(alias), refs.resolve(ref)
    pair = _side_by_side(name, in_use, number) if in_use else None
    return render("promote", refs=refs, alias=alias, number=number, in_use=in_use, pair=pair)


@blueprint.post("/ui/models/<name>/versions/<ref>/promote")
@page
def promote(name: str, ref: str) -> Response:
    move, alias = from_query(Move, request.form.items()), request.args.get("alias", LIVE)
    releases.promote(service().store, name, alias, ref, move.expected, move.force)
    return redirect(f"/ui/models/{name}/versions", 303)


@blueprint.get("/ui/models/<name>/aliases/<alias>/rollback")
@page
def confirm_rollback(name: str, alias: str) -> Reply:
    store = service().store
    refs = store.refs(name)
    moves = [event for event in store.history(refs) if event.alias == alias]
    earlier = releases.rollback_target(store, refs, alias)
    return render("rollback", refs=refs, alias=alias, earlier=earlier, moves=moves[::-1])


@blueprint.post("/ui/models/<name>/aliases/<alias>/rollback")
@page
def roll_back(name: str, alias: str) -> Response:
    options = from_query(Rollback, request.form.items())
    releases.roll_back(service().store, name, alias, options.condition)
    return redirect(f"/ui/models/{name}/versions", 303)


def _telling_pair(refs: Refs) -> tuple[int, int]:
    """The newest version, against the served one or else the one before it."""
    earlier = list(refs.numbers())[-2:][0]
    return earlier if refs.served == refs.latest else refs.served, refs.latest


def _side_by_side(name: str, *refs: str | int) -> dict[str, Any] | None:
    """None for a version against itself, and for a damaged one: it must not block its repair."""
    with suppress(Unavailable):
        before, after = sides = [service().store.scorer(name, ref).version for ref in refs]
        if before.version != after.version:
            return {
                "sides": sides,
                "changes": compare(before, after),
                "weights": _paired(sides, lambda v: ((c.term, c.estimate) for c in v.coefficients)),
                "inputs": _paired(sides, lambda v: ((f.name, f) for f in v.features)),
            }
    return None


def _paired(
    sides: list[Version], entries: Callable[[Version], Iterable[tuple[str, object]]]
) -> list[tuple[str, object, object]]:
    """What only one side has comes first."""
    before, after = (dict(entries(side)) for side in sides)
    keys = sorted(before | after, key=lambda key: key in before and key in after)
    return [(key, before.get(key), after.get(key)) for key in keys]
