"""The real tables on which accuracy is compared, each with its outcome as a column `y` of 0 and 1.

Identifiers and known leaks are taken out, so that every method gets the same inputs.
"""

import json

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from statsmodels import datasets

from benchmarks import servers
from tests.tables import REAL_DATA


def _read(file, **reading):
    return pd.read_csv(REAL_DATA / file, **reading)


def _headless(file, columns):
    return _read(file, names=[f"x{place}" for place in range(columns - 1)] + ["y"])


def _labelled(frame, target, positive, *left_out):
    frame = frame[frame[target].notna()]
    y = positive(frame[target]) if callable(positive) else frame[target] == positive
    return frame.drop(columns=[target, *left_out]).assign(y=y.astype(int)).reset_index(drop=True)


TABLES = {
    "penguins": lambda: _labelled(_read("penguins.csv"), "sex", "male"),
    "ucla": lambda: _labelled(_read("ucla_binary.csv"), "admit", 1),
    "Howell1": lambda: _labelled(_read("Howell1.csv", sep=";"), "male", 1),
    "pima": lambda: _labelled(_headless("pima.csv", 9), "y", 1),
    "titanic": lambda: _labelled(
        _read("titanic_train.csv"), "Survived", 1, "PassengerId", "Name", "Ticket", "Cabin"
    ),
    "wine": lambda: _labelled(
        _headless("winequality-white.csv", 12).drop_duplicates(), "y", lambda score: score >= 7
    ),
    "bank": lambda: _labelled(_read("bank.csv", sep=";"), "y", "yes"),
    "phoneme": lambda: _labelled(_headless("phoneme.csv", 6), "y", 1),
    "fair": lambda: _labelled(datasets.fair.load_pandas().data, "affairs", lambda time: time > 0),
    "telco": lambda: _labelled(
        _read("telco_churn.csv", na_values=" "), "Churn", "Yes", "customerID"
    ),
    "Default": lambda: _labelled(_read("Default.csv"), "default", "Yes"),
    "mammography": lambda: _labelled(_headless("mammography.csv", 7), "y", "'1'"),
    "randhie": lambda: _labelled(datasets.randhie.load_pandas().data, "mdvis", lambda n: n > 0),
    "loan": lambda: _labelled(
        _read("loan_data.csv.gz", index_col=0), "outcome", "default", "status"
    ),
    "wdbc": lambda: _labelled(
        _read("wdbc.csv", usecols=range(32), index_col=False), "diagnosis", "M", "id"
    ),
}


def r_tables(home):
    """The name of each of some more tables, its rows, and the losses that peers had on it."""
    for name, table in json.loads((REAL_DATA / "more_tables.json").read_text()).items():
        servers.script("r_table", table["package"], table["item"], file := home / "r.csv")
        frame = pd.read_csv(file).dropna(subset=table["target"])
        frame = frame.sample(30_000, random_state=0) if len(frame) > 30_000 else frame
        labelled = _labelled(frame, table["target"], table["positive"], *table["drop"])
        yield name, labelled, table["log_loss"]


def folds_of(frame, count, seed):
    """Each row's stratified fold."""
    folds = np.empty(len(frame), int)
    splitter = StratifiedKFold(count, shuffle=True, random_state=seed)
    for fold, (_, held_out) in enumerate(splitter.split(frame, frame.y)):
        folds[held_out] = fold
    return folds
