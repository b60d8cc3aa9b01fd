"""What a Flask view reaches for: the service, the call, and the two paths to a version."""

from collections.abc import Callable

from flask import Blueprint, current_app, g

from logitd.web.calls import Call
from logitd.web.policy import View
from logitd.web.service import Service


def service() -> Service:
    current: Service = current_app.extensions["logitd"]
    return current


def call() -> Call:
    current: Call = g.call
    return current


def version_route(blueprint: Blueprint, method: str, suffix: str) -> Callable[[View], View]:
    """Serve a view for the served version of a model, and for the version that a ref names."""

    def register(view: View) -> View:
        for path in ("/models/<name>", "/models/<name>/versions/<ref>"):
            blueprint.add_url_rule(path + suffix, view_func=view, methods=[method])
        return view

    return register
