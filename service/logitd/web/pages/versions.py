"""A model's versions: the list, two compared, and the history."""

from contextlib import suppress

from flask import Blueprint, request

from logitd.errors import Unavailable
from logitd.options import CompareOptions
from logitd.registry.history import earlier_version
from logitd.registry.listings import describe_model
from logitd.registry.refs import LIVE, Refs
from logitd.web.calls import Reply
from logitd.web.pages.comparison import side_by_side
from logitd.web.pages.paging import Pager
from logitd.web.pages.rendering import for_script, page, render
from logitd.web.service import service
from logitd.web.uploads import Upload

blueprint = Blueprint("versions", __name__)


@blueprint.get("/ui/models/<name>/versions")
@page
def versions(name: str) -> Reply:
    store = service().store
    refs = store.refs(name)
    history = store.history(refs)
    pager, history_pager = Pager("page", len(list(refs.numbers()))), Pager("history", len(history))
    a, b = (request.args.get(side) or n for side, n in zip("ab", _telling_pair(refs), strict=True))
    newest = None
    with suppress(Unavailable):
        newest = store.version(name, refs.latest)
    return render(
        "versions",
        refs=refs,
        newest=newest,
        rollbacks=_rollbacks(refs),
        summaries=describe_model(store, name, pager.from_end()).versions[::-1],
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


def _rollbacks(refs: Refs) -> dict[str, int]:
    """Where each alias that can be rolled back would go. A damaged version is no way back."""
    store, found = service().store, {}
    for alias in dict.fromkeys([LIVE, *refs.aliases]):
        with suppress(Unavailable):
            if number := earlier_version(store, refs, alias):
                found[alias] = store.version(refs.model, number).version
    return found
