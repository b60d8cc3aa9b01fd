"""Bodies and answers in transit: in memory while there is room, and else on disk.

So a worker's memory is bounded however many callers send or read slowly, and none of them holds
a thread. Uploads that stall turn away nothing but other large uploads.
"""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from logitd.disk import Scratch
from logitd.errors import Unreadable
from logitd.jobs.queue import Limit
from logitd.settings import MIB, Settings
from logitd.tables.files import too_large
from logitd.web.uploads import IN_MEMORY_BYTES, SMALL_BODY_BYTES, cut_off

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]

_ALL_BODIES_BYTES = _ALL_ANSWERS_BYTES = 16 * MIB
_LARGE_UPLOADS = 64
_READ_BYTES, _WRITE_BYTES, _WRITE_PIECES = MIB, MIB // 2, 1024


class Body:
    """A request's body as it arrives. `length` is what was declared, or else 0."""

    def __init__(self, receive: Receive, length: int, limit: int, stall_seconds: float) -> None:
        if length > limit:
            raise too_large(limit)
        self._receive, self._length, self._limit = receive, length, limit
        self._stall_seconds = stall_seconds
        self.size = 0
        """How much has arrived."""
        self.has_more = True

    @property
    def is_large(self) -> bool:
        return max(self._length, self.size) > IN_MEMORY_BYTES

    async def next_piece(self) -> bytes:
        try:
            async with asyncio.timeout(self._stall_seconds):
                message = await self._receive()
        except TimeoutError:
            raise Unreadable(
                "incomplete_upload",
                f"The body stood still for {self._stall_seconds:g} seconds, so nothing was stored. "
                "Send it again.",
            ) from None
        return self._piece_of(message)

    async def whole(self, first_message: Any) -> bytes:
        """A small body, whose first message has been received already."""
        content = self._piece_of(first_message)
        while self.has_more:
            content += await self.next_piece()
        return content

    def _piece_of(self, message: Any) -> bytes:
        piece: bytes = message.get("body", b"")
        self.size += len(piece)
        self.has_more = message.get("more_body", False)
        if self.size > self._limit:
            raise too_large(self._limit)
        if message["type"] != "http.request" or (self.size < self._length and not self.has_more):
            raise cut_off()
        return piece


class Spool:
    def __init__(self, settings: Settings) -> None:
        self._state_dir = settings.state_dir
        self._large_uploads = Limit(_LARGE_UPLOADS, "large uploads are under way")
        self._body_bytes = self._answer_bytes = 0
        """Those that are in memory."""

    async def read(self, body: Body, cleanup: ExitStack) -> bytes | Path:
        """The whole body, which is kept until `cleanup` closes."""
        start, size = bytearray(), 0
        with ExitStack() as memory:
            memory.callback(lambda: self._release_body(size))
            while body.has_more:
                start += await body.next_piece()
                self._body_bytes += body.size - size
                size = body.size
                is_crowded = self._body_bytes > _ALL_BODIES_BYTES
                if body.is_large or (is_crowded and size > SMALL_BODY_BYTES):
                    break
            else:
                cleanup.enter_context(memory.pop_all())
                return bytes(start)
        path = cleanup.enter_context(Scratch(self._state_dir)).path / "upload"
        with path.open("wb") as file:
            file.write(start)
            del start
            while body.has_more and not body.is_large:  # at once, so that no piece waits in memory
                file.write(await body.next_piece())
            if body.is_large:
                cleanup.enter_context(self._large_uploads)
                await _write_in_threads(body, file)
        return path

    def keep(self, answer: bytes | IO[bytes]) -> bytes | IO[bytes]:
        """The answer, in a file if memory has no room for it. Drop the original, and `send`."""
        if not isinstance(answer, bytes) or len(answer) <= SMALL_BODY_BYTES or self._has_room:
            return answer
        with ExitStack() as on_failure:
            self._state_dir.mkdir(parents=True, exist_ok=True)
            file = on_failure.enter_context(tempfile.TemporaryFile(dir=self._state_dir))
            file.write(answer)
            file.seek(0)
            on_failure.pop_all()
        return file

    async def send(self, start: Any, answer: bytes | IO[bytes], send: Send) -> None:
        """`start` is the ASGI message with the status and the headers."""
        if isinstance(answer, bytes):
            with self._sending(len(answer)):
                await send(start)
                await send({"type": "http.response.body", "body": answer, "more_body": True})
                await send({"type": "http.response.body"})  # waits until the socket has taken all
            return
        with answer:
            await send(start)
            while await self._send_piece(answer, send):
                pass
            await send({"type": "http.response.body"})

    async def _send_piece(self, file: IO[bytes], send: Send) -> bool:
        """False at the end of the file."""
        size = _READ_BYTES if self._has_room else SMALL_BODY_BYTES
        with self._sending(size):
            piece = await asyncio.to_thread(file.read, size)
            for part in (piece, b""):  # the second waits until the socket has taken the first
                await send({"type": "http.response.body", "body": part, "more_body": True})
        return bool(piece)

    @property
    def _has_room(self) -> bool:
        return self._answer_bytes < _ALL_ANSWERS_BYTES

    @contextmanager
    def _sending(self, size: int) -> Iterator[None]:
        self._answer_bytes += size
        try:
            yield
        finally:
            self._answer_bytes -= size

    def _release_body(self, size: int) -> None:
        self._body_bytes -= size


async def _write_in_threads(body: Body, file: IO[bytes]) -> None:
    """More arrives while a thread writes."""
    writing: Awaitable[Any] = asyncio.create_task(asyncio.sleep(0))
    try:
        while body.has_more:
            pieces: list[bytes] = []
            end = body.size + _WRITE_BYTES
            while body.has_more and body.size < end and len(pieces) < _WRITE_PIECES:
                pieces.append(await body.next_piece())
            await writing
            writing = asyncio.create_task(asyncio.to_thread(file.writelines, pieces))
    finally:
        await writing
