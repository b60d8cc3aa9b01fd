"""Held-out log-loss with only a target given, against a tuned scikit-learn pipeline.

The pipeline gets the columns and types that logitd chose, so it has the benefit of those guesses.
"""

import io
import warnings

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.measuring import heading, row
from tests.in_process import probabilities, train
from tests.tables import REAL_DATA

TABLES = {
    # file: the target, and what pandas needs to be told
    "Default.csv": ("default", {}),
    "Howell1.csv": ("male", {"sep": ";"}),
    "bank.csv": ("y", {"sep": ";"}),
    "endometrial.csv": ("HG", {}),
    "lbw.csv": ("low", {}),
    "occupancy.csv": ("Occupancy", {}),
    "penguins.csv": ("sex", {}),
    "penguins.json": ("Sex", {}),
    "peres_exam_cp1252.csv": ("Gênero", {"sep": ";", "decimal": ",", "encoding": "cp1252"}),
    "pima.csv": ("i", {"names": list("abcdefghi")}),
    "telco_churn.csv": ("Churn", {"na_values": " "}),
    "titanic_train.csv": ("Survived", {}),
    "ucla_binary.csv": ("admit", {}),
    "wdbc.csv": ("diagnosis", {}),
}


def run(home):
    if not REAL_DATA.is_dir():
        print("Skipped: the folder of real tables is absent.")
        return
    warnings.simplefilter("ignore")
    heading("Table", "logitd", "scikit-learn", "Difference, %")
    differences = []
    for file, (target, reading) in TABLES.items():
        content = io.BytesIO((REAL_DATA / file).read_bytes())
        frame = pd.read_json(content) if file.endswith("json") else pd.read_csv(content, **reading)
        frame = frame[frame[target].notna() & (frame[target] != ".")]
        folds = RepeatedStratifiedKFold(
            n_splits=5, n_repeats=4 if len(frame) < 1000 else 1, random_state=0
        )
        losses = [
            _losses(frame.iloc[kept], frame.iloc[held], target)
            for kept, held in folds.split(frame, frame[target])
        ]
        ours, theirs = np.mean(losses, axis=0)
        differences.append(100 * (ours / theirs - 1))
        row(file, f"{ours:.4f}", f"{theirs:.4f}", f"{differences[-1]:+.1f}")
    row("Mean", "", "", f"{np.mean(differences):+.1f}")


def _losses(kept, held, target):
    version = train(kept, target=target)
    numbers, categories = (
        [f.name for f in version.features if f.type == kind] for kind in ("number", "category")
    )
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (
            make_pipeline(
                SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
            ),
            categories,
        ),
    )
    peer = make_pipeline(encoder, LogisticRegressionCV(scoring="neg_log_loss", max_iter=2000))
    peer.fit(kept, kept[target] == version.positive)
    truth = held[target] == version.positive
    return log_loss(truth, probabilities(version, held)), log_loss(
        truth, peer.predict_proba(held)[:, 1]
    )
