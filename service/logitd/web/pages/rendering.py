"""What every page is made with: a template as a reply, paged lists, and commands to copy.

Errors are pages too.
"""

import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlsplit

from flask import g, has_request_context, redirect, render_template, request, url_for
from werkzeug import Response

from logitd.errors import Forbidden, Problem, Unavailable
from logitd.options import Page
from logitd.web.calls import Reply, problem_headers, problem_reply
from logitd.web.pages.wording import for_the_form
from logitd.web.routing import Group
from logitd.web.service import call, service

T = TypeVar("T")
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
    "breaking_change": "This would harm callers. Confirm it by ticking the box under the reasons.",
}
"""These replace the API's messages that advise a request."""
_PAGE_SIZE = 50


def render(template: str, status: int = 200, **values: object) -> Reply:
    sessions = service().access_control.sessions
    signed_in = bool(sessions and sessions.has(call()))
    text = render_template(f"pages/{template}.html", signed_in=signed_in, **values)
    return Reply(status, text.encode(errors="replace"), [*_HEADERS, *problem_headers(status)])


def render_tab(template: str, name: str, status: int = 200, **values: object) -> Reply:
    """A page of this model, under its name and tabs."""
    return render(template, status, refs=service().store.refs(name), **values)


def see_page(view: str, **values: Any) -> Response:
    return redirect(url_for(f"pages.{view}", **values), 303)


def in_page_words(problem: Problem) -> str:
    detail = re.sub(r"DELETE /models/\S+/recording", "“Stop recording”", problem.detail)
    return _PAGE_WORDS.get(problem.code) or for_the_form(detail)


def unless_damaged(read: Callable[[], T]) -> T | None:
    """A damaged file costs a page only the part that needs it, and the page names the file."""
    try:
        return read()
    except Unavailable as problem:
        g.setdefault("damage", []).append(in_page_words(problem))
        return None


def page_error(problem: Problem, status: int) -> Reply:
    """An error as a page. A 401 is the sign-in form, which leads back to where the person was."""
    if not has_request_context():  # refused on the event loop, before Flask saw the request
        return problem_reply(problem, status)
    if status == 401:
        return render("sign_in", status, destination=_way_back())
    is_refused_change = request.method == "POST" and status < 500
    title = "That cannot be done" if status in (409, 422, 501) else HTTPStatus(status).phrase
    return render(
        "error",
        status,
        title="Nothing was changed" if is_refused_change else title,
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


def _way_back() -> str:
    """The page that was asked for. A form's address is no page, so for that the page it was on."""
    path, query = quote(request.path), request.query_string.decode(errors="replace")
    if request.method == "POST":
        path, query = "/", ""
        with suppress(ValueError):
            if (source := urlsplit(request.referrer or "")).netloc == request.host:
                path, query = source.path.removeprefix(request.script_root), source.query
    return f"{path}?{query}".rstrip("?")


def _model_asked_for() -> str | None:
    """Its name, if it exists."""
    with suppress(Problem):
        return service().store.refs((request.view_args or {}).get("name", "")).model
    return None


PAGES = Group(None, ignores_query=True, on_error=page_error)
FOR_SCRIPTS = Group(None, ignores_query=True, on_error=script_error)


class Pager(NamedTuple):
    """A long list, a page at a time."""

    parameter: str
    """The name of the page's number in the query."""
    total: int

    @property
    def last(self) -> int:
        return max(-(-self.total // _PAGE_SIZE), 1)

    @property
    def number(self) -> int:
        return min(max(request.args.get(self.parameter, 1, type=int), 1), self.last)

    def from_start(self) -> Page:
        return Page(limit=_PAGE_SIZE, offset=(self.number - 1) * _PAGE_SIZE)

    def from_end(self) -> Page:
        end = max(self.total - (self.number - 1) * _PAGE_SIZE, 1)
        return Page(limit=min(_PAGE_SIZE, end), offset=max(end - _PAGE_SIZE, 0))


def curl(path: str, option: str, body: str) -> str:
    """A command for a page to offer, which is safe to paste into a shell."""
    url = f"{'https' if is_https() else 'http'}://{request.host}{request.script_root}{path}"
    token = (
        ['-H "Authorization: Bearer $LOGITD_TOKEN"'] if service().access_control.needs_token else []
    )
    return " \\\n  ".join([shlex.join(["curl", url]), *token, shlex.join([option, body])])
