"""Fits scikit-learn's model on a CSV, and saves it for MLServer (.joblib) or for MLflow."""

import sys

import joblib
import pandas as pd
from scripts import pipeline
from sklearn.linear_model import LogisticRegression

source, destination = sys.argv[1:]
frame = pd.read_csv(source)
labels = frame.pop("y")
model = LogisticRegression(solver="newton-cholesky")
if destination.endswith(".joblib"):
    joblib.dump(model.fit(frame.to_numpy(), labels), destination)
else:
    import mlflow.sklearn

    model = pipeline(frame) if "c0" in frame else model
    mlflow.sklearn.save_model(
        model.fit(frame, labels),
        destination,
        serialization_format="cloudpickle",
        pip_requirements=[],
    )
