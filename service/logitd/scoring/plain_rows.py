"""Many JSON rows, read from bytes into columns with no dict for each row.

This is a short cut for the usual body: an object whose first key holds the rows, with exact keys,
and numbers for numbers. It decides nothing: any other body is left to the general reader.
"""

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import starmap
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
from msgspec import UNSET
from msgspec.structs import astuple

from logitd.model.inputs import Input, NumberInput
from logitd.scoring.columns import Column, join_blocks, transpose
from logitd.scoring.scorer import Scorer

_LONGEST_OPENING = 64
_PIECE_BYTES, _PIECE_BYTES_PER_INPUT = 2**17, 2**13
_BETWEEN_ROWS = re.compile(rb"\}\s*,\s*\{")


class PlainRows:
    fewest_bytes = 1024
    """A shorter body gains nothing."""

    def __init__(self, key: str, beside: Sequence[str]) -> None:
        """`key` holds the rows. `beside` are the other keys that the body may have."""
        self._key, self._beside = key, beside
        self._opening = re.compile(rb'\s*\{\s*"%b"\s*:\s*\[\s*\{' % key.encode())
        self._decoders: WeakKeyDictionary[Scorer, msgspec.json.Decoder[Any]] = WeakKeyDictionary()

    def may_read(self, start: bytes) -> bool:
        return bool(self._opening.match(start, 0, _LONGEST_OPENING))

    def read(self, scorer: Scorer, body: bytes) -> tuple[list[Column], Mapping[str, Any]] | None:
        """The columns, and what stands beside the rows."""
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
                blocks.append(_columns(rows, scorer.inputs))
                beside = {k: v for k, v in zip(self._beside, others, strict=True) if v is not UNSET}
        except (ValueError, RecursionError):
            return None
        return join_blocks(blocks), beside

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
        cells: list[Any] = [
            (
                f"f{place}",
                float | None if isinstance(feature, NumberInput) else str | int | bool | None,
                msgspec.field(name=feature.name),
            )
            for place, feature in enumerate(inputs)
        ]
        row: Any = msgspec.defstruct("Row", cells, gc=False)
        keys: list[Any] = [(self._key, list[row]), *((k, Any, UNSET) for k in self._beside)]
        return msgspec.json.Decoder(msgspec.defstruct("Body", keys, forbid_unknown_fields=True))


def _columns(rows: list[Any], inputs: Sequence[Input]) -> list[Column]:
    width = len(inputs)
    if all(isinstance(feature, NumberInput) for feature in inputs):
        try:
            packed = b"".join(starmap(struct.Struct(f"{width}d").pack, map(astuple, rows)))
        except struct.error:  # there is a null
            pass
        else:
            return list(map(Column, np.frombuffer(packed).reshape(-1, width).T.copy()))
    return transpose(rows, astuple, inputs, _column)


def _column(cells: list[Any], feature: Input) -> Column:
    if not isinstance(feature, NumberInput):
        return Column.of(cells, feature)
    numbers = np.fromiter(cells, np.float64, len(cells))  # a null becomes NaN, which JSON lacks
    nulls = np.count_nonzero(np.isnan(numbers))
    return Column(numbers, [None] if nulls else [], np.zeros(nulls, np.intp))
