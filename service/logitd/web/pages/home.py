"""The list of models, and the form that trains one."""

from contextlib import suppress

from flask import Blueprint

from logitd.errors import Unavailable
from logitd.model.version import Summary
from logitd.options import NA_VALUES, Page
from logitd.registry.listings import ModelEntry, list_models
from logitd.registry.summaries import read_summary
from logitd.web.calls import Reply
from logitd.web.pages.commands import curl
from logitd.web.pages.paging import Pager
from logitd.web.pages.rendering import page, render
from logitd.web.service import service

blueprint = Blueprint("home", __name__)


@blueprint.get("/")
@page
def models() -> Reply:
    store = service().store
    pager = Pager("page", list_models(store, Page(limit=1)).total)
    entries = list_models(store, pager.from_start()).models
    return render(
        "home",
        models=[(entry, _served(entry)) for entry in entries],
        pager=pager,
        na_values=",".join(filter(None, NA_VALUES)),
        command=curl("/models/people/train?target=sex", "--data-binary", "@examples/people.csv"),
    )


def _served(entry: ModelEntry) -> Summary | None:
    """None if it is damaged."""
    if entry.serving:
        with suppress(Unavailable):
            return read_summary(service().store, entry.name, entry.serving, check_content=True)
    return None
