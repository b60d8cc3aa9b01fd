"""The version document: a model, and the report of how it was made and how well it does."""

import math
from typing import Any, Generic, Literal, TypeVar

from logitd import __version__
from logitd.documents import Data
from logitd.model.model import Histogram, Model

T = TypeVar("T")


class Coefficient(Data):
    """One term in the user's units, with its 95% interval."""

    term: str
    estimate: float
    std_error: float | None = None
    p_value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    odds_ratio: float | None = None
    odds_ratio_low: float | None = None
    odds_ratio_high: float | None = None

    @staticmethod
    def of(
        term: str,
        estimate: float,
        std_error: float | None = None,
        p_value: float | None = None,
        ci_low: float | None = None,
        ci_high: float | None = None,
    ) -> "Coefficient":
        """With the odds ratios worked out. One that is too large for a float is null."""
        ratio, low, high = (
            math.exp(x) if x is not None and x < 709 else None for x in (estimate, ci_low, ci_high)
        )
        return Coefficient(
            term=term,
            estimate=estimate,
            std_error=std_error,
            p_value=p_value,
            ci_low=ci_low,
            ci_high=ci_high,
            odds_ratio=ratio,
            odds_ratio_low=low,
            odds_ratio_high=high,
        )


class Fit(Data):
    solver: str
    penalty: str
    strength: float | None
    l1_ratio: float | None
    ci_method: Literal["wald", "profile", "bayesian"] | None
    iterations: int
    deviance: float
    null_deviance: float
    aic: float
    loss_trace: list[float]
    """The objective per row, at the start and after each step."""


class Confusion(Data):
    tp: int | float
    fp: int | float
    tn: int | float
    fn: int | float


class Cuts(Data):
    """True and false positives at each of the 101 thresholds 0, 0.01, ..., 1."""

    tp: list[int | float]
    fp: list[int | float]


class RocPoint(Data):
    fpr: float
    tpr: float


class CalibrationPoint(Data):
    predicted: float
    observed: float
    rows: int | float


class Metrics(Data):
    method: str
    """Which rows were scored, and by which fit."""
    rows: int | float = 0
    log_loss: float | None = None
    auc: float | None = None
    brier: float | None = None
    accuracy: float | None = None
    base_rate: float | None = None
    """The share of rows with the positive outcome."""
    majority_accuracy: float | None = None
    """The accuracy of always guessing the commoner outcome."""
    precision: float | None = None
    recall: float | None = None
    confusion: Confusion | None = None
    roc: list[RocPoint] = []
    calibration: list[CalibrationPoint] = []
    cuts: Cuts | None = None


class Baseline(Data):
    name: str
    accuracy: float | None
    auc: float | None
    log_loss: float | None
    brier: float | None


class Note(Data):
    code: str
    column: str | None = None
    message: str


class Change(Data, Generic[T]):
    before: T | None
    after: T | None


class InputChanges(Data):
    added: list[str]
    removed: list[str]


class Changes(Data):
    """A version against the one that was being served."""

    against: int
    rows: Change[int]
    base_rate: Change[float]
    metrics: dict[str, Change[float]]
    inputs: InputChanges
    breaking: list[Note]
    """What would break a caller of the earlier version."""


class Draft(Model):
    """A version that has no name and number yet."""

    description: str = ""
    rows: int | None = None
    """The rows that the fit used."""
    dropped_rows: int = 0
    coefficients: list[Coefficient]
    fit: Fit | None = None
    metrics: Metrics | None = None
    baselines: list[Baseline] = []
    notes: list[Note] = []
    score_histogram: Histogram | None = None
    """How the training rows' log-odds were spread."""
    options: dict[str, Any] = {}
    """The training options that were given."""
    data_sha256: str | None = None
    service_version: str = __version__


class Stamp(Data):
    model: str
    version: int
    created_at: str


class Version(Draft, Stamp):
    changes: Changes | None = None


class Summary(Stamp):
    """A version in a list."""

    target: str
    description: str
    rows: int | None
    auc: float | None
    log_loss: float | None
    accuracy: float | None

    @staticmethod
    def of(version: Version) -> "Summary":
        metrics = version.metrics or Metrics(method="")
        return Summary.model_validate(dict(metrics) | dict(version))


class Evaluation(Data):
    """How a version does on a labelled table."""

    model: str
    version: int
    rows: int
    dropped_rows: int
    """Rows with no label, and for a version trained with `missing=drop` those with a gap."""
    metrics: Metrics
