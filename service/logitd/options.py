"""The options that callers pass, in a query string or beside the rows of a JSON body.

Each is declared here alone. Its type and docstring also make its flag on the command line and its
entry in the OpenAPI document, and the Python client passes it on by name.
"""

import csv
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Any, Literal, Self, TypeVar, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictInt,
    StrictStr,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from logitd.documents import read_iso_time, timestamp
from logitd.errors import Fault, Invalid
from logitd.phrases import listing, nearest, quote

NA_VALUES = ["", "NA", "N/A", "#N/A", "NaN", "null", "?", "."]
ALL_OTHERS = "*"
RequestedForm = Literal["auto", "linear", "curves", "pairs", "steps"]
_REBALANCING = re.compile("class.?weight|pos.?weight|balanc|smote|(over|under|re).?sampl", re.I)
DRIFT_HOURS = 7 * 24
_HOURS_IN = {"H": 1, "D": 24, "W": 7 * 24}
GUARD_CODES = (
    *("new_input", "type_changed", "null_refused", "level_removed", "scale_changed"),
    *("outcome_changed", "threshold_changed", "points_changed"),
    *("no_skill", "much_worse", "rolled_back"),
)
_LARGEST_IN_RULE = {"cost": 1e12, "precision": 1, "recall": 1, "rate": 1}


def _split(value: object) -> object:
    """A comma-separated list, in which an item with a comma stands in double quotes."""
    if not isinstance(value, str):
        return value
    try:
        return next(csv.reader([value]))
    except csv.Error:
        raise ValueError("a list is comma-separated, on one line") from None


def _pairs(value: object) -> object:
    """`column:level,column:level`, or the same as a JSON object."""
    if isinstance(value, str) and value.startswith("{"):
        return json.loads(value)
    items = _split(value)
    if not isinstance(items, list):
        return value
    pairs = [re.split("[:=]", str(item), maxsplit=1) for item in items]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("write it as column:level")
    return dict(pairs)


def _flag_or_codes(value: object) -> object:
    with suppress(ValidationError):
        return TypeAdapter(bool).validate_python(value)
    codes = _split(value.replace(" ", "") if isinstance(value, str) else value)
    if not isinstance(codes, list) or not all(code in GUARD_CODES for code in codes):
        raise ValueError(f"give true, or some of the guard's codes: {', '.join(GUARD_CODES)}")
    return codes


def _read_moment(text: str) -> str:
    """A time in ISO 8601, `now`, or so long ago. It comes back in UTC."""
    # A query string turns an offset's + into a space, and databases write UTC for Z.
    text = re.sub(r"(:[0-9.]+) (?=[0-9:]+$)", r"\1+", text.strip().upper()).replace(" UTC", "Z")
    try:
        if span := re.fullmatch(r"NOW|([0-9.]+)([HDW])", text):
            hours = float(span[1]) * _HOURS_IN[span[2]] if span[1] else 0
            return timestamp(datetime.now(UTC) - timedelta(hours=hours))
        moment = read_iso_time(text)
        return timestamp(moment.replace(tzinfo=moment.tzinfo or UTC))
    except (ValueError, OverflowError):
        raise ValueError(
            "write it as 2024-01-31, 2024-01-31T17:30:00Z or now, or as 12h, 7d or 4w ago"
        ) from None


def read_as_of(text: str) -> str:
    """A date alone stands for the end of that day, so that it takes in that day's predictions."""
    with suppress(ValueError):
        return _read_moment(f"{text.strip()}T{time.max}")
    return _read_moment(text)


def _number_or_rule(value: object) -> float | str:
    """A rule comes out in one spelling, so that two can be compared."""
    kind, _, text = "".join(str(value).lower().split()).rpartition(":")
    with suppress(ValueError):
        number = float(text)
        if not kind and 0 <= number <= 1:
            return number
        if kind in _LARGEST_IN_RULE and 0 < number <= _LARGEST_IN_RULE[kind]:
            return f"{kind}:{number:.15g}"
    raise ValueError(
        "give a number from 0 to 1, or a rule such as cost:5, precision:0.9, recall:0.8 or rate:0.1"
    )


