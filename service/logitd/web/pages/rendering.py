"""A template as a reply, with the headers that every page carries. Errors are pages too."""

from http import HTTPStatus
from urllib.parse import quote

from flask import has_request_context, render_template, request

from logitd.errors import Problem
from logitd.web.calls import Reply, problem_headers, problem_reply
from logitd.web.context import call, service
from logitd.web.policy import Policy

_CONTENT_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    b"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = (
    (b"content-type", b"text/html; charset=utf-8"),
    (b"content-security-policy", _CONTENT_POLICY),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
)


def render(template: str, status: int = 200, **values: object) -> Reply:
    sessions = service().guard.sessions
    signed_in = bool(sessions and sessions.has(call()))
    text = render_template(f"pages/{template}.html", signed_in=signed_in, **values)
    return Reply(status, text.encode(errors="replace"), [*_HEADERS, *problem_headers(status)])


def page_error(problem: Problem, status: int) -> Reply:
    """An error as a page. A 401 is the sign-in form, which leads back to the page asked for."""
    if not has_request_context():  # refused on the event loop, before Flask saw the request
        return problem_reply(problem, status)
    if status == 401:
        query = request.query_string.decode(errors="replace")
        return render("sign_in", status, destination=f"{quote(request.path)}?{query}".rstrip("?"))
    return render("error", status, title=HTTPStatus(status).phrase, problem=problem)


def is_https() -> bool:
    """As the browser sees it: a proxy may have taken the encryption off."""
    told = (request.scheme, request.origin or "", request.headers.get("X-Forwarded-Proto", ""))
    return any(text.startswith("https") for text in told)


page = Policy(on_error=page_error)
