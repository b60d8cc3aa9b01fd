"""A template as a reply, with the headers that every page carries. Errors are pages too."""

from contextlib import suppress
from http import HTTPStatus
from urllib.parse import quote

from flask import has_request_context, render_template, request

from logitd.errors import Forbidden, Problem
from logitd.web.calls import Reply, problem_headers, problem_reply
from logitd.web.pages.advice import for_the_form
from logitd.web.routing import Policy
from logitd.web.service import call, service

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
_PAGE_WORDS = {
    "unknown_model": "There is no model of that name. It may have been deleted.",
    "unknown_job": "The server no longer knows this training. Look in the list of models for it.",
    "not_recording": "Recording is off for this model. Turn it on under Monitoring.",
    "alias_moved": "The model's versions changed after the confirmation was shown. Look again.",
    "breaking_change": "This would break callers. Confirm it by ticking the box under the reasons.",
}
"""In place of the API's messages that advise a request."""


def render(template: str, status: int = 200, **values: object) -> Reply:
    sessions = service().access_control.sessions
    signed_in = bool(sessions and sessions.has(call()))
    text = render_template(f"pages/{template}.html", signed_in=signed_in, **values)
    return Reply(status, text.encode(errors="replace"), [*_HEADERS, *problem_headers(status)])


def in_page_words(problem: Problem) -> str:
    return _PAGE_WORDS.get(problem.code) or for_the_form(problem.detail)


def page_error(problem: Problem, status: int) -> Reply:
    """An error as a page. A 401 is the sign-in form, which leads back to the page asked for."""
    if not has_request_context():  # refused on the event loop, before Flask saw the request
        return problem_reply(problem, status)
    if status == 401:
        path, query = quote(request.path), request.query_string.decode(errors="replace")
        return render("sign_in", status, destination=f"{path}?{query}".rstrip("?"))
    is_refused_change = request.method == "POST" and status < 500
    return render(
        "error",
        status,
        title="Nothing was changed" if is_refused_change else HTTPStatus(status).phrase,
        message=in_page_words(problem),
        model=None if isinstance(problem, Forbidden) else _model_asked_for(),
    )


def script_error(problem: Problem, status: int) -> Reply:
    """An error as JSON, for a page's script to show."""
    return problem_reply(problem.reworded(in_page_words(problem)), status)


def is_https() -> bool:
    """As the browser sees it: a proxy may have taken the encryption off."""
    told = (request.scheme, request.origin or "", request.headers.get("X-Forwarded-Proto", ""))
    return any(text.startswith("https") for text in told)


def _model_asked_for() -> str | None:
    """Its name, if it exists."""
    with suppress(Problem):
        return service().store.refs((request.view_args or {}).get("name", "")).model
    return None


page = Policy(on_error=page_error)
for_script = Policy(on_error=script_error)
