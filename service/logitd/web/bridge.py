"""From the event loop to the Flask app's threads.

The whole body arrives before a thread is taken. So a slow upload holds no thread, and one that
is cut off never reaches Flask.
"""

import asyncio
import io
import re
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from a2wsgi import WSGIMiddleware
from flask import Flask

from logitd.jobs.limit import Limit
from logitd.settings import Settings
from logitd.web.calls import Reply
from logitd.web.service import FILES_WAITING
from logitd.web.spool import Receive, Spool
from logitd.web.uploads import OFFERED, SMALL_BODY_BYTES, SPOOLED

Scope = MutableMapping[str, Any]
Send = Callable[[Any], Awaitable[None]]

_FREE_THREADS = 32
_STREAM = "logitd.stream"
_PATH_PREFIX = re.compile(r"(/(?!\.)[A-Za-z0-9_.~@:+=-]+)+")


class Bridge:
    def __init__(self, app: Flask, settings: Settings) -> None:
        self._app, self._settings = app, settings
        threads = _FREE_THREADS + FILES_WAITING + settings.max_jobs  # each that waits holds one
        self._wsgi: Any = WSGIMiddleware(self._call_flask, workers=threads, send_queue_size=2)
        self._requests = Limit(8 * threads, "requests are under way")
        self._spool = Spool(settings)
        self._turn = asyncio.Lock()

    async def __call__(
        self,
        scope: Scope,
        receive: Receive,
        send: Send,
        body: bytes | None,
        is_open: bool,
        quick: Callable[[bytes], Reply | None] | None = None,
    ) -> Reply | None:
        """`body` is None if it is still to be read. A route that is open takes only a small one.

        `quick` is offered a body that fits in memory. Its reply is for the caller to send.
        """
        with ExitStack() as cleanup:
            whole = await self._read(scope, receive, is_open, cleanup) if body is None else body
            if quick and isinstance(whole, bytes) and (reply := await self._in_turn(quick, whole)):
                return reply
            scope[SPOOLED], scope[OFFERED] = whole, quick is not None
            scope[_STREAM] = cleanup.enter_context(
                whole.open("rb") if isinstance(whole, Path) else io.BytesIO(whole)
            )
            with self._requests:
                await self._wsgi(scope, receive, self._with_timeout(send))
        return None

    async def _in_turn(self, quick: Callable[[bytes], Reply | None], body: bytes) -> Reply | None:
        """One to a turn of the event loop, so that small requests are answered between any two."""
        await self._turn.acquire()
        try:
            return quick(body)
        finally:
            asyncio.get_running_loop().call_soon(self._turn.release)

    async def _read(
        self, scope: Scope, receive: Receive, is_open: bool, cleanup: ExitStack
    ) -> bytes | Path:
        limit: int = self._settings.max_upload_bytes
        limit = min(SMALL_BODY_BYTES, limit) if is_open else limit
        length = dict(scope["headers"]).get(b"content-length")
        return await self._spool.read(receive, length and int(length), limit, cleanup)

    def _call_flask(self, environ: Any, start_response: Any) -> Iterable[bytes]:
        scope = environ["asgi.scope"]
        environ[SPOOLED] = scope.pop(SPOOLED)
        environ[OFFERED] = scope[OFFERED]
        body = environ["wsgi.input"] = scope[_STREAM]
        environ["CONTENT_LENGTH"] = str(body.seek(0, io.SEEK_END))
        environ.pop("HTTP_TRANSFER_ENCODING", None)
        body.seek(0)
        # What a proxy took off the path. Flask puts it before each link that `url_for` makes.
        if _PATH_PREFIX.fullmatch(prefix := environ.get("HTTP_X_FORWARDED_PREFIX", "").rstrip("/")):
            environ["SCRIPT_NAME"] = prefix
        return self._app(environ, start_response)

    def _with_timeout(self, send: Send) -> Send:
        """Give up on a caller who stops reading, and let the thread that writes to it finish."""
        gone = False

        async def send_or_drop(message: Any) -> None:
            nonlocal gone
            try:
                if not gone:
                    async with asyncio.timeout(self._settings.stall_seconds):
                        await send(message)
            except TimeoutError:
                gone = True

        return send_or_drop
