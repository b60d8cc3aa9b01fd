"""From the event loop to the Flask app's threads.

The whole body arrives before a thread is taken. So a slow upload holds no thread, and one that
is cut off never reaches Flask.
"""

import asyncio
import io
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from contextlib import ExitStack
from typing import IO, Any

from a2wsgi import WSGIMiddleware
from flask import Flask

from logitd.errors import Busy, Unreadable
from logitd.jobs.scratch import Scratch
from logitd.settings import Settings
from logitd.tables.files import too_large
from logitd.web.app import cut_off
from logitd.web.service import FILES_WAITING
from logitd.web.uploads import IN_MEMORY_BYTES, SPOOLED

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]

SMALL_BODY_BYTES = 32 * 1024
_FREE_THREADS = 32
_LARGE_UPLOADS = 64


async def next_piece(receive: Receive, patience: float | None) -> tuple[bytes, bool]:
    """More of the body, and whether still more will follow."""
    try:
        if patience is None:
            message = await receive()
        else:
            async with asyncio.timeout(patience):
                message = await receive()
    except TimeoutError:
        detail = f"The body stood still for {patience:g} seconds, so nothing was stored."
        raise Unreadable("incomplete_upload", f"{detail} Send it again.") from None
    if message["type"] != "http.request":
        raise cut_off()
    return message.get("body", b""), message.get("more_body", False)


class _Limit:
    """Counts the requests that are inside it, and turns away one too many."""

    def __init__(self, room: int, what: str) -> None:
        self._room, self._what = room, what

    def __enter__(self) -> None:
        if not self._room:
            raise Busy("busy", f"Too many {self._what} are under way. Try again soon.")
        self._room -= 1

    def __exit__(self, *_: object) -> None:
        self._room += 1


class Bridge:
    def __init__(self, app: Flask, settings: Settings) -> None:
        self._app, self._settings = app, settings
        threads = _FREE_THREADS + FILES_WAITING + settings.max_jobs  # each that waits holds one
        self._wsgi: Any = WSGIMiddleware(self._call_flask, workers=threads, send_queue_size=2)
        self._requests = _Limit(8 * threads, "requests")
        self._uploads = _Limit(_LARGE_UPLOADS, "large uploads")

    async def __call__(
        self, scope: Scope, receive: Receive, send: Send, body: bytes | None, is_open: bool
    ) -> None:
        """`body` is None if it is still to be read. A route that is open takes only a small one."""
        with ExitStack() as stack:
            if body is None:
                limit: int = self._settings.max_upload_bytes
                limit = min(SMALL_BODY_BYTES, limit) if is_open else limit
                scope["logitd.body"] = await self._spool(scope, receive, limit, stack)
            else:
                scope["logitd.body"] = io.BytesIO(body)
            with self._requests:
                await self._wsgi(scope, receive, self._impatient(send))

    async def _spool(
        self, scope: Scope, receive: Receive, limit: int, stack: ExitStack
    ) -> IO[bytes]:
        if int(dict(scope["headers"]).get(b"content-length", 0)) > limit:
            raise too_large(limit)
        pieces: list[bytes] = []
        file: IO[bytes] | None = None
        writing: asyncio.Future[None] | None = None  # goes on while the next pieces arrive
        size, written, more = 0, 0, True
        try:
            while more:
                piece, more = await next_piece(receive, self._settings.stall_seconds)
                if size <= SMALL_BODY_BYTES < size + len(piece):
                    stack.enter_context(self._uploads)
                pieces.append(piece)
                if (size := size + len(piece)) > limit:
                    raise too_large(limit)
                if size - written > IN_MEMORY_BYTES or (file and not more):
                    file = file or self._spool_file(scope, stack)
                    if writing:
                        await writing
                    writing = asyncio.create_task(asyncio.to_thread(file.writelines, pieces))
                    pieces, written = [], size
        finally:
            if writing:
                await writing
        return file or io.BytesIO(scope.setdefault(SPOOLED, b"".join(pieces)))

    def _spool_file(self, scope: Scope, stack: ExitStack) -> IO[bytes]:
        path = stack.enter_context(Scratch(self._settings.state_dir)).path / "upload"
        scope[SPOOLED] = path
        return stack.enter_context(path.open("w+b"))

    def _call_flask(self, environ: Any, start_response: Any) -> Iterable[bytes]:
        scope = environ["asgi.scope"]
        body = environ["wsgi.input"] = scope["logitd.body"]
        environ["CONTENT_LENGTH"] = str(body.seek(0, io.SEEK_END))
        environ.pop("HTTP_TRANSFER_ENCODING", None)
        if SPOOLED in scope:
            environ[SPOOLED] = scope[SPOOLED]
        body.seek(0)
        return self._app(environ, start_response)

    def _impatient(self, send: Send) -> Send:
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
