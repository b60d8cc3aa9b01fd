"""How versions fare on other rows: metrics, stability against training, and two compared."""

from typing import Literal

from logitd.documents import Data
from logitd.model.metrics import Metrics
from logitd.model.version import Note

Status = Literal["ok", "drifted", "too_few"]
Cause = Literal["distribution", "missing", "unknown", "out_of_range", "unseen_words"]


class Stability(Data):
    psi: float | None
    """The population stability index against training. Null for what is not compared."""
    status: Status
    """`too_few` is for under 100 rows, or a model that was fitted elsewhere."""


class FeatureDrift(Stability):
    name: str
    """The input's name."""
    causes: list[Cause]
    """What has drifted."""
    missing_rate: float | None
    """The share of rows with no value."""
    unknown_rate: float | None
    """The share with an unseen level, or a value that could not be read."""
    out_of_range_rate: float | None
    """The share with a number far outside the training range."""
    unseen_rate: float | None
    """Of a text, the share of its words that the vocabulary lacks."""
    training_missing_rate: float
    """The share of training rows with no value."""
    training_unseen_rate: float | None
    """Of a text, the share of unseen words that training expected."""


class TrafficDrift(Data):
    rows: int
    """The rows that were counted, refused ones too."""
    features: list[FeatureDrift]
    """Each input."""
    score: Stability
    """The log-odds."""

    @property
    def statuses(self) -> set[Status]:
        return {self.score.status, *(feature.status for feature in self.features)}


class GroupMetrics(Metrics):
    column: str
    """The column of `by` that the group is of."""
    value: str | None
    """The value that these rows have, or the band of a number, such as `30 to under 45`."""
    label_rate_low: float
    """The lower end of the label rate's 95% interval."""
    label_rate_high: float
    """The upper end of that interval."""
    label_rate_ratio: float | None
    """The label rate over the highest of the column's groups."""


class Band(Data):
    """About a tenth of the rows, by score."""

    low: float
    """Their lowest probability."""
    high: float
    """Their highest probability."""
    scores: tuple[int, int] | None = None
    """For a version with `points`: the scores that go with `high` and with `low`."""
    rows: int | float
    """How many they are, or their total weight."""
    predicted: float
    """Their mean probability."""
    rate: float
    """The share of them that were positive."""
    lift: float | None
    """That rate over the rate of all the rows."""
    share_of_positives: float | None
    """The share of all the positive rows that they hold."""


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
    refused_rows: int
    """Rows that could not be scored. Notes with this code give the causes."""
    notes: list[Note] = []
    """What to know of these figures."""
    metrics: Metrics
    """Of all the rows."""
    bands: list[Band]
    """Ten, the highest probabilities first. Equal scores share a band, which can leave fewer."""
    stability: TrafficDrift
    """The inputs and scores against training's, with those of dropped and refused rows."""
    groups: list[GroupMetrics] | None = None
    """With `by`, the metrics for each value of each of those columns."""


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
