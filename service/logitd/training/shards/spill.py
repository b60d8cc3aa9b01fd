"""Shards that wait on disk. Their arrays are written as they are, and mapped back with no copy."""

import mmap
import pickle
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from logitd.tables.files import write_scratch

_ALIGNMENT = 64


@dataclass(frozen=True)
class Spilled:
    path: Path
    spans: list[slice]
    """Where in the file the pickle lies, and then each of its arrays."""

    @staticmethod
    def of(shard: object, scratch: Path) -> "Spilled":
        buffers: list[pickle.PickleBuffer] = []
        pieces = [memoryview(pickle.dumps(shard, 5, buffer_callback=buffers.append))]
        pieces += [buffer.raw() for buffer in buffers]
        padded: list[Any] = [(piece, bytes(-len(piece) % _ALIGNMENT)) for piece in pieces]
        starts = accumulate((len(piece) + len(padding) for piece, padding in padded), initial=0)
        spans = [slice(at, at + len(piece)) for piece, at in zip(pieces, starts, strict=False)]
        return Spilled(Path(write_scratch(chain.from_iterable(padded), scratch)), spans)

    def load(self) -> Any:
        """Only files that this process wrote are ever unpickled."""
        with self.path.open("rb") as file:
            memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        pickled, *arrays = (memory[span] for span in self.spans)
        return pickle.loads(pickled, buffers=arrays)  # noqa: S301
