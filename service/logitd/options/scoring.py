"""The options for predicting, evaluating and comparing."""

from pydantic import StrictInt, StrictStr

from logitd.options.base import Names, OnUnknown, ReadOptions, Share, TableOptions


class PredictOptions(ReadOptions):
    threshold: Share | None = None
    """The probability from which the label is 1. The default is the version's."""
    on_unknown: OnUnknown | None = None
    """What to do with a null or a level that training never saw. The default is the version's."""
    keep: Names = []
    """Columns to copy into the answer. For a file, `*` is all of them."""
    explain: bool = False
    """Add each effect's contribution to the log-odds."""
    interval: bool = False
    """Add the probability's 95% interval."""
    id: StrictStr | StrictInt | None = None
    """Your own id for the prediction of one row, under which it is recorded."""
    id_column: str | None = None
    """The column that holds your own id for each row's prediction."""


class LabelledOptions(TableOptions):
    """How to score a table whose outcomes are known."""

    on_unknown: OnUnknown | None = None
    """What to do with a null or a level that training never saw. The default is the version's."""
    weights: str | None = None
    """A column of row weights. The default is the version's, if the table has that column."""
    group: str | None = None
    """A column on which intervals are clustered. The default is the version's, or a record's id."""


class EvaluateOptions(LabelledOptions):
    threshold: Share | None = None
    """The probability from which the label is 1. The default is the version's."""
    by: str | None = None
    """A column for each of whose values the metrics are also given."""


class CompareOptions(LabelledOptions):
    a: str = "live"
    """The version to compare against. `live` is the one that is being served."""
    b: str = "latest"
    """The version to compare with it."""
