"""How many cores this process may keep busy, and the threads that do so."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")
_THREAD = "shard"
_MOST_BY_DEFAULT = 8  # each thread holds a part of a table, so memory grows with their number


def usable_cores() -> int:
    """How many threads this process should keep busy. A runner is given the server's number."""
    return int(os.environ.get("LOGITD_CORES") or default_cores())


@cache
def default_cores() -> int:
    seen = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(seen or 1, cpu_quota(), _MOST_BY_DEFAULT))


def cpu_quota(root: Path = Path("/")) -> float:
    """The cores' worth of time that this process's cgroup and those above it allow, or infinity."""
    quotas = [math.inf]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:  # cgroup v2
                mount, names = root / "sys/fs/cgroup", ["cpu.max"]
            elif "cpu" in controllers.split(","):
                mount, names = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            else:
                continue
            group = Path(path.lstrip("/"))
            for directory in (group, *group.parents):
                with suppress(OSError, ValueError):  # not mounted here, or the quota is "max"
                    text = " ".join((mount / directory / name).read_text() for name in names)
                    quota, period = map(int, text.split())
                    quotas += [quota / period] if quota > 0 else []
    return min(quotas)


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(usable_cores(), _THREAD)


def in_parallel(function: Callable[[T], U], items: Sequence[T]) -> Iterator[U]:
    """The results in order, with only a few waiting in memory at a time.

    One of these threads does such work itself, as it could wait for ever for the others.
    """
    if len(items) == 1 or threading.current_thread().name.startswith(_THREAD):
        yield from map(function, items)
        return
    pending, ahead = deque[Future[U]](), 4 * usable_cores()
    try:
        for item in items:
            pending.append(_threads().submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            if not future.cancel():
                future.exception()  # waits for one that has begun
