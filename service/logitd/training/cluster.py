"""A table in pieces, on a Dask cluster. Rows stay on the workers, and summaries come back."""

import operator
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial, reduce
from typing import Any

from logitd.errors import NotInstalled, Unavailable
from logitd.gam.blocks import S, Shards, U
from logitd.training.rows import T

_FAN_IN = 16
_TASKS_PER_THREAD = 4
_PARTS_PER_TASK = 16
_CONNECT_SECONDS = 10
_SILENCE_SECONDS = 40


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A Dask client. A cluster that is out of reach, or lost midway, is `Unavailable`."""
    try:
        import distributed
    except ImportError:
        detail = "LOGITD_DASK_ADDRESS is set, and Dask is not installed. Install logitd[dask]."
        raise NotInstalled("missing_extra", detail) from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise _unavailable("scheduler does not answer") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            with _watching_workers(client):
                yield client
        except TimeoutError:
            raise _unavailable("cluster has no worker") from None
        except (CancelledError, distributed.comm.CommClosedError):
            raise _unavailable("scheduler was lost during the fit") from None
        except distributed.KilledWorker:
            raise _unavailable("workers died on this table, perhaps for lack of memory") from None


def _unavailable(what: str) -> Unavailable:
    advice = "Check `dask scheduler`, `dask worker` and LOGITD_DASK_ADDRESS, then train again."
    return Unavailable("cluster_unavailable", f"The Dask {what}. {advice}")


@contextmanager
def _watching_workers(client: Any) -> Iterator[None]:
    """Fail the work once no worker has been heard from for a while. Dask would wait for ever."""
    done, lost = threading.Event(), threading.Event()

    def watch() -> None:
        newest, heard_at = 0.0, time.monotonic()
        while not done.wait(1):
            with suppress(OSError, CancelledError):
                info = client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=2)
                heartbeats = [worker["last_seen"] for worker in info["workers"].values()]
                if max(heartbeats, default=0) > newest:
                    newest, heard_at = max(heartbeats), time.monotonic()
            if time.monotonic() - heard_at > _SILENCE_SECONDS:
                lost.set()
                with suppress(OSError):
                    client.close(timeout=2)  # which cancels whatever is being waited for
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except Exception:
        if not lost.is_set():
            raise
        raise _unavailable(
            f"cluster lost all its workers, or hangs: none was heard from in {_SILENCE_SECONDS} s"
        ) from None
    finally:
        done.set()


class ClusterShards(Shards[T]):
    """Each future holds a few shards. Dask remakes those of a lost worker from the files."""

    def __init__(self, client: Any, bundles: list[Any]) -> None:
        self._client = client
        self._bundles = bundles

    @staticmethod
    def of(client: Any, shards: Sequence[T]) -> "ClusterShards[T]":
        tasks = _TASKS_PER_THREAD * max(sum(client.nthreads().values()), 1)
        size = min(-(-len(shards) // tasks), _PARTS_PER_TASK)
        bundles: list[Any] = [
            partial(list, shards[at : at + size]) for at in range(0, len(shards), size)
        ]
        return ClusterShards(client, client.map(operator.call, bundles, pure=False))

    def map(self, function: Callable[[T], U], release: bool = False) -> Shards[U]:
        bundles = self._client.map(partial(_map, function), self._bundles, pure=False)
        if release:
            self._bundles = []
        return ClusterShards(self._client, bundles)

    def sum(self, function: Callable[[T], S]) -> S:
        sums = self._client.map(partial(_sum, function), self._bundles, pure=False)
        while len(sums) > _FAN_IN:
            sums = [
                self._client.submit(reduce, operator.add, sums[at : at + _FAN_IN], pure=False)
                for at in range(0, len(sums), _FAN_IN)
            ]
        total: S = reduce(operator.add, self._client.gather(sums))
        return total


def _map(function: Callable[[T], U], bundle: list[T]) -> list[U]:
    return [function(shard) for shard in bundle]


def _sum(function: Callable[[T], S], bundle: list[T]) -> S:
    return reduce(operator.add, map(function, bundle))
