"""The options for training."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from logitd.options.base import Names, OnUnknown, Pairs, Share, TableOptions, Value

NA_VALUES = ["", "NA", "N/A", "#N/A", "NaN", "null", "?", "."]
ALL_OTHERS = "*"
RequestedForm = Literal["auto", "linear", "curves", "pairs"]
_REBALANCING = re.compile("class.?weight|pos.?weight|balanc|smote|(over|under|re).?sampl", re.I)


class TrainOptions(TableOptions):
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
    """`auto` is `linear`, unless held-out rows clearly favour curves, or curves and pairs."""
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
    threshold: Share = 0.5
    """The probability from which the label is 1."""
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
    force: bool = False
    """While `live` is unset, serve the new version even if it would be held back."""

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
        if self.form in ("curves", "pairs") and chosen:
            raise ValueError(
                f"form={self.form} chooses its own penalties. Leave out penalty, strength and "
                "solver, or set form=linear"
            )
        if (self.increasing or self.decreasing) and self.penalty in ("l1", "elasticnet", "firth"):
            raise ValueError("increasing and decreasing need penalty=auto, none or l2")
        if sum(bool(column) for column in (self.weights, self.counts, self.trials)) > 1:
            raise ValueError("give only one of weights, counts and trials")
        return self
