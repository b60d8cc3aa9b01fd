"""Files in an object store, or anywhere else that fsspec reaches."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from logitd.errors import NotInstalled, Unavailable


def is_remote(location: str) -> bool:
    return "://" in location


def file_system(url: str) -> tuple[Any, str]:
    """The fsspec store and the path in it. It remembers no listing, since files come and go."""
    import fsspec

    try:
        system, path = fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:  # the latter for a protocol that none provides
        detail = f"The data root's store needs a package that this server lacks: {error}."
        raise NotInstalled("missing_extra", detail) from None
    return system, path


@contextmanager
def reaching_store() -> Iterator[None]:
    """Each store's package has exceptions of its own, whose texts may hold its address."""
    try:
        yield
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:
        raise Unavailable(
            "store_unavailable",
            f"The data root's store failed ({type(error).__name__}), so nothing was stored. Try "
            "again, or have the operator check LOGITD_DATA_ROOT and its credentials.",
        ) from None


def open_remote(url: str) -> IO[bytes]:
    system, path = file_system(url)
    with reaching_store():
        file = system.open(path, "rb", cache_type="none")  # or it reads tens of megabytes ahead
        return io.BufferedReader(_RemoteFile(file), 2**16)


class _RemoteFile(io.RawIOBase):
    def __init__(self, file: Any) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with reaching_store():
            return int(self._file.readinto(buffer))

    def close(self) -> None:
        self._file.close()
        super().close()
