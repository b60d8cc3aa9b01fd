"""uvicorn's HTTP connection, in bounded memory, and for the ordinary clients that it would fail.

uvicorn does all the parsing. `Connection` stands between it and the socket, as an asyncio protocol,
and knows how much of a request has arrived from the callbacks of httptools.
"""

import asyncio
import re
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, cast
from urllib.parse import quote_from_bytes

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from logitd.errors import Busy, Problem, Unreadable, status_of
from logitd.settings import MIB
from logitd.web.calls import problem_reply

_RAW_TARGET = re.compile(rb"\A[A-Z]+ /[!-~]*[\x80-\xff][!-\xff]*")
_PRINTABLE = bytes(range(32, 127))
_UPGRADE = re.compile(rb"(?i)\r\n(?=upgrade:)")
_MAX_UPGRADES = 16  # in one piece, so that a body full of the word takes no longer than another
_MAX_HEAD_BYTES, _MAX_HEADERS = MIB, 200
_SMALL_READ_BYTES, _BODY_PIECE_BYTES = 4 * 1024, 32 * 1024
_JOINED_WRITE_BYTES = 16 * 1024
_LINGER_SECONDS = 5
_QUEUED_SECONDS = 0.1  # far longer than an idle worker takes, so that workers still share callers

_ALL_CONNECTIONS_BYTES, _CHECK_EVERY_BYTES = 32 * MIB, 4 * MIB
_CONNECTION_BYTES, _REQUEST_BYTES, _HEADER_BYTES = 10_000, 3000, 150  # as Python's objects
_HEAD_COPIES = 3  # a URL is kept as it was sent, in its parts, and decoded


