"""The version document: a model, and the report of how it was made and how well it does."""

import math
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import Field, model_validator

from logitd import __version__
from logitd.documents import Data
from logitd.model.effects import AnyEffect, Scope
from logitd.model.inputs import AnyInput, Histogram, Rules
from logitd.model.inputs.number import Bounded
from logitd.model.metrics import Baseline, Metrics
from logitd.model.spelling import Missing, fold, level_key
from logitd.options import (
    ALL_OTHERS,
    NA_VALUES,
    Odds,
    OnUnknown,
    Points,
    PointsToDouble,
    Share,
    Value,
)
from logitd.phrases import quote

T = TypeVar("T")
Form = Literal["linear", "curves", "pairs", "steps"]
IntervalMethod = Literal["wald", "clustered", "robust", "profile", "bayesian"]
ROW_ORDER = "(row order)"
"""The time of a series that has no column for it."""


class Model(Data):
    """Everything that a prediction depends on, as plain data.

        log-odds = baseline + the sum of the effects' contributions

    The baseline is the log-odds of an average row, to which every effect contributes 0.
    """

    target: str
    """The column that is predicted."""
    positive: Value
    """The outcome that the probability is of."""
    negative: Value
    """The other outcome."""
    threshold: Share = 0.5
    """The probability from which the label is 1."""
    on_unknown: OnUnknown = "reject"
    """What predictions do with a null or a level that training never saw."""
    points: Points | None = None
    """The score at the `odds`. With null, predictions have no score."""
    odds: Odds = 50
    """The odds against the positive outcome at which the score is `points`."""
    pdo: PointsToDouble = 20
    """The points that double those odds."""
    na_values: list[str] = NA_VALUES
    """The spellings of a missing value."""
    features: list[AnyInput] = Field(min_length=1)
    """The inputs."""
    baseline: Bounded
    """The log-odds of an average row."""
    effects: list[AnyEffect]
    """What the inputs add to the baseline."""

    @property
    def scope(self) -> Scope:
        return Scope.of(self.features, self.effects)

    @property
    def outcomes(self) -> tuple[Value, Value]:
        """By label: the negative one, then the positive."""
        return self.negative, self.positive

    @property
    def question(self) -> str:
        """What it predicts, for a message."""
        return f"{quote(self.positive)} against {quote(self.negative)} of {quote(self.target)}"

    def effects_by_inputs(self) -> list[list[int]]:
        """The effects' indexes, in groups. Effects of the same inputs are explained as one."""
        groups: dict[tuple[str, ...], list[int]] = {}
        for index, effect in enumerate(self.effects):
            groups.setdefault(tuple(effect.inputs), []).append(index)
        return list(groups.values())

    def rules(self, on_unknown: OnUnknown | None = None) -> Rules:
        return Rules(Missing(self.na_values), on_unknown or self.on_unknown)

    @model_validator(mode="after")
    def _effects_fit_the_inputs(self) -> Self:
        if len({fold(feature.name) for feature in self.features}) != len(self.features):
            raise ValueError("two inputs have one name")
        if level_key(self.positive) == level_key(self.negative):
            raise ValueError("the two outcomes are the same")
        scope = self.scope
        for effect in self.effects:
            try:
                cells = math.prod(effect.shape(scope))
                effect.factor(scope)
            except KeyError:
                raise ValueError(f"the effect {effect.name!r} matches no input") from None
            if len(effect.values) != cells:
                raise ValueError(f"the effect {effect.name!r} needs {cells} values")
        return self


class Coefficient(Data):
    """One term in the user's units, with its 95% interval."""

    term: str
    """Such as `age`, `rank=2`, `age=(missing)`, `log(income)` or `age:rank=2`."""
    effect: str | None = None
    """The name of the effect that it belongs to."""
    estimate: float
    """What one unit of the term adds to the log-odds."""
    std_error: float | None = None
    """The estimate's standard error."""
    p_value: float | None = None
    """Of the test that the coefficient is zero."""
    ci_low: float | None = None
    """The lower end of the interval."""
    ci_high: float | None = None
    """The upper end of the interval."""
    odds_ratio: float | None = None
    """exp(estimate)"""
    odds_ratio_low: float | None = None
    """exp(ci_low)"""
    odds_ratio_high: float | None = None
    """exp(ci_high)"""

    @staticmethod
    def of(term: str, estimate: float, **fields: Any) -> "Coefficient":
        """With the odds ratios worked out. One that is too large for a float is null."""
        logarithms = {"": estimate, "_low": fields.get("ci_low"), "_high": fields.get("ci_high")}
        for end, x in logarithms.items():
            fields[f"odds_ratio{end}"] = math.exp(x) if x is not None and x < 709 else None
        return Coefficient(term=term, estimate=estimate, **fields)


