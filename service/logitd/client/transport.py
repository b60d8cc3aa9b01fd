"""Sending a request: pooled connections, timeouts, safe retries, and errors."""

import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any, Self
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import ConnectTimeoutError, ReadTimeoutError

from logitd import __version__
from logitd.client.encoding import CHUNK, Document, Progress, Upload, as_query


class LogitdError(Exception):
    """A call failed. `code` is stable, and `detail` gives the fault and the way out."""

    def __init__(
        self,
        code: str,
        detail: str,
        status: int | None = None,
        errors: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        super().__init__(code, detail, status, errors)
        self.code = code
        self.detail = detail
        self.status = status
        """The HTTP status, if there was an answer."""
        self.errors = list(errors)
        """The bad cells or options, each with `column`, `message` and perhaps `row`."""

    def __str__(self) -> str:
        return f"{self.detail} [{self.code}]"

    @classmethod
    def of(cls, problem: Mapping[str, Any]) -> Self:
        return cls(problem["code"], problem["detail"], problem["status"], problem.get("errors", ()))


class Unreachable(LogitdError):
    """No whole answer came. The code is `no_server`, `timeout` or `connection_lost`."""


_CONNECTIONS = 32
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 30


class Transport:
    def __init__(
        self,
        url: str,
        token: str | None,
        timeout: float,
        table_timeout: float,
        retries: int,
        verify: bool | str,
    ) -> None:
        self.url = _checked_url(url)
        self._timeout, self._table_timeout, self._retries = timeout, table_timeout, retries
        self._headers = {"User-Agent": f"logitd/{__version__}", "Accept": "application/json"}
        if token := (token or "").strip():
            if not token.isprintable():
                raise LogitdError("invalid_token", "The token must be one line of text.")
            self._headers["Authorization"] = f"Bearer {token}".encode().decode("latin-1")
        # A Session would look up proxies, certificates and .netrc again for every request.
        with requests.Session() as session:
            found = session.merge_environment_settings(self.url, {}, True, verify, None)
        self._settings: dict[str, Any] = dict(found)
        self._adapter = HTTPAdapter(pool_maxsize=_CONNECTIONS)

    def close(self) -> None:
        self._adapter.close()

    def call(self, method: str, path: str, **arguments: Any) -> Document:
        """The JSON answer, which is empty if there is no content."""
        response = self.send(method, path, **arguments)
        try:
            return {} if response.status_code == 204 else response.json()
        except requests.JSONDecodeError:
            raise self._foreign(response) from None

    def send(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, object] = {},
        body: bytes | Upload | None = None,
        headers: Mapping[str, str] = {},
        repeatable: bool = False,
        is_slow: bool = False,
        stream: bool = False,
    ) -> requests.Response:
        """Unless it is `repeatable`, a request is sent again only if it was surely not accepted."""
        request = requests.PreparedRequest()
        request.method, request.body = method, body  # type: ignore[assignment]
        request.url = self.url + path + (f"?{text}" if query and (text := as_query(query)) else "")
        request.prepare_headers({**self._headers, **_describe(body), **headers})
        timeouts = self._timeout, self._table_timeout if is_slow else self._timeout
        harmless, attempt = repeatable or method == "GET", 0
        while True:
            try:
                with self._failures(harmless):
                    response = self._adapter.send(request, timeout=timeouts, **self._settings)
                    if not (stream and response.status_code < 300):
                        _ = response.content  # read here, so that a cut-off answer is retried
            except Unreachable as error:
                if attempt == self._retries or not _may_repeat(error.code, harmless):
                    raise
                asked = ""
            else:
                if (status := response.status_code) < 300:
                    return response
                if attempt == self._retries or not _may_repeat(status, harmless):
                    raise self._refusal(response)
                asked = response.headers.get("Retry-After", "")
            time.sleep(_pause(attempt, asked))
            attempt += 1

    def download(
        self, method: str, path: str, file: IO[bytes], progress: Progress | None, **arguments: Any
    ) -> Mapping[str, str]:
        """Write the answer as it arrives, and give its headers."""
        response = self.send(method, path, stream=True, **arguments)
        with response, self._failures(harmless=True):
            done, size = 0, int(response.headers.get("Content-Length", 0))
            for chunk in response.iter_content(CHUNK):
                done += len(chunk)
                if progress and size:
                    progress("downloading", min(done / size, 1))
                file.write(chunk)
        return response.headers

    @contextmanager
    def _failures(self, harmless: bool) -> Iterator[None]:
        try:
            yield
        except requests.RequestException as error:
            cause = error.args[0] if error.args else error
            cause = getattr(cause, "reason", cause)
            doubt = "" if harmless else " It may have done what was asked: check before you repeat."
            if isinstance(cause, ConnectTimeoutError):  # also: refused, or no such host
                code = "no_server"
                detail = (
                    f"No server answers at {self.url}. Start one with `logitd serve`, or set "
                    "LOGITD_URL to where one runs."
                )
            elif isinstance(cause, ReadTimeoutError):
                code, detail = "timeout", f"The server at {self.url} took too long.{doubt}"
            else:
                code = "connection_lost"
                detail = f"The connection to {self.url} failed: {cause}.{doubt}"
            raise Unreachable(code, detail) from error

    def _refusal(self, response: requests.Response) -> LogitdError:
        with suppress(ValueError, KeyError, TypeError):
            return LogitdError.of(response.json())
        return self._foreign(response)

    def _foreign(self, response: requests.Response) -> LogitdError:
        moved = f", and points to {response.headers['Location']}" if response.is_redirect else ""
        detail = (
            f"{self.url} answered {response.status_code} {response.reason}, not as logitd "
            f"does{moved}. Check the URL, and any proxy in front of the server."
        )
        return LogitdError("unexpected_answer", detail, response.status_code)


def _checked_url(url: str) -> str:
    url = (url if "://" in url else f"http://{url}").rstrip("/")
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = not (parts.username or parts.query or parts.fragment)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and plain:
            return url
    detail = "Give the server's URL as in http://localhost:8000, with no user name or query."
    raise LogitdError("invalid_url", detail)


def _describe(body: bytes | Upload | None) -> dict[str, str]:
    if body is None:
        return {"Content-Length": "0"}
    kind = "application/json" if isinstance(body, bytes) else body.content_type
    return {"Content-Length": str(len(body)), "Content-Type": kind}


def _may_repeat(outcome: str | int, harmless: bool) -> bool:
    never_accepted = outcome in ("no_server", 429)
    return never_accepted or (harmless and outcome in ("connection_lost", 502, 503, 504))


def _pause(attempt: int, retry_after: str) -> float:
    asked = float(retry_after) if retry_after.isdecimal() else 0
    jitter = 1 + random.random() / 4  # noqa: S311 (so that many callers do not return together)
    return min(max(asked, _FIRST_PAUSE_SECONDS * 2.0**attempt) * jitter, _LONGEST_PAUSE_SECONDS)
