"""A transport that sends what one turn of the event loop wrote, in one piece.

uvicorn writes an answer's head and its body apart. For a prediction the second system call,
and waking the caller twice, cost more than the scoring does.
"""

import asyncio
from collections.abc import Callable
from typing import Any

_GATHERED_BYTES = 16 * 1024
_LINGER_SECONDS = 5


class Gathering:
    def __init__(self, transport: asyncio.Transport, must_linger: Callable[[], bool]) -> None:
        """While `must_linger`, closing is put off for a moment."""
        self._transport = transport
        self._must_linger = must_linger
        self._loop = asyncio.get_running_loop()
        self._held = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if len(self._held) + len(data) > _GATHERED_BYTES:
            self._flush()
            self._transport.write(data)
            return
        if not self._held:
            self._loop.call_soon(self._flush)
        self._held += data

    def close(self) -> None:
        self._flush()
        if self._must_linger():
            self._loop.call_later(_LINGER_SECONDS, self._transport.close)
        else:
            self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
