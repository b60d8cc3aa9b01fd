"""Bodies that the routes put together from parts, described by those same parts."""

from typing import Any, NotRequired

from typing_extensions import TypedDict

from logitd.errors import Fault
from logitd.options import EvaluateOptions, PredictOptions, TrainOptions, Value
from logitd.scoring.answers import Heading, Prediction

JsonObject = dict[str, Any]
Row = dict[str, Value | None]


class Failure(TypedDict):
    code: str
    """Stable, for programs."""
    detail: str
    """The fault and the way out, for people."""
    errors: NotRequired[list[Fault]]


class Problem(Failure):
    """An error, as RFC 9457 has it."""

    status: int
    title: str


class OneRow(PredictOptions):
    features: Row
    """The inputs by name. The version's `/schema` describes them."""


class ManyRows(PredictOptions):
    rows: list[Row]


class TrainingRows(TrainOptions):
    rows: list[Row] = []
    """Left out with `source`."""


class LabelledRows(EvaluateOptions):
    rows: list[Row]


class OneAnswer(Heading, Prediction):
    """The answer to `features`."""


class FailedRow(TypedDict):
    error: Failure


class ManyAnswers(Heading):
    """The answer to `rows` or a file, in order. A bad row fails alone."""

    failed: int
    predictions: list[Prediction | FailedRow]


class Export(TypedDict):
    """A version as the registry stores it."""

    format: int
    checksum: str
    document: JsonObject
    """The version document."""


class Status(TypedDict):
    status: str
