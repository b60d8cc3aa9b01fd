"""Scoring a file, and downloading it with the predictions."""

from flask import Blueprint, Response

from logitd.web.calls import Reply
from logitd.web.pages.rendering import for_script, page, render
from logitd.web.routes import predictions
from logitd.web.service import service

blueprint = Blueprint("scoring", __name__)


@blueprint.get("/ui/models/<name>/score")
@blueprint.get("/ui/models/<name>/versions/<ref>/score")
@page
def form(name: str, ref: str | None = None) -> Reply:
    store = service().store
    return render("scoring", version=store.version(name, ref), refs=store.refs(name))


@blueprint.post("/ui/models/<name>/versions/<ref>/score")
@for_script
def score(name: str, ref: str) -> Reply | Response:
    """The API's own route, with its errors in the page's words."""
    return predictions.predict(name, ref)
