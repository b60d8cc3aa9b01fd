"""What the Flask app and the fast lane both need to know of a route."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from werkzeug.routing import Rule

from logitd.errors import Problem
from logitd.web.access import Access
from logitd.web.calls import Reply, problem_reply

View = TypeVar("View", bound=Callable[..., Any])
Quick = Callable[..., Reply | None]


@dataclass(frozen=True)
class Policy:
    """Decorates a view. One that has none needs the full token, so a new route starts closed."""

    access: Access = Access.ADMIN
    quick: Quick | None = None
    """Answers a small request on the event loop, from (service, call, body, **the path's values).

    The view calls it too. It gives None for a request that it leaves to the view.
    """
    on_error: Callable[[Problem, int], Reply] = problem_reply
    has_large_answer: bool = False
    """Whether the answer grows with the model, so that only a few are made at once."""

    def __call__(self, view: View) -> View:
        view.__dict__["policy"] = self
        return view


def policy_of(view: object) -> Policy:
    policy: Policy = getattr(view, "policy", Policy())
    return policy


def route_label(rule: Rule | None) -> str:
    """The route as the docs and the metrics write it: `/models/{name}`."""
    return _braced(rule.rule) if rule else "unmatched"


@cache
def _braced(pattern: str) -> str:
    return re.sub(r"<(?:[^>]*:)?(\w+)>", r"{\1}", pattern)
