"""Tables to test with."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

ROOT = Path(__file__).parent.parent
PEOPLE = (ROOT / "examples/people.csv").read_bytes()
PERSON = {"age": 34, "weight": 81, "height": 183}
REAL_DATA = ROOT.parent / "shared/data"


def real(name):
    """A public table. Their licences vary, so they are kept outside the project."""
    if not REAL_DATA.is_dir():
        pytest.skip("the folder of real tables is absent")
    return (REAL_DATA / name).read_bytes()


def customers(rows=600, seed=0, gaps=True):
    """Two numbers and two categories, with missing values in one of each, and the target `left`."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "months": random.integers(1, 72, rows),
            "spend": random.gamma(4, 400, rows).round(2),
            "plan": random.choice(["basic", "plus", "Für Profis"], rows),
            "paper": random.choice(["yes", "no"], rows),
        }
    )
    log_odds = 0.3 - 0.04 * frame.months + 0.0006 * frame.spend - (frame.plan == "plus")
    log_odds += 0.5 * (frame.paper == "yes")
    frame["left"] = np.where(random.random(rows) < 1 / (1 + np.exp(-log_odds)), "yes", "no")
    if gaps:
        frame.loc[random.random(rows) < 0.08, "spend"] = None
        frame.loc[random.random(rows) < 0.08, "plan"] = None
    return frame


CUSTOMER = {"months": 12, "spend": 900.5, "plan": "plus", "paper": "no"}


def as_csv(frame, **arguments):
    """polars writes a large frame of plain columns, as pandas can take longer than the fit."""
    is_plain = frame.columns.is_unique and {*map(str, frame.dtypes)} <= {"float64", "int64", "str"}
    if is_plain and frame.size > 2000 and not arguments:
        return pl.from_pandas(frame).write_csv().encode()
    return frame.to_csv(index=False, **arguments).encode()


def as_rows(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def estimates(document):
    return {entry["term"]: entry["estimate"] for entry in document["coefficients"]}


def measurements(rows, columns, seed=0, intercept=-0.3):
    """Correlated numbers in unlike units, of which the first few bear on the target `y`."""
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(rows, columns)) + 0.7 * random.normal(size=(rows, 1))
    log_odds = intercept + numbers[:, :4] @ [1.0, -0.8, 0.5, 0.3][:columns]
    frame = pd.DataFrame(numbers * 10.0 ** (np.arange(columns) % 4) + 5).add_prefix("x").round(6)
    return frame.assign(y=(random.random(rows) < 1 / (1 + np.exp(-log_odds))).astype(int))


def with_outcome(frame, log_odds, seed=0):
    """The frame, with a target `y` drawn from these log-odds."""
    draws = np.random.default_rng([seed, 1]).random(len(frame))
    return frame.assign(y=(draws < 1 / (1 + np.exp(-np.asarray(log_odds)))).astype(int))


def bent(rows, seed=0):
    """A wave in `a`, a bowl in `b`, and `c` with a slope that depends on `kind`. `d` is noise."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(-2, 2, (rows, 4)), columns=list("abcd"))
    frame["kind"] = random.choice(["p", "q", "r"], rows)
    slopes = frame.kind.map({"p": -1, "q": 0, "r": 1})
    return with_outcome(frame, np.sin(2 * frame.a) + frame.b**2 / 2 + slopes * frame.c - 1, seed)


def messages(rows, seed=0):
    """Short made-up texts. A few of their words, and the number `links`, bear on `y`."""
    random = np.random.default_rng(seed)
    signs = {"prize": 3, "winner": 3, "free": 2.5, "meeting": -3, "lunch": -2}
    words = np.array([*(f"word{n}" for n in range(20)), *signs, *(f"rare{n}" for n in range(1500))])
    shares = 1 / (10 + np.arange(len(words)))
    texts = [
        random.choice(words, random.integers(4, 20), p=shares / shares.sum()) for _ in range(rows)
    ]
    frame = pd.DataFrame({"message": map(" ".join, texts), "links": random.poisson(1, rows)})
    worded = [sum(signs.get(word, 0) for word in set(text)) for text in texts]
    return with_outcome(frame, worded + 0.3 * frame.links - 0.6, seed)
