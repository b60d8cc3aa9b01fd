"""JSON rows, which are objects of values by name, read into a vector for each input."""

import re
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, starmap
from operator import itemgetter
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
from msgspec import UNSET
from msgspec.structs import astuple

from logitd.errors import Invalid
from logitd.model.inputs import Input, NumberInput
from logitd.model.spelling import find_columns, fold
from logitd.phrases import quote
from logitd.scoring.columns import Column, Vector
from logitd.scoring.scorer import Row, Scorer, row_type

_FAULTS_IN_FULL = 3
_PIECE_BYTES, _PIECE_BYTES_PER_INPUT = 2**17, 2**13
_BETWEEN_ROWS = re.compile(rb"\}\s*,\s*\{")


class Rows(NamedTuple):
    """What the body of a request is decoded to, in any protocol."""

    vectors: Sequence[Vector]
    """In the order of the inputs."""
    ids: list[Any] | None = None
    """The caller's, one for each row that was sent."""
    malformed: Mapping[int, Invalid] = {}
    """What is wrong with each row that lacks an input, by its index. It is in no vector."""

    def columns(self, scorer: Scorer) -> list[Column]:
        return list(map(Column.of, self.vectors, scorer.inputs))


def transpose(rows: Iterable[Iterable[Any]], width: int) -> list[list[Any]]:
    cells = list(chain.from_iterable(rows))
    return [cells[index::width] for index in range(width)]


def cells_of(rows: Sequence[Any], key: str) -> list[Any]:
    """With a null for a row that lacks the key."""
    return [row.get(key) if isinstance(row, dict) else None for row in rows]


def read_rows(scorer: Scorer, rows: Sequence[Any], id_key: str | None = None) -> Rows:
    names, ids = scorer.names, None if id_key is None else cells_of(rows, id_key)
    pick = itemgetter(*names) if len(names) > 1 else lambda row: [row[names[0]]]
    try:
        return Rows(transpose(map(pick, rows), len(names)), ids)
    except (KeyError, TypeError):
        complete, malformed = _match_keys(scorer, rows)
        return Rows(transpose(complete, len(names)), ids, malformed)


def _match_keys(scorer: Scorer, rows: Sequence[Any]) -> tuple[list[Any], dict[int, Invalid]]:
    """The cells of the rows that have every input, however spelled, and the others' faults.

    Each distinct list of keys is matched once. Only the first few faults are told in full, as
    looking for a misspelled key is slow. Later ones name the first input that is missing.
    """
    folded = {fold(name): name for name in scorer.names}
    no_object = Invalid.about(None, "invalid_row", "A row is an object of features by name.")
    matches: dict[tuple[str, ...], list[str] | Invalid] = {}
    told: list[Invalid] = []

    @cache
    def lacking(name: str) -> Invalid:
        return Invalid.about(name, "missing_column", f"The feature {quote(name)} is missing.")

    def match(row: Row) -> list[str] | Invalid:
        if len(told) >= _FAULTS_IN_FULL:
            sent = set(map(fold, row))
            if absent := next((name for key, name in folded.items() if key not in sent), None):
                return lacking(absent)
        try:
            return scorer.keys_in(row)
        except Invalid as problem:
            told.append(problem.with_traceback(None))
            return told[-1]

    complete, malformed = [], {}
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            malformed[index] = no_object
            continue
        row = scorer.unnested(row)
        if (keys := matches.get(shape := tuple(row))) is None:
            keys = matches[shape] = match(row)
        if isinstance(keys, Invalid):
            malformed[index] = keys
        else:
            complete.append([row[key] for key in keys])
    if not matches:
        raise no_object
    if not complete:  # a column that is absent throughout is the request's fault, not a row's
        sent = {fold(key): key for shape in matches for key in shape}
        find_columns(scorer.names, sent.values(), "The feature")
    return complete, malformed


class PlainRows:
    """Reads the usual body with no dict for each row, in half the time.

    That is an object whose first key holds the rows, with exact keys, and numbers for numbers.
    This decides nothing: any other body is left to `read_rows`.
    """

    fewest_bytes = 1024
    """A shorter body gains nothing."""

    def __init__(self, key: str, beside: Sequence[str]) -> None:
        """`key` holds the rows. `beside` are the other keys that the body may have."""
        self._key, self._beside = key, beside
        self._opening = re.compile(rb'\s*\{\s*"%b"\s*:\s*\[\s*\{' % key.encode())
        self._decoders: WeakKeyDictionary[Scorer, msgspec.json.Decoder[Any]] = WeakKeyDictionary()

    def may_read(self, start: bytes) -> bool:
        return bool(self._opening.match(start))

    def read(self, scorer: Scorer, body: bytes) -> tuple[Rows, Mapping[str, Any]] | None:
        """The rows, and what stands beside them."""
        if len(body) < self.fewest_bytes or not self.may_read(body):
            return None
        blocks, beside = [], dict[str, Any]()
        try:
            if scorer not in self._decoders:
                self._decoders[scorer] = self._decoder(scorer.inputs)
            for piece in self._pieces(body, len(scorer.inputs)):
                if beside:  # the rows had ended
                    return None
                rows, *others = astuple(self._decoders[scorer].decode(piece))
                blocks.append(_vectors(rows, scorer.inputs))
                beside = {k: v for k, v in zip(self._beside, others, strict=True) if v is not UNSET}
        except (ValueError, RecursionError):
            return None
        return Rows(list(map(_concatenate, *blocks)) if blocks[1:] else blocks[0]), beside

    def _pieces(self, body: bytes, inputs: int) -> Iterator[bytes]:
        """Smaller bodies of the same form, whose rows stay in the cache while they are worked on.

        A cut that falls inside a row leaves a text or a bracket open, and so does not parse.
        """
        opening, start, size = b"", 0, max(_PIECE_BYTES, _PIECE_BYTES_PER_INPUT * inputs)
        while cut := _BETWEEN_ROWS.search(body, start + size):
            yield b"".join([opening, body[start : cut.start()], b"}]}"])
            opening, start = b'{"%b":[{' % self._key.encode(), cut.end()
        yield opening + body[start:]

    def _decoder(self, inputs: Sequence[Input]) -> "msgspec.json.Decoder[Any]":
        number, word = float | None, str | int | bool | None
        kinds = (number if isinstance(feature, NumberInput) else word for feature in inputs)
        row: Any = row_type(inputs, kinds)
        keys: list[Any] = [(self._key, list[row]), *((k, Any, UNSET) for k in self._beside)]
        return msgspec.json.Decoder(msgspec.defstruct("Body", keys, forbid_unknown_fields=True))


def _vectors(rows: list[Any], inputs: Sequence[Input]) -> Sequence[Vector]:
    """A null among numbers becomes NaN, which JSON lacks."""
    are_numbers = [isinstance(feature, NumberInput) for feature in inputs]
    if all(are_numbers):
        with suppress(struct.error):  # there is a null
            packed = b"".join(starmap(struct.Struct(f"{len(inputs)}d").pack, map(astuple, rows)))
            return list(np.frombuffer(packed).reshape(-1, len(inputs)).T)
    return [
        np.fromiter(cells, np.float64, len(cells)) if is_number else cells
        for cells, is_number in zip(
            transpose(map(astuple, rows), len(inputs)), are_numbers, strict=True
        )
    ]


def _concatenate(*parts: Vector) -> Vector:
    return list(chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)
