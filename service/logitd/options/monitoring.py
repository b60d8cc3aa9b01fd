"""The options for drift, records, outcomes and performance."""

from typing import Literal

from pydantic import Field

from logitd.options.base import Options, ReadOptions, Span

DRIFT_HOURS = 7 * 24


class Window(Options):
    hours: int = Field(default=24, ge=0, le=DRIFT_HOURS)
    """How many whole hours before the present one to include."""


class RecordingOptions(Options):
    days: int | float = Field(default=90, gt=0, le=36_500)
    """How long a prediction is kept."""
    max_bytes: int = Field(default=10 * 2**30, ge=2**20, lt=2**63)
    """The most that the records may take on disk. Past it, the oldest are erased."""


class RecordsOptions(Span):
    format: Literal["csv", "parquet"] = "csv"
    """The format of the file."""


class OutcomeOptions(ReadOptions):
    id_column: str = "id"
    """The column that holds the predictions' ids."""
    outcome_column: str | None = None
    """The column that holds what happened. The default is `outcome`, or else the target's name."""


class PerformanceOptions(Span):
    period: Literal["hour", "day", "week", "month"] | None = None
    """The length of each of `periods`. The default suits the span of the records."""
