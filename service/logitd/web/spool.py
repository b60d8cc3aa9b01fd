"""Receiving bodies on the event loop: in memory while there is room, and else on disk.

A worker's memory is bounded however many uploads stall, and those that do stall turn away
nothing but other large uploads.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from logitd.errors import Unreadable
from logitd.jobs.limit import Limit
from logitd.jobs.scratch import Scratch
from logitd.settings import MIB, Settings
from logitd.tables.files import too_large
from logitd.web.app import cut_off
from logitd.web.uploads import IN_MEMORY_BYTES, SMALL_BODY_BYTES

Receive = Callable[[], Awaitable[Any]]

_SHARED_MEMORY_BYTES = 32 * MIB
_LARGE_UPLOADS = 64
_WRITE_BYTES = MIB // 2
_WRITE_PIECES = 1024


async def body_pieces(receive: Receive, stall_seconds: float) -> AsyncIterator[bytes]:
    more = True
    while more:
        try:
            async with asyncio.timeout(stall_seconds):
                message = await receive()
        except TimeoutError:
            detail = f"The body stood still for {stall_seconds:g} seconds, so nothing was stored."
            raise Unreadable("incomplete_upload", f"{detail} Send it again.") from None
        if message["type"] != "http.request":
            raise cut_off()
        more = message.get("more_body", False)
        yield message.get("body", b"")


class Spool:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._large_uploads = Limit(_LARGE_UPLOADS, "large uploads are under way")
        self._free_bytes = _SHARED_MEMORY_BYTES

    async def read(
        self, receive: Receive, length: int | None, limit: int, cleanup: ExitStack
    ) -> bytes | Path:
        """A whole body, of the length that was declared. It is kept until `cleanup` closes."""
        if (length or 0) > limit:
            raise too_large(limit)
        pieces = self._checked(receive, length, limit, cleanup)
        body, size = bytearray(), 0
        with ExitStack() as memory:
            memory.callback(lambda: self._release(size))
            async for piece in pieces:
                body += piece
                size = len(body)
                self._free_bytes -= len(piece)
                is_large = (length or size) > IN_MEMORY_BYTES
                if is_large or (self._free_bytes < 0 and size > SMALL_BODY_BYTES):
                    break
            else:
                cleanup.enter_context(memory.pop_all())
                return bytes(body)
        path = cleanup.enter_context(Scratch(self._settings.state_dir)).path / "upload"
        await _write(path, body, pieces, _WRITE_BYTES if is_large else SMALL_BODY_BYTES)
        return path

    async def _checked(
        self, receive: Receive, length: int | None, limit: int, cleanup: ExitStack
    ) -> AsyncIterator[bytes]:
        size, is_counted = 0, False
        async for piece in body_pieces(receive, self._settings.stall_seconds):
            if (size := size + len(piece)) > limit:
                raise too_large(limit)
            if (length or size) > IN_MEMORY_BYTES and not is_counted:
                cleanup.enter_context(self._large_uploads)
                is_counted = True
            yield piece
        if size < (length or 0):
            raise cut_off()

    def _release(self, size: int) -> None:
        self._free_bytes += size


async def _write(
    path: Path, start: bytearray, pieces: AsyncIterator[bytes], write_bytes: int
) -> None:
    """Move the body's start to a file, and then the rest. More arrives while a thread writes."""
    with path.open("wb") as file:
        await asyncio.to_thread(file.write, start)
        start.clear()
        waiting: list[bytes] = []
        size, writing = 0, asyncio.create_task(asyncio.sleep(0))
        try:
            async for piece in pieces:
                waiting.append(piece)
                if (size := size + len(piece)) > write_bytes or len(waiting) > _WRITE_PIECES:
                    await writing
                    writing = asyncio.create_task(asyncio.to_thread(file.writelines, waiting))
                    waiting, size = [], 0
        finally:
            await writing
        await asyncio.to_thread(file.writelines, waiting)
