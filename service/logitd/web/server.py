"""Running the service under gunicorn."""

import contextlib
import ctypes
import logging
import math
import os
import resource
import signal
import socket
import sys
from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from pydantic import SecretStr
from uvicorn_worker import UvicornWorker

from logitd.jobs.processes import collect_seldom
from logitd.monitoring.logs import JsonFormatter, log_as_json
from logitd.monitoring.metrics import reset_metrics
from logitd.settings import Settings
from logitd.web.access import is_loopback, stored_token
from logitd.web.app import create_app
from logitd.web.connection import Connection, accept_queue
from logitd.web.lane import Lane

_GRACE_SECONDS = 30
_ORPHAN_GRACE_SECONDS = 2
_M_ARENA_MAX = -8  # see mallopt(3)
_SHARED_MEMORY = "/dev/shm"  # noqa: S108


class Worker(UvicornWorker):  # type: ignore[misc]
    CONFIG_KWARGS = {
        "loop": "uvloop",
        "http": Connection,
        "ws": "none",
        "lifespan": "on",
        "access_log": False,
        "server_header": False,
        "proxy_headers": False,  # access control must see the true peer
        "timeout_graceful_shutdown": _GRACE_SECONDS - 5,
        "timeout_notify": 0,  # so `callback_notify` is called every second
    }

    async def callback_notify(self) -> None:
        """Tell the master that this worker is alive. If it was killed, stop, and free the port."""
        self.notify()
        if os.getppid() != self.ppid:
            self.config.timeout_graceful_shutdown = _ORPHAN_GRACE_SECONDS
            signal.raise_signal(signal.SIGTERM)


class JsonLogger(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        for handler in self.error_log.handlers:
            handler.setFormatter(JsonFormatter())


class Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        super().__init__()

    def load_config(self) -> None:
        host, port = self._settings.host, self._settings.port
        config = {
            "bind": f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
            "workers": self._settings.workers,
            "worker_class": Worker,
            "logger_class": JsonLogger,
            "graceful_timeout": _GRACE_SECONDS,
            "keepalive": self._settings.keep_alive_seconds,
            "worker_tmp_dir": _heartbeat_directory(self._settings),
            "control_socket_disable": True,
            "proc_name": "logitd",
            "when_ready": self._prepare,
        }
        for name, value in config.items():
            self.cfg.set(name, value)

    def _prepare(self, master: Any) -> None:
        """Have the kernel drop a caller who stops reading. Connections inherit the option."""
        reset_metrics(self._settings)
        milliseconds = math.ceil(min(1000 * self._settings.stall_seconds, 2**31 - 1))
        for listener in master.LISTENERS:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
        accept_queue.listeners = master.LISTENERS

    def load(self) -> Lane:
        _share_freed_memory()
        lane = Lane(create_app(self._settings))
        collect_seldom()
        sys.setswitchinterval(0.001)  # so that the event loop never waits long behind a thread
        return lane


def _share_freed_memory() -> None:
    """glibc gives each thread an arena, and each would keep what its largest answer once took."""
    with contextlib.suppress(AttributeError):  # musl has no arenas, and no such function
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _heartbeat_directory(settings: Settings) -> str:
    """Where gunicorn keeps an empty file for each worker. Its default, /tmp, may be read-only."""
    if os.access(_SHARED_MEMORY, os.W_OK):
        return _SHARED_MEMORY
    settings.state_dir.mkdir(parents=True, exist_ok=True)
    return str(settings.state_dir)


def serve(settings: Settings) -> None:
    log_as_json()
    if settings.token is None and (settings.predict_token or not is_loopback(settings.host)):
        path = settings.state_dir / "token"
        settings = settings.model_copy(update={"token": SecretStr(stored_token(path))})
        logging.getLogger(__name__).info("LOGITD_TOKEN is not set, so the token is in %s", path)
    with contextlib.suppress(ValueError, OSError):  # each idle connection holds a descriptor
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    Server(settings).run()
