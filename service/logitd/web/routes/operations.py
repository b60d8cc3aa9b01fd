"""Probes and metrics."""

import os

from flask import Blueprint
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from logitd.errors import Unavailable
from logitd.web.access import Access
from logitd.web.calls import Call, Reply, json_reply
from logitd.web.context import call, service
from logitd.web.policy import Policy
from logitd.web.service import Service

blueprint = Blueprint("operations", __name__)


def _alive(service: Service, call: Call, body: bytes) -> Reply:
    return json_reply({"status": "ok"})


def check_ready(service: Service, call: Call, body: bytes) -> Reply:
    if not os.access(service.store.root, os.R_OK | os.X_OK):
        raise Unavailable("not_ready", "The registry directory cannot be read.")
    return json_reply({"status": "ok"})


@blueprint.get("/healthz")
@Policy(Access.OPEN, quick=_alive)
def alive() -> Reply:
    return _alive(service(), call(), b"")


@blueprint.get("/readyz")
@Policy(Access.OPEN, quick=check_ready)
def ready() -> Reply:
    return check_ready(service(), call(), b"")


@blueprint.get("/metrics")
@Policy(Access.PREDICT)
def metrics() -> Reply:
    text = service().metrics.exposition(len(service().jobs.active()), service().gauges.read())
    return Reply(200, text, [(b"content-type", CONTENT_TYPE_PLAIN_0_0_4.encode())])
