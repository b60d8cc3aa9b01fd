"""What a user would write in pandas. Each line on standard input runs the named job once."""

import sys

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

CATEGORIES = {f"c{place}": "category" for place in range(5)}


def pipeline(frame):
    categories = [name for name in frame if name in CATEGORIES]
    encoder = make_column_transformer(
        (OneHotEncoder(drop="first", sparse_output=False), categories), remainder="passthrough"
    )
    return make_pipeline(encoder, LogisticRegression(C=np.inf, solver="newton-cholesky"))


def train(source, library):
    frame = pd.read_csv(source, dtype=CATEGORIES)
    labels = frame.pop("y")
    if library == "glum":
        from glum import GeneralizedLinearRegressor

        model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True)
        chances = model.fit(frame, labels).predict(frame)
    else:
        frame = pd.get_dummies(frame, drop_first=True).to_numpy(float)
        model = LogisticRegression(C=np.inf, solver="newton-cholesky")
        chances = model.fit(frame, labels).predict_proba(frame)[:, 1]
    roc_auc_score(labels, chances)
    return log_loss(labels, chances)


def scorer(training_csv):
    frame = pd.read_csv(training_csv)
    model = pipeline(frame).fit(frame.drop(columns="y"), frame.y)

    def score(source, destination):
        chances = model.predict_proba(pd.read_csv(source))[:, 1]
        answers = pd.DataFrame({"probability": chances, "label": (chances >= 0.5).astype(int)})
        answers.to_csv(destination, index=False)
        return chances.mean()

    return score


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    job = train if name == "train" else scorer(arguments.pop(0))
    for _ in sys.stdin:
        print(job(*arguments), flush=True)
