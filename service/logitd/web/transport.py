"""An asyncio transport that joins small writes, and closes without losing the last answer."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_BUFFER_BYTES = 16 * 1024
_LINGER_SECONDS = 5


class Transport:
    def __init__(self, transport: asyncio.Transport, is_receiving: Callable[[], bool]) -> None:
        """`is_receiving` tells whether a request has arrived only in part."""
        self._transport = transport
        self._is_receiving = is_receiving
        self._loop = asyncio.get_running_loop()
        self._buffer = b""
        self._is_lingering = False
        self.was_used = True
        """Set by every write, for a caller that looks for silence."""

    def write(self, data: bytes) -> None:
        """What one turn of the event loop writes is sent in one piece.

        uvicorn writes an answer's head and its body apart. For a prediction the second system
        call, and waking the caller twice, cost more than the scoring does.
        """
        if not self._buffer:
            self._loop.call_soon(self._flush)
        self._buffer += data
        if len(self._buffer) > _BUFFER_BYTES:
            self._flush()

    def close(self) -> None:
        """While a request is still arriving, only stop sending, and close a moment later.

        To close at once would reset the connection, and the caller would never read its refusal.
        """
        if self.is_closing():
            return
        self._flush()
        if self._is_receiving():
            self._is_lingering = True
            self._loop.call_later(_LINGER_SECONDS, self._transport.close)
            with suppress(OSError, RuntimeError):  # the caller has gone already
                self._transport.write_eof()
                self._transport.resume_reading()
        else:
            self._transport.close()

    def is_closing(self) -> bool:
        return self._is_lingering or self._transport.is_closing()

    def _flush(self) -> None:
        data, self._buffer = self._buffer, b""
        if data and not self.is_closing():
            self.was_used = True
            self._transport.write(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