class Connection(HttpToolsProtocol):
    _arriving: Literal["head", "body"] | None = None
    _head_bytes = 0
    """Of the head that is arriving, or of the trailers after a chunked body."""
    _longest_head = 0
    _backlog = b""
    """What has been read, and is not parsed until the requests before it have begun."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._socket = _Transport(transport, is_receiving=lambda: self._arriving is not None)
        super().connection_made(cast(asyncio.Transport, self._socket))
        self._last_used = time.monotonic()
        self._close_if_silent()
        _memory.grow(self, _CONNECTION_BYTES)
        accept_queue.empty_soon(self)

    def connection_lost(self, exc: Exception | None) -> None:
        """What may be large is let go here, as the collector of cycles seldom runs."""
        self._timer.cancel()
        super().connection_lost(exc)
        self.pipeline.clear()
        self._backlog = self.url = b""
        self.scope = self.headers = self.cycle = None  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        self._last_used = time.monotonic()
        self._parse(self._backlog + data)
        _memory.grow(self, len(data))

    def eof_received(self) -> bool:  # type: ignore[override]
        """A caller who has sent everything and shut its side still gets the answer."""
        if self._arriving or self._socket.is_closing():
            return False
        self.shutdown()
        return True

    def on_message_begin(self) -> None:
        self._arriving, self._head_bytes = "head", 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if len(self.headers) > _MAX_HEADERS:
            raise ValueError  # the parser stops, and uvicorn calls `send_400_response`
        self._arriving = "body"
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._arriving = None
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._last_used = time.monotonic()
        if self.pipeline:
            super().on_response_complete()
        else:
            self.flow.resume_reading()  # all that uvicorn would do, apart from starting its timer
        if self._backlog and not self.pipeline:
            self._parse(self._backlog)
            _memory.grow(self, 0)

    def send_400_response(self, msg: str = "") -> None:
        detail = "The request is not valid HTTP/1.1. In a URL, write a space as %20."
        if self._head_bytes > _MAX_HEAD_BYTES or len(self.headers or ()) > _MAX_HEADERS:
            detail = (
                f"The URL and the headers are over 1 MiB or {_MAX_HEADERS} lines. "
                "Send data in the body."
            )
        self._refuse(Unreadable("invalid_http", detail))

    def _parse(self, data: bytes) -> None:
        """Stop at a request that must wait its turn: parsed, it may take 100 times its bytes."""
        start, size = 0, len(data)
        while start < size and not self.pipeline and not self._socket.is_closing():
            end, is_upload = size, False
            if self._arriving == "body":
                end, is_upload = start + _BODY_PIECE_BYTES, size > _BODY_PIECE_BYTES
            elif size - start > _SMALL_READ_BYTES and (at := data.find(b"\r\n\r\n", start)) >= 0:
                end = at + 4
            self._parse_piece(data[start:end], is_upload)
            start = end
        if start < size or self._backlog:
            self._backlog = b"" if self._socket.is_closing() else data[start:]
            self._socket.has_backlog = bool(self._backlog)
            if self._backlog:
                self._socket.pause_reading()
            elif not self.flow.read_paused:
                self._socket.resume_reading()

    def _parse_piece(self, data: bytes, is_upload: bool) -> None:
        """An upload is not searched for headers, which would double its time."""
        is_head = self._arriving != "body"
        if not self._arriving and not data.isascii():  # curl sends a query as it was typed
            data = _RAW_TARGET.sub(lambda raw: quote_from_bytes(raw[0], _PRINTABLE).encode(), data)
        if not is_upload and b"upgrade:" in data.lower():
            self._decline_upgrades(data)
        else:
            super().data_received(data)
        if (not self._arriving and len(data) <= _SMALL_READ_BYTES) or self._socket.is_closing():
            return
        self._head_bytes += len(data)
        if is_head and self._head_bytes > self._longest_head:
            self._longest_head = self._head_bytes
        if self._head_bytes > _MAX_HEAD_BYTES or len(self.headers or ()) > _MAX_HEADERS:
            self.send_400_response()
        elif self._arriving == "body":
            super().on_body(b"")  # wakes the app, which then times the wait for the rest

    def _decline_upgrades(self, data: bytes) -> None:
        """Rename an `Upgrade` header, because the parser would drop that request's body.

        Java's client sends one by default, to ask for HTTP/2. Should one slip through, split
        between two reads, the app finds the body shorter than declared and refuses the request.
        """
        first, *others = _UPGRADE.split(data, _MAX_UPGRADES)
        super().data_received(first)
        for piece in others:
            if not self._socket.is_closing():
                renaming = b"Declined-" if self._arriving == "head" else b""
                super().data_received(b"\r\n" + renaming + piece)

    def _close_if_silent(self) -> None:
        """Replaces uvicorn's timer, which starts only after an answer, and stops at any byte."""
        seconds = self.config.timeout_keep_alive
        left = self._last_used + seconds - time.monotonic()
        self._timer = self.loop.call_later(left if left > 0 else seconds, self._close_if_silent)
        if left <= 0 and not self._owes_answer:
            self.shutdown()  # if a body is arriving, the app first has its say

    def held_bytes(self) -> int:
        """About what it takes, apart from the bodies and answers that `Spool` keeps count of."""
        size = _CONNECTION_BYTES + _HEAD_COPIES * self._longest_head + len(self._backlog)
        size += _REQUEST_BYTES * len(self.pipeline) + _HEADER_BYTES * len(self.headers or ())
        size += min(int(self._socket.get_write_buffer_size()), _BODY_PIECE_BYTES)
        if self._arriving == "body":  # the app may hold a piece of it too
            size += self._head_bytes + _BODY_PIECE_BYTES
        return size + (len(self.cycle.body) if self.cycle else 0)

    def priority(self) -> tuple[int, bool, float]:
        """The largest are closed first. Of small ones, those that have been idle longest are."""
        return -(self.held_bytes() // _BODY_PIECE_BYTES), self._owes_answer, self._last_used

    @property
    def _owes_answer(self) -> bool:
        """Whether the app has a whole request, or has begun to answer."""
        if self.cycle is None or self.cycle.response_complete:
            return False
        return bool(self.pipeline) or self.cycle.response_started or not self.cycle.more_body

    def drop(self) -> None:
        if self._arriving and not self._owes_answer:
            self._refuse(Busy("busy", "Too many requests are arriving at once. Try again soon."))
        else:
            self._socket.abort()
            self.connection_lost(None)

    def _refuse(self, problem: Problem) -> None:
        reply = problem_reply(problem, status_of(problem))
        headers = [*reply.headers, (b"content-length", b"%d" % reply.length)]
        lines = b"".join(b"%b: %b\r\n" % header for header in headers)
        self._socket.write(STATUS_LINE[reply.status] + lines + b"connection: close\r\n\r\n")
        self._socket.write(cast(bytes, reply.body))
        self._socket.close()
        self.connection_lost(None)


class _Memory:
    """Every so often, it closes connections until all of a worker's fit in their share."""

    def __init__(self) -> None:
        self._unchecked_bytes = 0

    def grow(self, connection: Connection, size: int) -> None:
        self._unchecked_bytes += size + _REQUEST_BYTES * len(connection.pipeline)
        if self._unchecked_bytes < _CHECK_EVERY_BYTES:
            return
        self._unchecked_bytes = 0
        connections = cast(set[Connection], connection.connections)
        excess = sum(each.held_bytes() for each in connections) - _ALL_CONNECTIONS_BYTES
        for each in sorted(connections, key=Connection.priority) if excess > 0 else ():
            if excess > 0:
                excess -= each.held_bytes()
                each.drop()


class _AcceptQueue:
    """Takes in at once the callers who are waiting to be accepted.

    uvloop accepts only one in a turn of the event loop. So while turns are long, as under large
    batches and answers, a new caller would wait a turn for each one before it.
    """

    def __init__(self) -> None:
        self.listeners: list[socket.socket] = []
        self._emptying: asyncio.Task[None] | None = None

    def empty_soon(self, accepted: Connection) -> None:
        if self._emptying is None or self._emptying.done():
            like = partial(Connection, accepted.config, accepted.server_state, accepted.app_state)
            self._emptying = asyncio.create_task(self._empty(like))

    async def _empty(self, new_connection: Callable[[], Connection]) -> None:
        await asyncio.sleep(_QUEUED_SECONDS)
        connect, connecting = asyncio.get_running_loop().connect_accepted_socket, []
        for listener in self.listeners:
            with suppress(OSError):  # nobody else is waiting, or the worker is stopping
                for _ in range(socket.SOMAXCONN):
                    connecting.append(connect(new_connection, listener.accept()[0]))
        await asyncio.gather(*connecting, return_exceptions=True)


_memory, accept_queue = _Memory(), _AcceptQueue()


class _Transport:
    """An asyncio transport that joins small writes, and closes without losing the last answer."""

    def __init__(self, transport: asyncio.Transport, is_receiving: Callable[[], bool]) -> None:
        """`is_receiving` tells whether a request has arrived only in part."""
        self._transport = transport
        self._is_receiving = is_receiving
        self._loop = asyncio.get_running_loop()
        self._buffer = b""
        self._is_lingering = False
        self.has_backlog = False
        transport.set_write_buffer_limits(_JOINED_WRITE_BYTES)

    def write(self, data: bytes) -> None:
        """What one turn of the event loop writes is sent in one piece, unless it is large.

        uvicorn writes an answer's head and its body apart. For a prediction the second system
        call, and waking the caller twice, cost more than the scoring does.
        """
        if len(data) > _JOINED_WRITE_BYTES:
            self._flush()  # to join it to the head would copy it
        elif not self._buffer:
            self._loop.call_soon(self._flush)
        self._buffer += data
        if len(self._buffer) > _JOINED_WRITE_BYTES:
            self._flush()

    def resume_reading(self) -> None:
        """uvicorn asks for this after every answer, however many requests are waiting."""
        if not self.has_backlog and not self.is_closing():
            self._transport.resume_reading()

    def close(self) -> None:
        """While a request is still arriving, only stop sending, and close a moment later.

        To close at once would reset the connection, and the caller would never read its refusal.
        """
        if self.is_closing():
            return
        self._flush()
        if self._is_receiving() or self.has_backlog:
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
            self._transport.write(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
