"""A version's report: first in plain words, then in charts."""

import math

from flask import Blueprint

from logitd.model.version import Version
from logitd.monitoring.stability import Window, drift_report
from logitd.web.calls import Reply
from logitd.web.context import service
from logitd.web.pages.effects import SteppedTerm, can_rank, effects, stepped_terms
from logitd.web.pages.rendering import page, render

blueprint = Blueprint("report", __name__)
_REACHES = (2, 5, 10, 20, 50, 100)


@blueprint.get("/ui/models/<name>")
@blueprint.get("/ui/models/<name>/versions/<ref>")
@page
def report(name: str, ref: str | None = None) -> Reply:
    scorer, hours = service().store.scorer(name, ref), Window().hours
    version, terms = scorer.version, stepped_terms(scorer)
    reach = _reach(terms)
    return render(
        "report",
        version=version,
        refs=service().store.refs(name),
        effects=effects(scorer),
        ranked=can_rank(version),
        terms=terms,
        doubtful={term.input for term in terms} - {t.input for t in terms if not t.is_open},
        reach=reach,
        place=lambda log_odds: f"{50 + 48 * max(-1, min(log_odds / math.log(reach), 1)):.1f}%",
        drift=drift_report(version, service().drift.recent(version, hours), hours),
        plotted=_plotted(version),
    )


def _plotted(version: Version) -> dict[str, object]:
    """What the charts draw. `guessing` is the loss of giving every row the base rate."""
    rate = version.metrics and version.metrics.base_rate
    guessing = -sum(p * math.log(p) for p in (rate, 1 - rate) if p > 0) if rate else None
    return version.model_dump(include={"metrics", "fit"}) | {"guessing": guessing}


def _reach(terms: list[SteppedTerm]) -> int:
    """The odds ratio at the end of the plot's axis. What lies beyond is drawn at the end."""
    ends = [abs(end or 0) for term in terms for end in (term.estimate, term.low, term.high)]
    return next((n for n in _REACHES if math.log(n) >= max(ends, default=0)), _REACHES[-1])
