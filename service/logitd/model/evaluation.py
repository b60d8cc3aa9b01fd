"""The answers about versions on a labelled table: one version's metrics, or two compared."""

from typing import Literal

from logitd.documents import Data
from logitd.model.metrics import Metrics
from logitd.model.version import Note


class GroupMetrics(Metrics):
    value: str | None
    """The value of the column `by` that these rows have."""


class Evaluation(Data):
    """How a version does on a labelled table."""

    model: str
    """The model's name."""
    version: int
    """The version that scored the rows."""
    rows: int
    """The rows that were scored."""
    dropped_rows: int
    """Rows with no label, and for a version trained with `missing=drop` those with a gap."""
    notes: list[Note] = []
    """What to know of these figures."""
    metrics: Metrics
    """Of all the rows."""
    groups: list[GroupMetrics] | None = None
    """With `by`, the metrics for each value of that column."""


class Difference(Data):
    """One metric of two versions, on the same rows."""

    a: float | None
    """The first version's."""
    b: float | None
    """The second version's."""
    difference: float | None
    """b less a."""
    low: float | None
    """The lower end of the difference's 95% interval."""
    high: float | None
    """The upper end of the difference's 95% interval."""


class Comparison(Data):
    """Two versions on the same rows. Without labels, only what changes is given."""

    model: str
    """The model's name."""
    a: int
    """The first version's number."""
    b: int
    """The second version's number."""
    verdict: Literal["a", "b", "unclear"] | None = None
    """The version whose log-loss is lower beyond chance."""
    rows: int
    """The rows that were compared."""
    labels_changed: float
    """The share of rows to which the two give different labels."""
    probability_change: float
    """The mean distance between their probabilities."""
    log_loss: Difference | None = None
    """Lower is better."""
    auc: Difference | None = None
    """Higher is better."""
    notes: list[Note] = []
    """What to know of these figures."""
