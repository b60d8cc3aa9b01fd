"""Trading the token for a cookie, and giving the cookie up."""

import re

from flask import Blueprint, redirect, request, url_for
from werkzeug import Response

from logitd.errors import Forbidden, Unauthenticated
from logitd.web.access import SESSION_SECONDS, Access, require_same_site
from logitd.web.calls import Reply
from logitd.web.pages.rendering import is_https, page_error, render
from logitd.web.routing import Policy
from logitd.web.service import call, service

blueprint = Blueprint("sign_in", __name__)
_open = Policy(Access.OPEN, on_error=page_error)
_LOCAL_PATH = re.compile(r"/(?!/)[^\\\x00-\x20\x7f]*")


@blueprint.get("/ui/sign-in")
@_open
def form() -> Reply | Response:
    if not service().access_control.needs_token:
        return redirect(request.script_root + _destination(), 303)
    return render("sign_in", destination=_destination())


@blueprint.post("/ui/sign-in")
@_open
def sign_in() -> Reply | Response:
    require_same_site(call())
    control, token = service().access_control, request.form.get("token", "")
    try:
        bearer = {b"authorization": b"Bearer " + token.encode()}
        control.check(call()._replace(headers=bearer), Access.ADMIN)
    except Unauthenticated:
        return render("sign_in", 401, destination=_destination(), fault="That is not the token.")
    except Forbidden as problem:
        return render("sign_in", 403, destination=_destination(), fault=problem.detail)
    response = redirect(request.script_root + _destination(), 303)
    if control.sessions:
        response.set_cookie(
            control.sessions.cookie,
            control.sessions.issue(),
            max_age=SESSION_SECONDS,
            secure=is_https(),
            httponly=True,
            samesite="Lax",
        )
    return response


@blueprint.post("/ui/sign-out")
@_open
def sign_out() -> Response:
    require_same_site(call())
    response = redirect(url_for(".form"), 303)
    if sessions := service().access_control.sessions:
        response.delete_cookie(sessions.cookie, secure=is_https())
    return response


def _destination() -> str:
    """Where the person was going, if that is on this server."""
    wanted = request.values.get("next", "")
    return wanted if _LOCAL_PATH.fullmatch(wanted) else "/"