Value = str | bool | int | float
Names = Annotated[list[str], BeforeValidator(_split)]
Pairs = Annotated[dict[str, Value], BeforeValidator(_pairs)]
Share = Annotated[float, Field(ge=0, le=1)]
Moment = Annotated[str, AfterValidator(_read_moment)]
Threshold = Annotated[Share | str, BeforeValidator(_number_or_rule)]
OnUnknown = Literal["reject", "average"]
Points = Annotated[float, Field(ge=-1e6, le=1e6)]
Odds = Annotated[float, Field(gt=0)]
PointsToDouble = Annotated[float, Field(gt=0, le=1e4)]
Force = Annotated[list[str] | bool, BeforeValidator(_flag_or_codes)]


class Options(BaseModel):
    """A set of options. An unknown one is refused."""

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
        use_attribute_docstrings=True,
    )

    def given(self) -> dict[str, Any]:
        """Those that the caller set, as a runner is sent them."""
        return self.model_dump(exclude_unset=True)

    @classmethod
    def hint(cls, unknown: str) -> str:
        """What to tell a caller who gave this option, which does not exist."""
        meant = nearest(unknown, cls.model_fields)
        return f"Did you mean {quote(meant)}?" if meant else ""


class Page(Options):
    limit: int = Field(default=1000, ge=1, le=10_000)
    """The most entries to give."""
    offset: int = Field(default=0, ge=0)
    """How many entries to skip."""

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + self.limit)


class ReadOptions(Options):
    """How to read a table."""

    columns: Names = []
    """Column names, for a file that has no header."""
    decimal: Literal[".", ",", "point", "comma"] | None = None
    """The decimal mark, for a file in which `1,234` could be read either way."""
    sheet: str | None = None
    """The sheet of a workbook. The default is the first that has the columns needed."""
    encoding: str | None = None
    """A file's encoding, such as `cp1251`. By default UTF-8, else the version's or cp1252."""


class Span(Options):
    """Which of a model's recorded predictions to use."""

    since: Moment | None = None
    """Only the predictions from this time on: ISO 8601, by default UTC, or such as `7d` ago."""
    until: Moment | None = None
    """Only the predictions made before this time."""


class TableOptions(Span, ReadOptions):
    """Where a table with outcomes comes from."""

    recorded: bool = False
    """Use the model's recorded predictions and their outcomes, in place of a body."""

    @model_validator(mode="after")
    def _only_records_have_times(self) -> Self:
        if (self.since or self.until) and not self.recorded:
            raise ValueError("since and until need recorded=true")
        return self


# Training


class ScaleOptions(Options):
    """A scale of points, on which a prediction has a whole `score`."""

    points: Points | None = None
    """Give each prediction a score, which is this at the `odds`. 600 is usual."""
    odds: Odds = 50
    """The odds against the positive outcome at which the score is `points`."""
    pdo: PointsToDouble = 20
    """The points that double those odds."""

    def require_points(self, points: float | None) -> None:
        """`points` are those of the new version, which may have them from an earlier one."""
        if points is None and self.model_fields_set & {"odds", "pdo"}:
            raise Invalid.about(
                "points", "missing_option", "odds and pdo need points, such as 600."
            )


