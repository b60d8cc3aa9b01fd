"""Made-up tables whose truth is known.

Outcomes depend on each other through a Gaussian copula. So whatever the dependence, a row's chance
given its inputs is exactly the sigmoid of `log_odds`, and that is what a fit should find.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit, ndtr

from tests.tables import as_csv

KINDS = {"p": -0.5, "q": 0.0, "r": 0.5}
WORDS = {"prize": 2.0, "winner": 1.5, "meeting": -2.0, "lunch": -1.5}
REAL, NOISE = ("treat", "dose", "age", "kind"), ("luck", "colour")
"""The inputs that have an effect, and those that have none."""
_MEMORY = 20
"""The rows over which a series forgets."""
_KEPT_NEGATIVES = 0.15
_VOCABULARY = np.array([*WORDS, *(f"word{n}" for n in range(400))])


@dataclass(frozen=True)
class World:
    form: str = "straight"
    """`straight`, `mild` (a slight curve), `curves`, `pairs`, `text`, `steps`, `cut curves` for
    curves that are fitted as steps, or `faint` for straight effects of which none but the
    treatment's is clear."""
    dependence: str = "none"
    """`none`; `groups` or `few groups`, which are named; `traits`, of groups that no column names;
    `time`, with a date; `order`, of a series with no date; or `both`, groups and a date."""
    weighting: str = "none"
    """`none`, `weights`, `trials`, or `balanced` for a table that was sampled by outcome."""
    rows: int = 1500
    penalty: str = "auto"
    gaps: bool = False
    """Whether there are missing values and rare levels."""
    seasons: bool = False
    """Whether a date is an input, whose month has an effect. Traffic is then of a single month."""
    group_rows: int = 25
    shared: float = 0.3
    """The share of an outcome's latent variance that is its group's, or its neighbours'."""

    def __str__(self):
        dependence = f"{self.groups} groups" if self.dependence == "groups" else self.dependence
        penalty = "plain" if self.penalty == "none" else self.penalty
        traits = [self.form, dependence, self.weighting, penalty, "gaps" * self.gaps]
        traits.append("seasons" * self.seasons)
        named = (trait for trait in traits if trait not in ("none", "auto", ""))
        return f"{', '.join(named)}, {self.rows:,} rows"

    @property
    def seed(self):
        return zlib.crc32(str(self).encode())

    @property
    def groups(self):
        if self.dependence == "few groups":
            return 8
        return (
            self.rows // self.group_rows if self.dependence in ("groups", "traits", "both") else 0
        )

    @property
    def is_series(self):
        return self.dependence in ("time", "order", "both")

    @cached_property
    def names(self):
        """Each input's name in a table. They sort in an order that differs from world to world."""
        inputs = [*REAL, *NOISE, "message"]
        letters = np.random.default_rng(self.seed).permutation(list("abcdefg"))
        names = {name: f"{letter}_{name}" for name, letter in zip(inputs, letters, strict=True)}
        return names | {"date": "date"}

    @cached_property
    def options(self):
        options = {"target": "y", "penalty": self.penalty, "on_unknown": "average"}
        if self.groups and self.dependence != "traits":
            options["group"] = "site"
        if self.form == "text":
            options["text"] = self.names["message"]
        if self.form in ("steps", "cut curves"):
            options["form"] = "steps"
        if self.seasons:
            options["dates"] = "date"
        if self.weighting == "balanced":
            options["true_base_rate"] = self.population(200_000).chance.mean()
        elif self.weighting != "none":
            options[self.weighting] = "w"
        return options

    def effect(self, name, values):
        """What one input adds to the log-odds, averaged over the others."""
        size = 0.1 if self.form == "faint" else 1
        if name == "kind":
            return size * pd.Series(values).map(KINDS).to_numpy(float)
        if name in NOISE:
            return np.zeros(len(values))
        x, is_bent = np.asarray(values, float), self.form in ("curves", "pairs", "cut curves")
        if self.form == "steps" and name != "treat":
            x = np.floor(x).clip(-2, 1) + 0.5
        if name == "dose":
            return size * 0.6 * x + np.sin(2 * x) * 0.7 * is_bent
        if name == "age":
            return size * -0.4 * x + x**2 * (0.3 if is_bent else 0.15 * (self.form == "mild"))
        return (0.5 if self.form == "faint" else 0.8) * x

    def is_clear(self, name):
        """Whether an input has an effect to speak of. Of any other, shrinking leaves no error."""
        return name == "treat" or (name not in NOISE and self.form != "faint")

    @property
    def intercept(self):
        return -3.0 if self.weighting == "balanced" else -0.8

    def log_odds(self, frame):
        total = self.intercept + sum(self.effect(name, frame[name]) for name in REAL)
        if self.form == "pairs":
            total += 1.6 * self.effect("kind", frame.kind) * frame.dose.to_numpy()
        if self.form == "text":
            total += [sum(WORDS.get(word, 0) for word in set(x.split())) for x in frame.message]
        if self.seasons:
            total += 1.2 * np.sin(pd.to_datetime(frame.date).dt.month.to_numpy() * np.pi / 6)
        return total

    def population(self, rows, seed=0):
        """Independent rows, as production draws them, each with its true `chance`."""
        random = np.random.default_rng([self.seed, seed, 1])
        return self._with_inputs(random, *random.normal(size=(4, rows)))

    def table(self, seed, for_training=True):
        """Rows with their outcome `y`. Only a table for training is sampled by outcome."""
        random = np.random.default_rng([self.seed, seed, 2])
        is_sampled = for_training and self.weighting == "balanced"
        rows = self.rows * (4 if is_sampled or self.weighting == "trials" else 1)
        sizes = random.gamma(4, size=self.groups or 1)
        site = random.choice(len(sizes), rows, p=sizes / sizes.sum())

        def shared():
            """A standard normal that the rows of a group share, or that moves slowly in time."""
            parts = [random.normal(size=len(sizes))[site]] if self.groups else []
            parts += [_series(random, rows)] if self.is_series else []
            return sum(parts) / np.sqrt(len(parts)) if parts else random.normal(size=rows)

        # In a trial, `treat` and `luck` are of the whole group, and half of `age` is.
        of_age = 1.0 if self.dependence == "traits" else 0.5
        age = np.sqrt(of_age) * shared() + np.sqrt(1 - of_age) * random.normal(size=rows)
        treat = (site % 2 - 0.5) if self.groups else shared()
        frame = self._with_inputs(random, treat, random.normal(size=rows), age, shared())

        share = self.shared * (self.dependence != "none")
        latent = np.sqrt(share) * shared() + np.sqrt(1 - share) * random.normal(size=rows)
        frame["y"] = (ndtr(latent) < frame.chance).astype(int)
        if self.weighting == "weights":
            frame["w"] = random.lognormal(4, 0.6, rows)
        if "group" in self.options:
            frame["site"] = [f"s{number}" for number in site]
        if self.dependence in ("time", "both"):
            frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(rows) * 7, "h")
        if self.weighting == "trials":
            cells = frame.groupby(list(frame.columns.drop("y")), as_index=False)
            frame = cells.agg(y=("y", "sum"), w=("y", "size"))
        if is_sampled:
            frame = frame[(frame.y == 1) | (random.random(rows) < _KEPT_NEGATIVES)]
        return frame if self.dependence == "order" else frame.sample(frac=1, random_state=random)

    def traffic(self, seed):
        """Rows as callers send them, one after another, each with its subject's `id`."""
        if self.weighting == "trials" or self.seasons:
            frame = self.population(self.rows, seed)
            if self.seasons:
                frame["date"] = f"2024-{seed % 12 + 1:02}-15"
                frame["chance"] = expit(self.log_odds(frame))
            frame["y"] = np.random.default_rng([self.seed, seed, 3]).binomial(1, frame.chance)
        else:
            frame = self.table(seed, for_training=False).sort_index()
        return frame.assign(id=frame.get("site", np.arange(len(frame)) + seed * len(frame)))

    def csv(self, frame, seed=0):
        """As a user would send it: without the truth, and with its columns in any order."""
        sent = frame.drop(columns="chance").rename(columns=self.names)
        order = np.random.default_rng(seed).permutation(sent.columns)
        return as_csv(sent[order])

    def _with_inputs(self, random, treat, dose, age, luck):
        rows = len(dose)
        frame = pd.DataFrame({"dose": dose, "age": age, "luck": luck})
        frame = frame.round(0 if self.weighting == "trials" else 4) + 0.0  # with no -0.0
        frame["treat"] = (treat > 0).astype(int)
        frame["kind"] = random.choice(list(KINDS), rows)
        shares = [0.4, 0.3, 0.28, 0.015, 0.005] if self.gaps else [0.4, 0.3, 0.3, 0, 0]
        frame["colour"] = random.choice(["blue", "green", "red", "teal", "white"], rows, p=shares)
        if self.gaps:
            for name in NOISE:
                frame.loc[random.random(rows) < 0.08, name] = None
        if self.form == "text":
            shares = 1 / (10 + np.arange(len(_VOCABULARY)))
            words = random.choice(_VOCABULARY, (rows, 10), p=shares / shares.sum())
            frame["message"] = list(map(" ".join, words))
        if self.seasons:
            frame["date"] = (np.datetime64("2023-01-01") + random.integers(365, size=rows)).astype(
                str
            )
        return frame.assign(chance=expit(self.log_odds(frame)))


def _series(random, rows):
    """A stationary autoregression of variance 1."""
    kept = np.exp(-1 / _MEMORY)
    shocks = random.normal(size=rows) * np.append(1, np.full(rows - 1, np.sqrt(1 - kept**2)))
    return lfilter([1], [1, -kept], shocks)
