"""The ASGI app. It answers quick predictions and probes on the event loop, and bridges the rest.

The lane is transport only. Routes, access, scoring, errors and metrics are the Flask app's own.
"""

import asyncio
import threading
import time
from functools import lru_cache, partial
from typing import Any, NamedTuple

from werkzeug.exceptions import HTTPException

from logitd.errors import Problem
from logitd.registry.store import NotLoaded
from logitd.web.access import Access
from logitd.web.app import App
from logitd.web.bridge import Bridge, FlaskAnswer, Scope
from logitd.web.calls import Call, Reply
from logitd.web.policy import Policy, route_label
from logitd.web.service import Service
from logitd.web.spool import Body, Receive, Send, Spool
from logitd.web.uploads import SMALL_BODY_BYTES

_CACHED_PATH = 256  # characters, so that callers cannot fill the memory with paths
_ENCODINGS = frozenset([b"content-encoding", b"transfer-encoding"])


class _Route(NamedTuple):
    label: str
    policy: Policy
    values: dict[str, Any]


class Lane:
    def __init__(self, app: App) -> None:
        self._app = app
        self._service: Service = app.extensions["logitd"]
        self._service.store.event_loop_thread = threading.current_thread()
        self._spool = Spool(self._service.settings)
        self._bridge = Bridge(app, self._service, self._spool)
        self._urls = app.url_map.bind("")
        self._match_again = lru_cache(1024)(self._match)
        self._quick_bytes = min(SMALL_BODY_BYTES, self._service.settings.max_upload_bytes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        started, service, client = time.perf_counter(), self._service, scope.get("client")
        call = Call(
            scope["method"], dict(scope["headers"]), scope["query_string"], client and client[0]
        )
        match = self._match_again if len(path := scope["path"]) <= _CACHED_PATH else self._match
        label, policy, values = match(call.method, path)
        request_id = service.request_id(call)
        answer: Reply | FlaskAnswer | None = None
        try:
            length = int(call.headers.get(b"content-length", 0))
            quick = policy.quick if _ENCODINGS.isdisjoint(call.headers) else None
            body: Body | bytes
            if quick and length <= self._quick_bytes:
                service.access_control.check(call, policy.access)
                # The connection answers the first call at once, so only later ones are timed.
                message = await receive()
                body = message.get("body", b"")
                if len(body) < length or message["type"] != "http.request":
                    body = await self._body(receive, length, policy).whole(message)
                try:
                    answer = quick(service, call, body, **values)
                    quick = None
                except NotLoaded:
                    answer = None  # the bridge offers it again, once the version is loaded
            elif self._admits(call, policy):
                body = self._body(receive, length, policy)
            else:
                body, quick = b"", None  # Flask refuses it in the route's way. Nothing is spooled
            if answer is None:
                offer = partial(quick, service, call, **values) if quick else None
                answer = await self._bridge(scope, policy, body, offer)
            content = self._spool.keep(answer.body)
        except Exception as error:
            answer = service.refusal(error, policy, request_id)
            content = answer.body
        status, headers = answer.status, answer.headers
        if isinstance(answer, Reply):
            service.count_and_log(call, label, status, started, request_id, True, headers)
            length_header = b"content-length", b"%d" % len(answer.body)
            headers = [*headers, length_header, (b"x-request-id", request_id)]
        del answer  # which may be large, and is in a file by now
        start = {"type": "http.response.start", "status": status, "headers": headers}
        if not isinstance(content, bytes) or len(content) > SMALL_BODY_BYTES:
            return await self._spool.send(start, content, send)
        await send(start)
        return await send({"type": "http.response.body", "body": content})

    def _match(self, method: str, path: str) -> _Route:
        try:
            rule, values = self._urls.match(path, method, return_rule=True)
        except HTTPException:
            rule, values = None, {}
        policy = self._app.policy(rule) if method != "OPTIONS" else Policy()
        return _Route(route_label(rule), policy, dict(values))

    def _body(self, receive: Receive, length: int, policy: Policy) -> Body:
        """A route that is open takes only a small one."""
        settings = self._service.settings
        limit = self._quick_bytes if policy.access is Access.OPEN else settings.max_upload_bytes
        return Body(receive, length, limit, settings.stall_seconds)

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
