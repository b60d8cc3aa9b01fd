"""The options that callers pass, in a query string or beside the rows of a JSON body.

Each is declared here alone. Its type and docstring also make its flag on the command line and its
entry in the OpenAPI document, and the Python client passes it on by name.
"""

from logitd.options.base import OnUnknown, Options, Page, ReadOptions, Share, Span, Value
from logitd.options.monitoring import (
    DRIFT_HOURS,
    OutcomeOptions,
    PerformanceOptions,
    RecordingOptions,
    RecordsOptions,
    Window,
)
from logitd.options.parsing import OptionsT, from_query, merge, parse
from logitd.options.releases import (
    AliasOptions,
    ExportOptions,
    ImportOptions,
    PromoteOptions,
    RollbackOptions,
    UnsetOptions,
)
from logitd.options.scoring import CompareOptions, EvaluateOptions, LabelledOptions, PredictOptions
from logitd.options.training import ALL_OTHERS, NA_VALUES, TrainOptions

__all__ = [
    "ALL_OTHERS",
    "DRIFT_HOURS",
    "NA_VALUES",
    "AliasOptions",
    "CompareOptions",
    "EvaluateOptions",
    "ExportOptions",
    "ImportOptions",
    "LabelledOptions",
    "OnUnknown",
    "Options",
    "OptionsT",
    "OutcomeOptions",
    "Page",
    "PerformanceOptions",
    "PredictOptions",
    "PromoteOptions",
    "ReadOptions",
    "RecordingOptions",
    "RecordsOptions",
    "RollbackOptions",
    "Share",
    "Span",
    "TrainOptions",
    "UnsetOptions",
    "Value",
    "Window",
    "from_query",
    "merge",
    "parse",
]
