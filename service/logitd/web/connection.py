"""uvicorn's HTTP connection, with its small writes gathered.

uvicorn writes an answer's head and its body apart. For a prediction the second system call, and
the second time that the caller is woken, cost more than the scoring does.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_GATHERED_BYTES = 16 * 1024


class _Gathering:
    """A transport that sends what one turn of the event loop wrote, in one piece."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._soon = asyncio.get_running_loop().call_soon
        self._held = b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if len(self._held) + len(data) > _GATHERED_BYTES:
            self._flush()
            self._transport.write(data)
            return
        if not self._held:
            self._soon(self._flush)
        self._held += data

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._transport.write(held)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Connection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Gathering(transport)))
