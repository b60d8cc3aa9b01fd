"""Bodies that the routes put together from parts, described by those same parts."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from logitd.errors import Fault
from logitd.options import (
    CompareOptions,
    EvaluateOptions,
    OutcomeOptions,
    PredictOptions,
    TrainOptions,
    Value,
)
from logitd.scoring.answers import Heading, Prediction

JsonObject = dict[str, Any]
Row = dict[str, Value | None]


class Failure(TypedDict):
    code: str
    """Stable, for programs."""
    detail: str
    """The fault and the way out, for people."""
    errors: NotRequired[list[Fault]]
    """Each bad cell or option."""


class Problem(Failure):
    """An error, as RFC 9457 has it."""

    status: int
    """The HTTP status."""
    title: str
    """Its name."""


class OneRow(PredictOptions):
    features: Row
    """The inputs by name. The version's `/schema` describes them."""


class ManyRows(PredictOptions):
    rows: list[Row]
    """Each has the inputs by name."""


class TrainingRows(TrainOptions):
    rows: list[Row] = []
    """The table. Left out with `source` or `recorded`."""


class LabelledRows(EvaluateOptions):
    rows: list[Row] = []
    """Each has the inputs and the target. Left out with `recorded`."""


class ComparedRows(CompareOptions):
    rows: list[Row] = []
    """Each has both versions' inputs, and for a verdict the target. Left out with `recorded`."""


class Outcomes(OutcomeOptions):
    rows: list[Row]
    """Each has a prediction's `id`, and the `outcome` that came about."""


class OneAnswer(Heading, Prediction):
    """The answer to `features`."""


class FailedRow(TypedDict):
    error: Failure
    """Why the row was not scored."""


class ManyAnswers(Heading):
    """The answer to `rows` or a file, in order. A bad row fails alone."""

    failed: int
    """How many rows were not scored."""
    predictions: list[Prediction | FailedRow]
    """One for each row."""


class Export(TypedDict):
    """A version as the registry stores it."""

    format: int
    """The number of the stored format."""
    checksum: str
    """Of the document's values."""
    document: JsonObject
    """The version document."""


class Status(TypedDict):
    status: str
    """`ok`."""
