"""A small file beside each version, so that a list of versions need not read them whole.

It is only a shortcut. If it is absent, damaged or at odds with the version's file, the version is
read and checked as for any other use.
"""

import zlib
from contextlib import suppress
from functools import lru_cache

from logitd.documents import Data, dump_json
from logitd.model.version import Summary, Version
from logitd.registry.store import Store

_FILE = "summary.json"


class _Shortcut(Data):
    size: int
    """The length of the version's file."""
    crc32: int
    summary: Summary


def write_summary(store: Store, version: Version) -> None:
    file = store.version_file(version.model, version.version)
    content = file.read_bytes()
    shortcut = _Shortcut(size=len(content), crc32=zlib.crc32(content), summary=Summary.of(version))
    file.with_name(_FILE).write_bytes(dump_json(shortcut) + b"\n")


def read_summary(store: Store, name: str, number: int, check_content: bool) -> Summary:
    """The length of the version's file is always checked, and its content if that is asked for."""
    file, state = store.version_file(name, number), None
    with suppress(OSError, ValueError):
        status = file.stat()
        state = (status.st_ino, status.st_size, status.st_ctime_ns)
        shortcut = _Shortcut.model_validate_json(file.with_name(_FILE).read_bytes())
        fits = (shortcut.size, shortcut.summary.version) == (status.st_size, number)
        if fits and (not check_content or shortcut.crc32 == zlib.crc32(file.read_bytes())):
            return shortcut.summary.model_copy(update={"model": name})
    return _summarise(store, name, number, state)


@lru_cache(10_000)
def _summarise(store: Store, name: str, number: int, file_state: object) -> Summary:
    """Remembered until the file changes, for the versions that 0.1.0 stored with no summary."""
    return Summary.of(store.read_version(name, number))
