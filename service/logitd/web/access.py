"""Who may call what."""

import contextlib
import enum
import fcntl
import hmac
import ipaddress
import os
import re
import secrets
import time
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from logitd.errors import Forbidden, Unauthenticated
from logitd.settings import Settings
from logitd.web.calls import Call

_FORWARDING = frozenset(
    b"forwarded via x-forwarded-for x-forwarded-host x-forwarded-proto x-forwarded-port "
    b"x-forwarded-prefix x-real-ip cf-connecting-ip true-client-ip".split()
)

_MAX_HOST_BYTES = 260  # a name of 253 and a port. A longer one must not stay in the cache

SESSION_SECONDS = 14 * 24 * 3600


class Access(enum.Enum):
    OPEN = enum.auto()
    PREDICT = enum.auto()
    ADMIN = enum.auto()


class Sessions:
    """The cookie of a browser that has shown the token: an expiry time, signed with that token.

    Nothing is stored, so every worker and replica accepts it, and a new token ends all sessions.
    """

    def __init__(self, token: bytes) -> None:
        self._token = token
        self.cookie = f"logitd-{self._sign(b'name')[:6].decode()}"
        """Its name differs by token, because servers on two ports of a host share cookies."""
        self._pattern = re.compile(rb"(?:^|;) *%b=([0-9]{1,12})\.(\w+)" % self.cookie.encode())

    def issue(self) -> str:
        expiry = b"%d" % (time.time() + SESSION_SECONDS)
        return (expiry + b"." + self._sign(expiry)).decode()

    def has(self, call: Call) -> bool:
        return any(
            hmac.compare_digest(signature, self._sign(expiry)) and int(expiry) > time.time()
            for expiry, signature in self._pattern.findall(call.headers.get(b"cookie", b""))
        )

    def _sign(self, text: bytes) -> bytes:
        return hmac.new(self._token, b"logitd session " + text, "sha256").hexdigest().encode()


class AccessControl:
    def __init__(self, settings: Settings) -> None:
        self._admin, self._predict = (
            token.get_secret_value().strip().encode() if token else None
            for token in (settings.token, settings.predict_token)
        )
        self.needs_token = self._admin is not None or self._predict is not None
        self.sessions = Sessions(self._admin) if self._admin else None

    def check(self, call: Call, needed: Access) -> None:
        if needed is Access.OPEN:
            return
        if not self.needs_token:
            _require_local(call)
            return
        scheme, _, token = call.headers.get(b"authorization", b"").partition(b" ")
        token = token.strip() if scheme.lower() == b"bearer" else b""
        if self._predict and hmac.compare_digest(token, self._predict):
            if needed is Access.PREDICT or self._predict == self._admin:
                return
            raise Forbidden("predict_only", "This token may only predict. Use LOGITD_TOKEN here.")
        if self._admin and hmac.compare_digest(token, self._admin):
            return
        if not token and self.sessions and self.sessions.has(call):
            require_same_site(call)
            return
        fault = "The token is wrong" if token else "This server needs a token"
        raise Unauthenticated("unauthorized", f"{fault}. Send Authorization: Bearer <token>.")


def require_same_site(call: Call) -> None:
    if is_cross_site(call):
        raise Forbidden(
            "cross_site",
            "This request was made by another site's page. Use this server's own pages, or send "
            "a bearer token. A proxy in front of the server must pass the Host header on.",
        )


def _require_local(call: Call) -> None:
    headers = call.headers
    host = headers.get(b"host", b"localhost")
    if not (call.client and is_loopback(call.client)):
        reason = "comes from another machine"
    elif not _FORWARDING.isdisjoint(headers):
        reason = "came through a proxy"
    elif len(host) > _MAX_HOST_BYTES or not _names_this_machine(host):
        reason = "is addressed to another host name"
    elif is_cross_site(call):
        reason = "was made by another site's page"
    else:
        return
    raise Forbidden(
        "local_only",
        f"No token is set, so only callers on this machine are served, and this request {reason}. "
        "Set LOGITD_TOKEN on the server, and send it as a bearer token.",
    )


def is_cross_site(call: Call) -> bool:
    """Whether a browser made the request for another origin. Following a link is not that."""
    headers = call.headers
    if site := headers.get(b"sec-fetch-site"):
        linked = call.method == "GET" and headers.get(b"sec-fetch-dest") == b"document"
        return site not in (b"same-origin", b"none") and not linked
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")


@lru_cache(64)
def is_loopback(address: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    return address == "localhost"


@lru_cache(64)
def _names_this_machine(host: bytes) -> bool:
    with contextlib.suppress(ValueError):
        return is_loopback(urlsplit(f"//{host.decode()}").hostname or "")
    return False


def stored_token(path: Path) -> str:
    """The token in this file, which is made on first use, for its owner's eyes only."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a+", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # replicas that start together must agree
        os.fchmod(file.fileno(), 0o600)
        file.seek(0)
        if not (token := file.read().strip()):
            file.write((token := secrets.token_urlsafe(32)) + "\n")
    return token
