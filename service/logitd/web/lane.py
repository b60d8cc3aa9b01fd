"""The ASGI app. It answers quick predictions and probes on the event loop, and bridges the rest.

The lane is transport only. Routes, access, scoring, errors and metrics are the Flask app's own.
"""

import asyncio
import time
from functools import lru_cache, partial
from typing import Any, NamedTuple

from werkzeug.exceptions import HTTPException

from logitd.errors import Problem
from logitd.web.access import Access
from logitd.web.app import App, cut_off
from logitd.web.bridge import Bridge, Scope, Send
from logitd.web.calls import Call
from logitd.web.policy import Policy, route_label
from logitd.web.service import Service
from logitd.web.spool import Receive, body_pieces
from logitd.web.uploads import SMALL_BODY_BYTES

_ENCODINGS = frozenset([b"content-encoding", b"transfer-encoding"])


class _Route(NamedTuple):
    label: str
    policy: Policy
    values: dict[str, Any]


class Lane:
    def __init__(self, app: App) -> None:
        self._app = app
        self._service: Service = app.extensions["logitd"]
        self._bridge = Bridge(app, self._service.settings)
        self._urls = app.url_map.bind("")
        self._route = lru_cache(1024)(self._match)
        self._quick_bytes = min(SMALL_BODY_BYTES, self._service.settings.max_upload_bytes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        started, service, client = time.perf_counter(), self._service, scope.get("client")
        call = Call(
            scope["method"], dict(scope["headers"]), scope["query_string"], client and client[0]
        )
        label, policy, values = self._route(call.method, scope["path"])
        request_id = service.request_id(call)
        try:
            reply, body, quick = None, None, None
            length = int(call.headers.get(b"content-length", 0))
            is_plain = _ENCODINGS.isdisjoint(call.headers)
            if policy.quick and is_plain and length <= self._quick_bytes:
                service.access_control.check(call, policy.access)
                # The connection answers the first call at once, so only later ones are timed.
                message = await receive()
                body = message.get("body", b"")
                if message.get("more_body"):
                    async for piece in body_pieces(receive, service.settings.stall_seconds):
                        body += piece
                if len(body) < length or message["type"] != "http.request":
                    raise cut_off()
                reply = policy.quick(service, call, body, **values)
            elif not self._admits(call, policy):
                body = b""  # Flask refuses it in the route's own way, and nothing is spooled
            elif policy.quick and is_plain:
                quick = partial(policy.quick, service, call, **values)
            if reply is None:
                is_open = policy.access is Access.OPEN
                if not (reply := await self._bridge(scope, receive, send, body, is_open, quick)):
                    return None
        except Exception as error:
            reply = service.refusal(error, policy, request_id)
        service.count_and_log(call, label, reply.status, started, request_id, True, reply.headers)
        length_header = b"content-length", b"%d" % len(reply.body)
        headers = [*reply.headers, length_header, (b"x-request-id", request_id)]
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body})
        return None

    def _match(self, method: str, path: str) -> _Route:
        try:
            rule, values = self._urls.match(path, method, return_rule=True)
        except HTTPException:
            rule, values = None, {}
        policy = self._app.policy(rule) if method != "OPTIONS" else Policy()
        return _Route(route_label(rule), policy, dict(values))

    def _admits(self, call: Call, policy: Policy) -> bool:
        try:
            self._service.access_control.check(call, policy.access)
        except Problem:
            return False
        return True

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await asyncio.to_thread(self._service.close)
        await send({"type": "lifespan.shutdown.complete"})
