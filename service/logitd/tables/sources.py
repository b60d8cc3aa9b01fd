"""The files that `source=` names, none of which lies outside the operator's data root."""

import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import polars as pl

from logitd.errors import Forbidden, Invalid, Problem
from logitd.model.spelling import fold
from logitd.model.version import Note
from logitd.phrases import listing, quote
from logitd.settings import Settings
from logitd.tables.files import Encoding, file_system, is_remote, reaching_store
from logitd.tables.formats import identify, open_table
from logitd.tables.table import Expectation, Part, Reader, Table, no_rows

_HIDDEN = ("_", ".")


def find_sources(patterns: Sequence[str], root: str | None) -> list[str]:
    if root is None:
        raise Forbidden(
            "no_data_root",
            "source= is off on this server. Post the table itself, or have the operator set "
            "LOGITD_DATA_ROOT.",
        )
    root = root.removeprefix("file://")
    found: dict[str, None] = {}
    for pattern in patterns:
        path = PurePosixPath(pattern)
        if (
            path.is_absolute()
            or ".." in path.parts
            or any(s in pattern for s in ("://", "::", "\0"))
        ):
            raise _outside(pattern)
        matches = _remote(root, pattern) if is_remote(root) else _local(Path(root), pattern)
        if not matches:
            detail = f"No file under the data root matches {quote(pattern)}."
            raise Invalid(
                "source_not_found", f"{detail} Give a file or a glob such as sales/*.csv."
            )
        found |= dict.fromkeys(matches)
    return list(found)


def open_sources(
    locations: Sequence[str],
    expected: Expectation,
    settings: Settings,
    scratch: Path | None,
    encoding: Encoding,
) -> Table:
    """The files as one table. They need the same columns, in any order and spelling."""
    names: dict[str, str] = {}
    readers: list[Reader] = []
    marks: dict[str, str] = {}
    notes: dict[str, Note] = {}
    for location in locations:
        with _naming(location):
            try:
                content = identify(location, scratch, settings, None, encoding)
                table = open_table(content, expected)
            except Invalid as problem:
                if problem.code == "empty_table" and len(locations) > 1:
                    continue  # writers of partitioned data leave empty files
                raise
            here = {fold(name): name for name in table.names}
            names = names or here
            if odd := names.keys() ^ here.keys():
                detail = f"Its columns differ from the first file's in {listing(sorted(odd))}."
                raise Invalid("columns_differ", f"{detail} Name files of one layout.")
            spellings = {name: here[key] for key, name in names.items()}
            for name, spelling in spellings.items():
                if (mark := table.marks.get(spelling)) and marks.setdefault(name, mark) != mark:
                    detail = f"Column {quote(name)} has another decimal mark in an earlier file."
                    raise Invalid("ambiguous_number", f"{detail} Write them alike.")
            notes = {note.code: note for note in table.notes} | notes  # one of a kind is enough
            in_order = list(spellings.values())
            readers += [partial(_read, location, part, in_order) for part in table.parts]
    if not readers:
        raise no_rows()
    return Table(dict(zip(names.values(), count())), readers, marks, list(notes.values()))


def _read(
    location: str, part: Part, names: list[str], indexes: Sequence[int], as_text: Collection[int]
) -> pl.DataFrame:
    with _naming(location):
        return part.read([names[index] for index in indexes], {names[index] for index in as_text})


@contextmanager
def _naming(location: str) -> Iterator[None]:
    """Say which file a problem is in."""
    name = quote(PurePosixPath(location).name)
    try:
        yield
    except Problem as problem:
        raise problem.reworded(f"In {name}: {problem}") from None
    except (FileNotFoundError, PermissionError):
        detail = f"{name} cannot be read. Every process that trains needs it at the same path."
        raise Invalid("source_not_found", detail) from None


def _local(root: Path, pattern: str) -> list[str]:
    root = root.resolve()
    exact = os.path.isfile(root / pattern)
    found = sorted(glob.glob(pattern, root_dir=root, recursive=True))
    names = [pattern] if exact else [name for name in found if not _is_hidden(name, pattern)]
    paths = [Path(os.path.realpath(root / name)) for name in names]
    if not all(path.is_relative_to(root) for path in paths):
        raise _outside(pattern)
    return [str(path) for path in paths if path.is_file()]


def _remote(root: str, pattern: str) -> list[str]:
    decoded = unquote(unquote(pattern))  # as a store reached over HTTP may, behind a proxy
    if ".." in re.split(r"[/\\#?;\0]", decoded) or unquote(decoded) != decoded:
        raise _outside(pattern)
    system, base = file_system(root)
    base = base.rstrip("/") + "/"
    try:
        with reaching_store():
            wanted = glob.escape(pattern) if system.isfile(base + pattern) else pattern
            found = system.glob(glob.escape(base) + wanted, detail=True)
    except PermissionError:
        detail = "The store refuses to list the data root. Have the operator check its credentials."
        raise Invalid("source_not_found", detail) from None
    if any(not name.startswith(base) or entry.get("islink") for name, entry in found.items()):
        raise _outside(pattern)
    return [
        system.unstrip_protocol(name)
        for name in sorted(found)
        if found[name]["type"] == "file" and not _is_hidden(name.removeprefix(base), wanted)
    ]


def _is_hidden(path: str, pattern: str) -> bool:
    """Writers keep their own files under names such as `_temporary`, which `*` does not match."""
    spelled_out = [piece for piece in pattern.split("/") if piece.startswith(_HIDDEN)]
    return any(
        name.startswith(_HIDDEN) and not any(fnmatchcase(name, piece) for piece in spelled_out)
        for name in path.split("/")
    )


def _outside(pattern: str) -> Forbidden:
    detail = f"{quote(pattern)} leads outside the data root. Give a path that stays under it."
    return Forbidden("outside_data_root", detail)
