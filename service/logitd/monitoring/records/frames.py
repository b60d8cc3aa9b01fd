"""Segments, read into data frames with the columns of a chunk."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, repeat
from typing import Any

import numpy as np
import polars as pl

from logitd.monitoring.records import segments
from logitd.monitoring.records.segments import Block, Header, Reader, Row

_CELLS_AT_ONCE = 2**22
_ROW_COST = 8  # a cell of a `Row` is a Python object, and one of a `Block` mostly is not


def input_column(name: str) -> str:
    return f"input_{name}"


def read_segments(readers: Iterable[Reader]) -> Iterator[tuple[Header, pl.DataFrame]]:
    """Frames of bounded size, each of one version and in the order of time."""
    waiting: dict[str, tuple[Header, list[Row], list[Block]]] = {}
    cells: dict[str, int] = defaultdict(int)
    for header, frame in chain.from_iterable(readers):
        if (version := segments.header_key(header)) not in waiting:
            waiting[version] = header, [], []
        if isinstance(frame, Row):
            waiting[version][1].append(frame)
            cells[version] += _ROW_COST * (len(header.inputs) + 4)
        else:
            waiting[version][2].append(frame)
            cells[version] += (len(frame.labels) + _ROW_COST) * (len(header.inputs) + 4)
        if cells[version] > _CELLS_AT_ONCE:
            del cells[version]
            yield header, _frame(*waiting.pop(version))
    for header, rows, blocks in waiting.values():
        yield header, _frame(header, rows, blocks)


def _frame(header: Header, rows: list[Row], blocks: list[Block]) -> pl.DataFrame:
    names = ["id", "time", "probability", "label", *map(input_column, header.inputs)]
    parts = [_of_rows(header, rows)] if rows else []
    parts += [_of_blocks(header, blocks)] if blocks else []
    frame = pl.concat(pl.DataFrame(dict(zip(names, part, strict=True))) for part in parts)
    return frame if frame["time"].is_sorted() else frame.sort("time", maintain_order=True)


def _of_rows(header: Header, rows: list[Row]) -> list[pl.Series]:
    cells, width = list(chain.from_iterable(row.cells for row in rows)), len(header.inputs)
    return [
        pl.Series([row.id for row in rows], dtype=pl.String),
        pl.Series([row.time for row in rows], dtype=pl.Int64),
        pl.Series([row.probability for row in rows], dtype=pl.Float64),
        pl.Series([row.label for row in rows], dtype=pl.Int8),
        *(
            pl.Series(np.array(cells[place::width], np.float64), nan_to_null=True)
            if is_number
            else pl.Series(cells[place::width], dtype=pl.String)
            for place, is_number in enumerate(header.is_number)
        ),
    ]


def _of_blocks(header: Header, blocks: list[Block]) -> list[pl.Series]:
    sizes = [len(block.labels) for block in blocks]
    block_of_row = np.repeat(np.arange(len(blocks)), sizes)
    prefixes = pl.Series([block.id_prefix for block in blocks]).gather(block_of_row)
    ids = prefixes + pl.Series(_joined([block.places for block in blocks], "<u4")).cast(pl.String)
    if any(block.ids for block in blocks):
        own = (block.ids or repeat(None, len(block.labels)) for block in blocks)
        ids = pl.Series(list(chain.from_iterable(own)), dtype=pl.String).fill_null(ids)
    by_input = zip(*(block.columns for block in blocks), strict=True)
    return [
        ids,
        pl.Series(np.repeat([block.time for block in blocks], sizes), dtype=pl.Int64),
        pl.Series(_joined([block.probabilities for block in blocks], "<f8")),
        pl.Series(_joined([block.labels for block in blocks], "i1")),
        *(
            pl.Series(_joined(pieces, "<f8"), nan_to_null=True)
            if is_number
            else _texts(pieces, sizes)
            for is_number, pieces in zip(header.is_number, by_input, strict=True)
        ),
    ]


def _joined(pieces: Sequence[bytes], dtype: str) -> Any:
    return np.frombuffer(b"".join(pieces), dtype)


def _texts(pieces: Sequence[tuple[list[str | None], bytes]], sizes: list[int]) -> pl.Series:
    texts, codes = zip(*pieces, strict=True)
    starts = np.repeat([0, *accumulate(map(len, texts[:-1]))], sizes)
    distinct = pl.Series(list(chain.from_iterable(texts)), dtype=pl.String)
    return distinct.gather(_joined(codes, "<i4") + starts)
