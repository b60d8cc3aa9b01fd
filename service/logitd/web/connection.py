"""uvicorn's HTTP connection, made fit for clients that it would fail."""

import asyncio
import re
from typing import cast
from urllib.parse import quote_from_bytes

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from logitd.errors import Unreadable
from logitd.web.calls import problem_reply
from logitd.web.gathering import Gathering

_RAW_TARGET = re.compile(rb"\A[A-Z]+ /[!-~]*[\x80-\xff][!-\xff]*")
_PRINTABLE = bytes(range(32, 127))


class Connection(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, Gathering(transport, self._refused_early)))
        self._expect_more()

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        if not data.isascii() and self._has_whole_requests():  # curl sends a query as it was typed
            data = _RAW_TARGET.sub(lambda raw: quote_from_bytes(raw[0], _PRINTABLE).encode(), data)
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserError:
                return self._refuse()
            except httptools.HttpParserUpgrade as stop:
                if self.scope["method"] == "CONNECT":
                    return self._refuse()
                data = self._start_over() + data[stop.args[0] :]
        if not self._has_whole_requests() and not (self.cycle and self.cycle.body):
            self._expect_more()
        return None

    def eof_received(self) -> bool:  # type: ignore[override]
        """A caller who has sent everything and shut its side still gets the answer."""
        if self.cycle and self._has_whole_requests() and not self.cycle.response_complete:
            self.cycle.keep_alive = False
            return True
        return False

    def _should_upgrade(self) -> bool:
        """So that uvicorn leaves a request that asks for another protocol to `_start_over`."""
        return True

    def _start_over(self) -> bytes:
        """A new parser, and the head without `Upgrade`, after which the old one reads no body.

        Java's client asks for HTTP/2 in this way by default.
        """
        method, version = self.scope["method"].encode(), self.scope["http_version"].encode()
        lines = [b"%s %s HTTP/%s" % (method, self.url, version)]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        return b"\r\n".join(lines) + b"\r\n\r\n"

    def _has_whole_requests(self) -> bool:
        """Whether no request has arrived only in part."""
        if self.cycle is None:
            return self.scope is None
        return self.cycle.scope is self.scope and not self.cycle.more_body

    def _expect_more(self) -> None:
        """Hang up on a caller who falls silent before its body. Within one, `next_piece` does."""
        if self.cycle is None or self.cycle.response_complete or self.cycle.scope is self.scope:
            self.timeout_keep_alive_task = self.loop.call_later(
                self.timeout_keep_alive, self.timeout_keep_alive_handler
            )

    def _refused_early(self) -> bool:
        """Closing while a body still arrives resets the connection, and the answer is lost."""
        cycle = self.cycle
        return bool(cycle and cycle.response_complete and cycle.more_body and not cycle.keep_alive)

    def _refuse(self) -> None:
        detail = "The request is not valid HTTP/1.1. In a URL, write a space as %20."
        body = problem_reply(Unreadable("invalid_http", detail), 400).body
        self.transport.write(
            b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/problem+json\r\n"
            b"content-length: %d\r\nconnection: close\r\n\r\n%s" % (len(body), body)
        )
        self.transport.close()
