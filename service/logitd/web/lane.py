"""The ASGI app. It answers quick predictions and probes on the event loop, and bridges the rest.

The lane is transport only. Routes, access, scoring, errors and metrics are the Flask app's.
"""

import asyncio
import io
import re
import threading
import time
from collections.abc import Callable, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

from a2wsgi.wsgi import build_environ
from flask import Flask
from werkzeug.exceptions import HTTPException
from werkzeug.wsgi import FileWrapper

from logitd.errors import Problem
from logitd.jobs.queue import Limit
from logitd.registry.store import NotLoaded
from logitd.web.access import Access
from logitd.web.calls import Call, Reply, as_bytes
from logitd.web.routing import Policy, policy_of, route_label
from logitd.web.service import FILES_WAITING, Service
from logitd.web.spool import Body, Receive, Send, Spool
from logitd.web.uploads import OFFERED, SMALL_BODY_BYTES, SPOOLED

Scope = MutableMapping[str, Any]
Offer = Callable[[bytes], Reply | None]

_CACHED_PATH = 256  # characters, so that callers cannot fill the memory with paths
_ENCODINGS = frozenset([b"content-encoding", b"transfer-encoding"])
_FREE_THREADS = 32
_LARGE_ANSWERS_AT_ONCE = 2
_PATH_PREFIX = re.compile(r"(/(?!\.)[A-Za-z0-9_.~@:+=-]+)+")
_LONG_HEAD_BYTES, _LONG_HEADS_AT_ONCE = 32 * 1024, 16


class Lane:
    def __init__(self, app: Flask) -> None:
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
        request_id = service.identify(call)
        answer: Reply | None = None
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
            answer = service.refusal(error, policy.on_error, call)
            content = answer.body
        status, headers = answer.status, answer.headers
        if not answer.is_finished:
            service.count_and_log(call, label, status, started, True, headers)
            length_header = b"content-length", b"%d" % answer.length
            headers = [*headers, length_header, (b"x-request-id", request_id)]
        del answer  # which may be large, and is in a file by now
        start = {"type": "http.response.start", "status": status, "headers": headers}
        if not isinstance(content, bytes) or len(content) > SMALL_BODY_BYTES:
            return await self._spool.send(start, content, send)
        await send(start)
        return await send({"type": "http.response.body", "body": content})

    def _match(self, method: str, path: str) -> tuple[str, Policy, dict[str, Any]]:
        """The route's label and policy, and the values in the path."""
        try:
            rule, values = self._urls.match(path, method, return_rule=True)
        except HTTPException:
            rule, values = None, {}
        policy = policy_of(self._app, rule) if method != "OPTIONS" else Policy()
        return route_label(rule), policy, dict(values)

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


class Bridge:
    """From the event loop to threads, which run the Flask app and load versions.

    The whole body arrives before a thread is taken, and the answer is sent after it is given back.
    So a slow caller holds no thread, and an upload that is cut off never reaches Flask.
    """

    def __init__(self, app: Flask, service: Service, spool: Spool) -> None:
        self._app, self._store, self._spool = app, service.store, spool
        threads = _FREE_THREADS + FILES_WAITING + service.settings.max_jobs  # each waiter holds one
        self._flask_threads = ThreadPoolExecutor(threads)
        self._requests = Limit(8 * threads, "requests are under way")
        self._long_heads = Limit(_LONG_HEADS_AT_ONCE, "requests with long headers are under way")
        self._large_answers = asyncio.Semaphore(_LARGE_ANSWERS_AT_ONCE)
        self._turn = asyncio.Lock()
        self._loading_threads = ThreadPoolExecutor()
        self._loading: dict[tuple[str, int], asyncio.Future[object]] = {}

    async def __call__(
        self, scope: Scope, policy: Policy, body: Body | bytes, quick: Offer | None
    ) -> Reply:
        """`quick` is offered a body that is not large, before Flask is."""
        with ExitStack() as cleanup:
            if _head_bytes(scope) > _LONG_HEAD_BYTES:  # it is kept even if its connection closes
                cleanup.enter_context(self._long_heads)
            whole = body if isinstance(body, bytes) else await self._spool.read(body, cleanup)
            is_small = isinstance(body, bytes) or not body.is_large
            if quick and is_small and (reply := await self._offer(quick, whole)):
                return reply
            with self._requests:
                async with self._large_answers if policy.has_large_answer else nullcontext():
                    await self._take_turn()  # starting a thread is slow while others are busy
                    return await asyncio.get_running_loop().run_in_executor(
                        self._flask_threads, self._call_flask, scope, whole, quick is not None
                    )

    async def _take_turn(self) -> None:
        """One to a turn of the event loop, so that small requests are answered between any two."""
        await self._turn.acquire()
        asyncio.get_running_loop().call_soon(self._turn.release)

    async def _offer(self, quick: Offer, body: bytes | Path) -> Reply | None:
        kept = []  # so that a version lasts until the next turn, if the cache has no room for it
        while True:
            await self._take_turn()
            try:
                return quick(body if isinstance(body, bytes) else body.read_bytes())
            except NotLoaded as absent:
                kept.append(await asyncio.shield(self._load(absent.name, absent.number)))

    def _load(self, name: str, number: int) -> asyncio.Future[object]:
        """All the requests for one version wait for one thread."""
        if (name, number) not in self._loading:
            loading = self._loading[name, number] = asyncio.get_running_loop().run_in_executor(
                self._loading_threads, self._store.preload, name, number
            )
            loading.add_done_callback(lambda _: self._loading.pop((name, number)))
        return self._loading[name, number]

    def _call_flask(self, scope: Any, body: bytes | Path, was_offered: bool) -> Reply:
        stream: Any = body.open("rb") if isinstance(body, Path) else io.BytesIO(body)
        with stream:
            environ: Any = build_environ(scope, stream)
            environ[SPOOLED], environ[OFFERED] = body, was_offered
            environ["CONTENT_LENGTH"] = str(stream.seek(0, io.SEEK_END))
            environ.pop("HTTP_TRANSFER_ENCODING", None)
            stream.seek(0)
            # What a proxy took off the path. Flask puts it before each link that `url_for` makes.
            prefix = environ.get("HTTP_X_FORWARDED_PREFIX", "").rstrip("/")
            if _PATH_PREFIX.fullmatch(prefix):
                environ["SCRIPT_NAME"] = prefix
            return _answer_of(self._app, environ)


def _head_bytes(scope: Scope) -> int:
    headers = sum(len(name) + len(value) for name, value in scope["headers"])
    return len(scope["raw_path"]) + len(scope["query_string"]) + headers


def _answer_of(app: Flask, environ: Any) -> Reply:
    """A file is left open and unread, for the event loop to send."""
    starts: list[Any] = []
    pieces = app(environ, cast(Any, lambda *start: starts.append(start)))
    line, headers = starts[-1]
    status, headers = int(line[:3]), as_bytes(headers)
    if isinstance(pieces, FileWrapper):
        return Reply(status, pieces.file, headers, is_finished=True)
    with closing(cast(Any, pieces)):
        return Reply(status, b"".join(pieces), headers, is_finished=True)
