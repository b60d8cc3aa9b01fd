"""TF-IDF with scikit-learn's cross-validated logistic regression, on the columns `text` and `y`.

words.py TRAINING FRESH    prints the time from the file to a stored model, and its loss on FRESH
words:app                  serves the model that was stored in the working directory
"""

import pickle
import sys
import time
import warnings
from functools import cache
from pathlib import Path

import pandas as pd
from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

app = FastAPI()


class Request(BaseModel):
    features: dict[str, str]


@cache
def stored():
    return pickle.loads(Path("words.pickle").read_bytes())


@app.post("/predict")
async def predict(request: Request) -> dict[str, float]:
    probability = stored().predict_proba([request.features["text"]])[0, 1]
    return {"probability": probability, "label": int(probability >= 0.5)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    training, fresh = map(Path, sys.argv[1:])
    started, frame = time.perf_counter(), pd.read_csv(training)
    model = make_pipeline(TfidfVectorizer(), LogisticRegressionCV(scoring="neg_log_loss"))
    training.with_name("words.pickle").write_bytes(pickle.dumps(model.fit(frame.text, frame.y)))
    taken, frame = time.perf_counter() - started, pd.read_csv(fresh)
    print(taken, log_loss(frame.y, model.predict_proba(frame.text)))
