"""uvicorn's HTTP connection, for the ordinary clients that it would fail and has no setting for.

uvicorn does all the parsing. This class stands between it and the socket, as an asyncio protocol,
and knows how much of a request has arrived from the callbacks of httptools.
"""

import asyncio
import re
from typing import Literal, cast
from urllib.parse import quote_from_bytes

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from logitd.errors import Unreadable
from logitd.web.calls import problem_reply
from logitd.web.transport import Transport

_RAW_TARGET = re.compile(rb"\A[A-Z]+ /[!-~]*[\x80-\xff][!-\xff]*")
_PRINTABLE = bytes(range(32, 127))
_UPGRADE = re.compile(rb"(?i)\r\n(?=upgrade:)")
_MAX_UPGRADES = 16  # in one read, so that a body full of the word takes no longer than another
_UPLOAD_READ_BYTES = 32 * 1024  # to search an upload for headers would double its time
_MAX_HEAD_BYTES = 2**20


class Connection(HttpToolsProtocol):
    _arriving: Literal["head", "body"] | None = None
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._socket = Transport(transport, is_receiving=lambda: self._arriving is not None)
        super().connection_made(cast(asyncio.Transport, self._socket))
        self._close_if_silent()

    def connection_lost(self, exc: Exception | None) -> None:
        self._silence_timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if not self._arriving and len(data) > _UPLOAD_READ_BYTES:  # so only the head is searched
            head, blank_line, data = data.partition(b"\r\n\r\n")
            self._receive(head + blank_line)
        if data:
            self._receive(data)

    def _receive(self, data: bytes) -> None:
        if self._socket.is_closing():
            return
        self._socket.was_used = True
        if not self._arriving and not data.isascii():  # curl sends a query as it was typed
            data = _RAW_TARGET.sub(lambda raw: quote_from_bytes(raw[0], _PRINTABLE).encode(), data)
        is_upload = self._arriving == "body" and len(data) > _UPLOAD_READ_BYTES
        if not is_upload and b"upgrade:" in data.lower():
            self._decline_upgrades(data)
        else:
            super().data_received(data)
        if self._arriving == "body":
            self.on_body(b"")  # wakes the app, which then times the wait for the rest
        elif self._arriving == "head":
            self._head_bytes += len(data)
            if self._head_bytes > _MAX_HEAD_BYTES:
                self._refuse("The URL and the headers are over 1 MiB. Send data in the body.")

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
        self._arriving = "body"
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._arriving = None
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        self._refuse("The request is not valid HTTP/1.1. In a URL, write a space as %20.")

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
        """uvicorn's own timer starts only after an answer, and any byte that arrives stops it."""
        if not self._socket.was_used:
            self.shutdown()  # a request that is under way is answered first
        self._socket.was_used = False
        self._silence_timer = asyncio.get_running_loop().call_later(
            self.config.timeout_keep_alive, self._close_if_silent
        )

    def _refuse(self, detail: str) -> None:
        body = problem_reply(Unreadable("invalid_http", detail), 400).body
        self._socket.write(
            b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/problem+json\r\n"
            b"content-length: %d\r\nconnection: close\r\n\r\n%s" % (len(body), body)
        )
        self._socket.close()
