"""The types of what the client takes and gives."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import IO, Any, Literal, Protocol, TypedDict


class Frame(Protocol):
    """A pandas or polars DataFrame."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, key: Any, /) -> Any: ...


Document = dict[str, Any]
"""A JSON answer, as the HTTP API gives it."""
Ref = int | str
"""A version number, an alias or `latest`."""
Row = Mapping[str, Any]
FilePath = str | os.PathLike[str]
File = FilePath | bytes | IO[bytes] | IO[str]
Table = File | Iterable[Row] | Frame
Progress = Callable[[str, float], object]
"""Is told the stage, and a share from 0 to 1."""
Names = str | Iterable[str]
"""A list, or one text that is comma-separated as in a query."""
Value = str | bool | int | float


class ReadOptions(TypedDict, total=False):
    columns: Names
    decimal: Literal[".", ",", "point", "comma"]
    sheet: str


class ScoreOptions(ReadOptions, total=False):
    threshold: float
    on_unknown: Literal["reject", "average"]


class PredictOptions(ScoreOptions, total=False):
    keep: Names
    explain: bool


class EvaluateOptions(ScoreOptions, total=False):
    weights: str


class TrainOptions(EvaluateOptions, total=False):
    target: str
    positive: Value
    negative: Value
    features: Names
    exclude: Names
    categorical: Names
    reference: Mapping[str, Value] | str
    missing: Literal["learn", "drop"]
    min_level_rows: int
    penalty: Literal["auto", "none", "l2", "l1", "elasticnet", "firth"]
    strength: float
    l1_ratio: float
    solver: Literal["newton", "gradient_descent"]
    description: str
    baselines: bool
    na_values: Names
    like: Ref
    source: Names


class Scored(TypedDict):
    """What became of a file's rows."""

    model: str
    version: int
    rows: int
    failed: int