class Fit(Data):
    """How the model was fitted."""

    form: Form = "linear"
    """Whether numbers have lines, curves or steps, and whether pairs of inputs have effects too."""
    requested_form: Form | Literal["auto"] = "linear"
    """The form that was asked for, which `like` repeats."""
    solver: str
    """`newton`, `gradient_descent`, or `lbfgs` for a model of very many terms."""
    penalty: str
    """The penalty that was used. Curves and pairs have `l2`, with a strength for each effect."""
    strength: float | None
    """The penalty's size against the mean log-loss."""
    l1_ratio: float | None
    """The lasso's share of an elastic net."""
    ci_method: IntervalMethod | None
    """How the intervals were made. `clustered` and `robust` are from a sandwich covariance."""
    group: str | None = None
    """The column whose rows were held out together, whether it was named or found."""
    traits: list[str] = []
    """Where no one column names the groups: the other inputs that a group's rows are equal in."""
    time: str | None = None
    """The column by which the latest rows were held out, named or found, or `(row order)`."""
    design_effects: dict[str, float] = {}
    """For each input that a group's rows share, how many rows tell as much as one would alone."""
    iterations: int
    """The solver's steps."""
    deviance: float
    """Twice the log-likelihood that the model falls short of a perfect one."""
    null_deviance: float
    """The same for a model with no input."""
    aic: float
    """Akaike's criterion. A penalised term counts for less than one parameter."""
    loss_trace: list[float]
    """The objective per row, at the start and after each step."""


class Population(Data):
    """What the table says of the rows that it was drawn from. Drift compares traffic with this."""

    rows: float
    """How many equally weighted rows would say as much."""
    shares: dict[str, list[float]] = {}
    """Under `true_base_rate`: each input's share in each bin or level, then its missing rate."""


class Note(Data):
    """Something to know: a guess that was made, or a row or column that was left out."""

    code: str
    """A stable name for its kind."""
    column: str | None = None
    """The column that it is about, or the first of several."""
    columns: list[str] = Field(default=[], exclude_if=lambda names: not names)
    """All of them, where there are several."""
    message: str
    """What happened, and what can be done."""

    @staticmethod
    def about(columns: list[str], code: str, message: str) -> "Note":
        several = columns if len(columns) > 1 else []
        return Note(code=code, column=columns[0], columns=several, message=message)


class Change(Data, Generic[T]):
    before: T | None
    """In the version that was being served."""
    after: T | None
    """In this version."""


# Made at the top level, or pickle could not find them to send a version from a runner.
CountChange = Change[int]
FigureChange = Change[float]


class InputChanges(Data):
    added: list[str]
    """Inputs that only this version has."""
    removed: list[str]
    """Inputs that only the earlier version has."""


class Changes(Data):
    """A version against the one that was being served."""

    against: int
    """That version's number."""
    rows: CountChange
    """The rows that each was trained on."""
    base_rate: FigureChange
    """The share of those that were positive."""
    metrics: dict[str, FigureChange]
    """Each version's own held-out metrics."""
    same_table: bool = False
    """Whether both were trained on one file. If not, their metrics do not say which is better."""
    inputs: InputChanges
    """The inputs that differ."""
    effects: dict[str, float] = {}
    """The effects that moved most, each by its largest change of log-odds."""
    breaking: list[Note]
    """What would break a caller of the earlier version, so that a promotion needs `force`."""


class Draft(Model):
    """A version that has no name and number yet."""

    description: str = ""
    """Free text, given at training."""
    rows: int | None = None
    """The rows that the fit used."""
    dropped_rows: int = 0
    """The rows that it did not use."""
    left_out: list[str] = []
    """The table's columns that are no inputs."""
    coefficients: list[Coefficient]
    """The terms that have one number, or of very many terms the strongest."""
    fit: Fit | None = None
    """Null for a model that was fitted elsewhere."""
    metrics: Metrics | None = None
    """How the model did on rows that it had not seen."""
    baselines: list[Baseline] = []
    """How simpler methods did, if that was asked for."""
    notes: list[Note] = []
    """What to know of this version, the most important first."""
    score_histogram: Histogram | None = None
    """How the training rows' log-odds were spread."""
    population: Population | None = None
    """Null for a model that was fitted elsewhere, or before release 0.3.0."""
    options: dict[str, Any] = {}
    """The training options that were given."""
    data_sha256: str | None = None
    """The hash of the uploaded table."""
    service_version: str = __version__
    """The release that made it."""
    covariance: str | None = None
    """The intercept's row of the root of the covariance. Only a JSON export carries it."""
    cutoffs: str | None = None
    """The held-out counts by threshold, as `Cutoffs` packs them. Only a JSON export has them."""

    @property
    def threshold_rule(self) -> str | None:
        """The rule that the threshold was settled by, if any."""
        asked = self.options.get("threshold")
        return asked if isinstance(asked, str) else None

    @property
    def is_one_against_the_rest(self) -> bool:
        """Whether every value of the target but the positive one is negative."""
        return self.options.get("negative") == ALL_OTHERS


class Stamp(Data):
    model: str
    """The model's name."""
    version: int
    """The version's number."""
    created_at: str
    """When it was stored, in UTC."""


class Version(Draft, Stamp):
    changes: Changes | None = None
    """How it differs from the version that was being served."""
    revised_from: int | None = None
    """The version whose effects it has, if it was made by a revision."""


class Summary(Stamp):
    """A version in a list."""

    target: str
    """The column that is predicted."""
    description: str
    """Free text, given at training."""
    rows: int | None
    """The rows that the fit used."""
    auc: float | None
    """On held-out rows."""
    log_loss: float | None
    """On held-out rows."""
    accuracy: float | None
    """On held-out rows."""

    @staticmethod
    def of(version: Version) -> "Summary":
        metrics = version.metrics or Metrics(method="")
        return Summary.model_validate(dict(metrics) | dict(version))
