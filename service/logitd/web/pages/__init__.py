"""The web pages."""

from flask import Blueprint, Response, send_from_directory

from logitd.web.access import Access
from logitd.web.pages import sign_in
from logitd.web.pages.rendering import page_error
from logitd.web.policy import Policy

__all__ = ["blueprint", "page_error"]

blueprint = Blueprint("pages", __name__, template_folder="templates")
for module in (sign_in,):
    blueprint.register_blueprint(module.blueprint)


@blueprint.get("/ui/static/<path:filename>")
@Policy(Access.OPEN)
def static_file(filename: str) -> Response:
    return send_from_directory(f"{blueprint.root_path}/static", filename)
