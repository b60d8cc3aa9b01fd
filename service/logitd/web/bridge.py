"""From the event loop to threads, which run the Flask app and load versions.

The whole body arrives before a thread is taken, and the answer is sent after it is given back.
So a slow caller holds no thread, and an upload that is cut off never reaches Flask.
"""

import asyncio
import io
import re
from collections.abc import Callable, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from a2wsgi.wsgi import build_environ
from flask import Flask
from werkzeug.wsgi import FileWrapper

from logitd.jobs.limit import Limit
from logitd.registry.store import NotLoaded
from logitd.web.calls import Headers, Reply, as_bytes
from logitd.web.policy import Policy
from logitd.web.service import FILES_WAITING, Service
from logitd.web.spool import Body, Spool
from logitd.web.uploads import OFFERED, SPOOLED

Scope = MutableMapping[str, Any]
Offer = Callable[[bytes], Reply | None]

_FREE_THREADS = 32
_LARGE_ANSWERS_AT_ONCE = 2
_LONG_HEAD_BYTES, _LONG_HEADS_AT_ONCE = 32 * 1024, 16
_PATH_PREFIX = re.compile(r"(/(?!\.)[A-Za-z0-9_.~@:+=-]+)+")


class FlaskAnswer(NamedTuple):
    """Unlike a `Reply`, it has all its headers, and has been counted and logged."""

    status: int
    headers: Headers
    body: bytes | IO[bytes]


class Bridge:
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
    ) -> Reply | FlaskAnswer:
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
                    return await asyncio.get_running_loop().run_in_executor(
                        self._flask_threads, self._call_flask, scope, whole, quick is not None
                    )

    async def _offer(self, quick: Offer, body: bytes | Path) -> Reply | None:
        """One to a turn of the event loop, so that small requests are answered between any two."""
        kept = []  # so that a version lasts until the next turn, if the cache has no room for it
        while True:
            await self._turn.acquire()
            asyncio.get_running_loop().call_soon(self._turn.release)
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

    def _call_flask(self, scope: Any, body: bytes | Path, was_offered: bool) -> FlaskAnswer:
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


def _answer_of(app: Flask, environ: Any) -> FlaskAnswer:
    """A file is left open and unread, for the event loop to send."""
    starts: list[Any] = []
    pieces = app(environ, cast(Any, lambda *start: starts.append(start)))
    line, headers = starts[-1]
    status, headers = int(line[:3]), as_bytes(headers)
    if isinstance(pieces, FileWrapper):
        return FlaskAnswer(status, headers, pieces.file)
    with closing(cast(Any, pieces)):
        return FlaskAnswer(status, headers, b"".join(pieces))
