"""The web pages."""

from flask import Flask, url_for

from logitd.registry.releases import holding_back
from logitd.web.pages import home, rendering, report, scoring, versions, wording

__all__ = ["add_to", "home", "report", "scoring", "versions"]  # each module declares its routes


def add_to(app: Flask) -> None:
    rendering.PAGES.add_to(app)
    rendering.FOR_SCRIPTS.add_to(app)
    for phrase in wording.FILTERS:
        app.add_template_filter(phrase)
    app.jinja_env.globals.update(
        labels=wording.LABELS,
        choices=wording.CHOICES,
        roles=wording.ROLES,
        holding_back=holding_back,
        static=lambda filename: url_for("pages.static", filename=filename),
    )
