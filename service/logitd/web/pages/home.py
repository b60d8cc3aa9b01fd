"""The list of models, and the form that trains one."""

from contextlib import suppress

from flask import Blueprint

from logitd.errors import NotFound, Unavailable
from logitd.model.version import Version
from logitd.options import ReadOptions
from logitd.registry.listings import Page, list_models
from logitd.web.calls import Reply, json_reply
from logitd.web.context import service
from logitd.web.pages.commands import curl
from logitd.web.pages.paging import Pager
from logitd.web.pages.rendering import page, render
from logitd.web.uploads import Upload

blueprint = Blueprint("home", __name__)


@blueprint.get("/")
@page
def models() -> Reply:
    store = service().store
    pager = Pager("page", list_models(store, Page(limit=1)).total)
    entries = list_models(store, pager.from_start()).models
    return render(
        "home",
        models=[(entry, _served(entry.name)) for entry in entries],
        pager=pager,
        command=curl("/models/people/train?target=sex", "--data-binary", "@examples/people.csv"),
    )


@blueprint.post("/ui/columns")
def columns() -> Reply:
    upload = Upload(service().settings)
    found = service().run_on_file("preview", upload.path, None, upload.options(ReadOptions))
    return json_reply({"columns": found})


def _served(name: str) -> Version | None:
    with suppress(NotFound, Unavailable):
        return service().store.scorer(name).version
    return None
