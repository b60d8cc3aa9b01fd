"""What the routes for records answer."""

from typing import Literal

from logitd.documents import Data
from logitd.model.metrics import Metrics
from logitd.options import Value

Status = Literal["ok", "degraded", "waiting", "stale", "too_few"]


class RecordingState(Data):
    model: str
    """The model's name."""
    recording: bool
    """Whether its predictions are being recorded."""
    days: int | float | None = None
    """How long a prediction is kept."""
    max_bytes: int | None = None
    """The most that the records may take on disk."""
    negative_after_days: int | float | None = None
    """After how long a prediction with no outcome counts as negative."""
    rows: int = 0
    """The predictions that are kept."""
    outcomes: int = 0
    """How many of them have had an outcome posted."""
    bytes: int = 0
    """What they take on disk."""
    oldest: str | None = None
    """When the oldest of them was made, in UTC."""
    lost: int = 0
    """Predictions that were answered but could not be written, or whose file was damaged."""
    lost_outcomes: int = 0
    """Outcomes that were posted, and whose file was damaged."""
    evicted: int = 0
    """Predictions that were erased before their time, to keep within `max_bytes`."""


class Record(Data):
    time: str
    """When the prediction was made, in UTC."""
    version: int
    """The version that made it."""
    features: dict[str, float | str | None]
    """The values of that version's inputs."""
    probability: float
    """As it was answered."""
    label: int
    """As it was answered."""
    outcome: Value | None
    """What really happened, once that has been posted or `negative_after_days` have passed."""
    outcome_time: str | None
    """When an outcome was first posted for it, in UTC."""


class RecordsOfId(Data):
    model: str
    """The model's name."""
    id: str
    """The id that was asked for."""
    predictions: list[Record]
    """The newest first, and at most 1,000."""


class PostedOutcomes(Data):
    model: str
    """The model's name."""
    matched: int
    """The rows whose id is that of a recorded prediction."""
    unmatched: int
    """The rows whose id is not. Their outcomes are not kept."""
    blank: int
    """The rows with no outcome, which change nothing."""
    unmatched_ids: list[str | None]
    """The first ten that matched nothing."""


class Figures(Data):
    rows: int | float = 0
    """The rows that were measured."""
    log_loss: float | None = None
    """As in `metrics`."""
    auc: float | None = None
    """As in `metrics`."""
    accuracy: float | None = None
    """As in `metrics`."""
    base_rate: float | None = None
    """As in `metrics`."""


class Period(Figures):
    start: str
    """When the period began, in UTC. A prediction belongs to the period in which it was made."""
    pending: int
    """The predictions that have no outcome yet."""
    status: Status
    """Of this period alone."""
    mean_probability: float
    """Of all its predictions."""


class Performance(Data):
    """How a version has done on the outcomes that were posted."""

    model: str
    """The model's name."""
    version: int
    """The version's number."""
    status: Status
    """`degraded` if all the rows, or the latest, are clearly worse than `held_out`; `waiting` if
    pending outcomes could explain that; `stale` if outcomes have stopped coming."""
    reason: str
    """The same in words."""
    rows: int
    """The predictions that have an outcome."""
    pending: int
    """Those that have none yet."""
    metrics: Metrics | None
    """Of those rows but for any early ones, at the version's threshold."""
    held_out: Figures | None
    """What training measured, or else the version's first outcomes."""
    period: Literal["hour", "day", "week", "month"]
    """The length of each period."""
    periods: list[Period]
    """The oldest first."""