class TrainOptions(ScaleOptions, TableOptions):
    target: str | None = None
    """The column to predict. Required, unless `like` gives it."""
    positive: Value | None = None
    """The target's value that the probability is of."""
    negative: Value | None = None
    """The target's other value, or `*` for all others."""
    features: Names = []
    """The columns to use. The default is every usable one."""
    exclude: Names = []
    """Columns to leave out."""
    numeric: Names = []
    """Columns to use as numbers, even if they look like identifiers, codes or dates."""
    categorical: Names = []
    """Columns to treat as categories, even if they hold numbers."""
    reference: Pairs = {}
    """The level that a column's others are compared with, as `column:level`."""
    form: RequestedForm = "auto"
    """`auto` is `linear`, unless held-out rows favour curves or pairs. `steps` is a scorecard."""
    increasing: Names = []
    """Numbers whose effect may only rise."""
    decreasing: Names = []
    """Numbers whose effect may only fall."""
    log: Names = []
    """Numbers that enter by their logarithm. Callers send the raw value."""
    interactions: Names = []
    """Products of two inputs, as `a:b`."""
    dates: Names = []
    """Columns to use by their hour, weekday and month."""
    text: Names = []
    """Columns to use by their words."""
    offset: str | None = None
    """A number that enters the log-odds with the coefficient 1."""
    group: str | None = None
    """A column whose rows are held out together, and on which standard errors are clustered."""
    time: str | None = None
    """A column of dates or numbers. The latest rows are held out, and scored by earlier ones."""
    dependence: Literal["auto", "none"] = "auto"
    """`auto` looks for groups and for a time that no option names. `none` does not."""
    missing: Literal["learn", "drop"] = "learn"
    """Score a missing value at the average and learn from its absence, or drop its row."""
    min_level_rows: int = Field(default=10, ge=0)
    """In a column of over 50 levels, rarer ones are pooled as `(other)`."""
    on_unknown: OnUnknown = "reject"
    """What predictions do with a null or a level that training never saw."""
    penalty: Literal["auto", "none", "l2", "l1", "elasticnet", "firth"] = "auto"
    """`auto` is the plain fit where the data supports it, and ridge elsewhere."""
    strength: float | None = Field(default=None, gt=0, le=1e12)
    """The penalty's size against the mean log-loss. The default is chosen out of sample."""
    l1_ratio: Share | None = None
    """The lasso's share of an elastic net. The default is 0.5."""
    weights: str | None = None
    """A column of row weights, as in R's `glm`. A row is held out whole."""
    counts: str | None = None
    """A column of how many observations each row stands for. The target may then be a share."""
    trials: str | None = None
    """The same, where the target is the number of them that were positive."""
    true_base_rate: float | None = Field(default=None, gt=0, lt=1)
    """The share of positives before the table was sampled or balanced."""
    solver: Literal["newton", "gradient_descent"] = "newton"
    """Both reach the same minimum."""
    threshold: Threshold = 0.5
    """The probability from which the label is 1, or a rule that settles it on the held-out rows:
    `cost:5` if a miss costs five false alarms, `precision:0.9`, `recall:0.8` or `rate:0.1`."""
    description: str = Field(default="", max_length=10_000)
    """Free text, stored with the version."""
    baselines: bool = False
    """Also score four simpler methods on the same held-out rows."""
    na_values: Names = NA_VALUES
    """The spellings of a missing value. A blank is always one."""
    like: str | None = None
    """A version whose options and column types to reuse."""
    source: Names = []
    """Files or globs under the server's data root, to train on in place of a body."""
    force: Force = False
    """While `live` is unset, serve the new version despite the guard, or these of its codes."""

    @property
    def requested_form(self) -> RequestedForm:
        """Whoever chooses a penalty or a solver means a linear model."""
        is_chosen = self.penalty != "auto" or self.solver != "newton"
        return "linear" if is_chosen and self.form == "auto" else self.form

    @property
    def is_as_in_r(self) -> bool:
        """Whether the fit that R's glm or logistf gives was asked for."""
        return self.penalty in ("none", "firth")

    @property
    def has_counts(self) -> bool:
        """Whether a row stands for several observations."""
        return bool(self.counts or self.trials)

    @classmethod
    def hint(cls, unknown: str) -> str:
        if not _REBALANCING.search(unknown):
            return super().hint(unknown)
        return (
            "Rebalancing the outcomes would make the probabilities wrong. To label more rows "
            "positive, lower threshold=. If the table was balanced, give true_base_rate=."
        )

    @model_validator(mode="after")
    def _penalty_takes_its_settings(self) -> Self:
        if self.like and "penalty" not in self.model_fields_set:
            return self  # checked again once the recipe has supplied the penalty
        if self.strength is not None and self.penalty not in ("l2", "l1", "elasticnet"):
            raise ValueError("strength needs penalty=l2, l1 or elasticnet")
        if self.l1_ratio is not None and self.penalty != "elasticnet":
            raise ValueError("l1_ratio needs penalty=elasticnet")
        chosen = self.penalty not in ("auto", "l2") or self.strength or self.solver != "newton"
        if self.form in ("curves", "pairs", "steps") and chosen:
            raise ValueError(
                f"form={self.form} chooses its own penalties. Leave out penalty, strength and "
                "solver, or set form=linear"
            )
        if self.form == "steps" and (self.log or self.interactions or self.offset):
            raise ValueError("form=steps has no log, interactions or offset. Leave them out")
        if (self.increasing or self.decreasing) and self.penalty in ("l1", "elasticnet", "firth"):
            raise ValueError("increasing and decreasing need penalty=auto, none or l2")
        if sum(bool(column) for column in (self.weights, self.counts, self.trials)) > 1:
            raise ValueError("give only one of weights, counts and trials")
        return self


