"""The web pages."""

from flask import Blueprint, Response, redirect, request, send_from_directory, url_for
from werkzeug import Response as Redirection

from logitd.errors import NotFound
from logitd.phrases import quote
from logitd.registry.releases import holding_back
from logitd.web.access import Access
from logitd.web.calls import Reply
from logitd.web.pages import home, monitoring, report, scoring, sign_in, versions, wording
from logitd.web.pages.rendering import page, page_error
from logitd.web.pages.wording import CHOICES, LABELS, ROLES
from logitd.web.routing import Policy

__all__ = ["blueprint", "page_error"]


blueprint = Blueprint("pages", __name__, template_folder="templates")
for module in (home, report, scoring, monitoring, versions, sign_in):
    blueprint.register_blueprint(module.blueprint)
for phrase in wording.FILTERS:
    blueprint.add_app_template_filter(phrase)
blueprint.add_app_template_global(holding_back)
blueprint.context_processor(lambda: {"labels": LABELS, "choices": CHOICES, "roles": ROLES})


@blueprint.app_template_global()
def static(filename: str) -> str:
    return url_for("pages.static_file", filename=filename)


@blueprint.get("/ui/static/<path:filename>")
@Policy(Access.OPEN)
def static_file(filename: str) -> Response:
    return send_from_directory(f"{blueprint.root_path}/static", filename)


@blueprint.get("/ui")
@blueprint.get("/ui/")
@blueprint.get("/ui/models")
@page
def start() -> Redirection:
    return redirect(url_for("pages.home.models"))


@blueprint.get("/ui/<path:rest>")
@page
def unknown(rest: str) -> Reply:
    raise NotFound("not_found", f"There is no page {quote(request.path)}.")