# Predicting, evaluating and comparing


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
    id: StrictInt | StrictStr | None = None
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
    by: Names = []
    """Columns for each of whose values the metrics are also given. A number is cut into bands."""
    categorical: Names = []
    """Columns of `by` whose numbers are codes, and are not to be cut."""


class CompareOptions(LabelledOptions):
    a: str = "live"
    """The version to compare against. `live` is the one that is being served."""
    b: str = "latest"
    """The version to compare with it."""
    skip_refused: bool = False
    """Leave out the rows that either version refuses. By default, one fails the comparison."""


# Importing, revising, exporting and moving aliases


class ImportOptions(Options):
    force: Force = False
    """While `live` is unset, serve the new version despite the guard, or these of its codes."""


class ReviseOptions(ImportOptions, ScaleOptions):
    """What is left out stays as it is."""

    threshold: Threshold | None = None
    """The probability from which the label is 1, or a rule such as `cost:5`, as in training."""
    on_unknown: OnUnknown | None = None
    """What predictions do with a null or a level that training never saw."""
    description: str | None = Field(default=None, max_length=10_000)
    """Free text, stored with the version."""


class ExportOptions(Options):
    format: Literal["json", "onnx", "sql", "scorecard"] = "json"
    """`json` can be imported again. `onnx` and `sql` score elsewhere. `scorecard` is a CSV."""
    table: str | None = None
    """The table that the SQL reads, as `name` or `schema.name`. The default is the model's name."""
    keep: Names = []
    """Columns of that table, such as its key, that the SQL puts before the scores."""
    explain: bool = False
    """Give the SQL a column for each input's contribution, in points if the version has them."""

    @model_validator(mode="after")
    def _only_sql_reads_a_table(self) -> Self:
        if self.format != "sql" and (self.table is not None or self.keep or self.explain):
            raise ValueError("table, keep and explain need format=sql")
        return self


class AliasOptions(Options):
    """What any change of an alias takes."""

    reason: str | None = Field(default=None, max_length=1000)
    """Why, for the history."""
    expected: int | None = None
    """Go ahead only if the alias points at this version now, or with null only if it is unset."""
    expected_position: int | None = None
    """Go ahead only if the model's history still has this many entries."""


class UnsetOptions(AliasOptions):
    force: Force = False
    """Go ahead although the guard objects: with any of its codes, or only with these."""


class RollbackOptions(AliasOptions):
    version: int | None = None
    """Go ahead only if this is the version that the alias goes back to."""
    dry_run: bool = False
    """Change nothing, and say what would happen."""


class PromoteOptions(UnsetOptions):
    version: StrictInt | StrictStr | None = None
    """Where the alias is to point: a number, another alias or `latest`. Required."""
    dry_run: bool = False
    """Change nothing, and say what would happen."""


class EndCanaryOptions(Options):
    reason: str | None = Field(default=None, max_length=1000)
    """Why, for the history."""


class CanaryOptions(EndCanaryOptions):
    version: StrictInt | StrictStr | None = None
    """The version to try: a number, an alias or `latest`. Required, unless a canary is running."""
    share: float | None = Field(default=None, gt=0, le=1)
    """Its share of the one-row requests that name no version. A new canary's default is 0.1."""
    force: Force = False
    """Go ahead although the guard objects: with any of its codes, or only with these."""


# Drift, records, outcomes and performance


class Window(Options):
    hours: int = Field(default=24, ge=0, le=DRIFT_HOURS)
    """How many whole hours before the present one to include."""


class RecordingOptions(Options):
    days: int | float = Field(default=90, gt=0, le=36_500)
    """How long a prediction is kept. Left out, it stays as it was."""
    max_bytes: int = Field(default=10 * 2**30, ge=2**20, lt=2**63)
    """The most room on disk, past which the oldest records go. Left out, it stays as it was."""
    negative_after_days: int | float | None = Field(default=None, gt=0)
    """After how long a prediction with no outcome counts as negative. The default is never."""

    @model_validator(mode="after")
    def _records_outlast_the_wait(self) -> Self:
        if "days" in self.model_fields_set and (self.negative_after_days or 0) >= self.days:
            raise ValueError(f"negative_after_days must be under days, which is {self.days:g}")
        return self


class RecordsOptions(Span):
    format: Literal["csv", "parquet"] = "csv"
    """The format of the file."""


class OutcomeOptions(ReadOptions):
    id_column: str = "id"
    """The column that holds the predictions' ids."""
    outcome_column: str | None = None
    """The column that holds what happened. The default is `outcome`, or else the target's name."""
    as_of: Annotated[str, AfterValidator(read_as_of)] | None = None
    """Join each outcome to its id's latest prediction at or before this time, or `now`. A column
    `as_of` gives each row's own."""


class PerformanceOptions(Span):
    period: Literal["hour", "day", "week", "month"] | None = None
    """The length of each of `periods`. The default suits the span of the records."""


# Reading options, with errors that name the one at fault

OptionsT = TypeVar("OptionsT", bound=Options)


def parse(kind: type[OptionsT], given: Mapping[str, Any]) -> OptionsT:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        faults = [_fault(kind, entry) for entry in error.errors()[:20]]
        unknown = any(entry["type"] == "extra_forbidden" for entry in error.errors())
        detail = " ".join(dict.fromkeys(fault["message"] for fault in faults))
        if unknown:
            detail += f" The options here are: {listing(kind.model_fields, 60) or 'none'}."
        raise Invalid("unknown_option" if unknown else "invalid_option", detail, faults) from None


def from_query(kind: type[OptionsT], pairs: Iterable[tuple[str, str]]) -> OptionsT:
    """Options from a query string, in which a list may also be given by repeating its name."""
    given: dict[str, str] = {}
    for name, value in pairs:
        field = kind.model_fields.get(name)
        if name in given and field and get_origin(field.annotation) in (list, dict):
            given[name] += f",{value}"
        elif given.setdefault(name, value) != value:
            raise Invalid("invalid_option", f"Option {quote(name)} is given twice. Give it once.")
    return parse(kind, given)


def merge(query: OptionsT, body: Mapping[str, Any]) -> OptionsT:
    """Add the options that stood in a JSON body to those of the query."""
    if not body:
        return query
    given = query.given()
    merged = parse(type(query), given | dict(body))
    for name in given.keys() & body.keys():
        if str(getattr(merged, name)) != str(given[name]):
            detail = f"Option {quote(name)} differs between the query and the body. Give it once."
            raise Invalid("invalid_option", detail)
    return merged


def _fault(kind: type[Options], entry: Mapping[str, Any]) -> Fault:
    message = entry["msg"].removeprefix("Value error, ")
    if not entry["loc"]:
        return {"column": None, "message": f"The options do not go together: {message}."}
    name = str(entry["loc"][0])
    if entry["type"] == "extra_forbidden":
        message = f"{quote(name)} is not an option. {kind.hint(name)}"
        return {"column": name, "message": message.rstrip()}
    return {"column": name, "message": f"Option {name} is {quote(entry['input'])}: {message}."}
