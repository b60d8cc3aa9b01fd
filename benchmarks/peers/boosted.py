"""Boosted trees on a CSV whose outcome is `y`. Each command prints one number.

boosted.py loss ebm|lightgbm FILE      held-out log-loss over the folds in the column `fold`
boosted.py seconds ebm|lightgbm FILE   the time to read the file and fit it once, on every core
boosted.py save ebm FILE MODEL         the same time, and the model as a pickle
boosted.py score ebm FILE MODEL        the time to read the file, score it and write the scores
"""

import pickle
import sys
import time
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier
from sklearn.metrics import log_loss


def fit_ebm(inputs, y, cores):
    return ExplainableBoostingClassifier(n_jobs=cores).fit(inputs, y)


def fit_lightgbm(inputs, y, cores):
    """Five-fold cross-validation chooses between 4 and 31 leaves, and the number of rounds."""
    tried = []
    for leaves in (4, 31):
        settings = {"objective": "binary", "num_leaves": leaves, "learning_rate": 0.05}
        settings |= {"verbose": -1, "num_threads": max(cores, 0)}
        stop = lightgbm.early_stopping(30, verbose=False)
        curve = lightgbm.cv(settings, lightgbm.Dataset(inputs, y), 2000, callbacks=[stop])
        losses = curve["valid binary_logloss-mean"]
        tried.append((losses[-1], len(losses), settings))
    _, rounds, settings = min(tried, key=lambda one: one[0])
    return lightgbm.LGBMClassifier(n_estimators=rounds, **settings).fit(inputs, y)


def read(file):
    frame = pd.read_csv(file)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    return frame.drop(columns=["y", "fold"], errors="ignore"), frame.y, frame.get("fold")


def held_out_loss(fit, inputs, y, folds):
    probabilities = np.empty(len(y))
    for fold in folds.unique():
        held = folds == fold
        model = fit(inputs[~held], y[~held], cores=1)
        probabilities[held] = model.predict_proba(inputs[held])[:, 1]
    return log_loss(y, probabilities)


def main(command, method, file, saved=None):
    warnings.simplefilter("ignore")
    fit = {"ebm": fit_ebm, "lightgbm": fit_lightgbm}[method]
    if command == "seconds":  # a first small fit starts the workers, as a warm server has its own
        fit(pd.DataFrame({"x": np.arange(200) % 7}), np.arange(200) % 2, cores=-1)
    started = time.perf_counter()
    inputs, y, folds = read(file)
    if command == "loss":
        return held_out_loss(fit, inputs, y, folds)
    if command == "score":
        scores = pickle.loads(Path(saved).read_bytes()).predict_proba(inputs)[:, 1]
        pd.DataFrame({"probability": scores}).to_csv(f"{file}.scores", index=False)
    else:
        model = fit(inputs, y, cores=-1)
        if saved:
            Path(saved).write_bytes(pickle.dumps(model))
    return time.perf_counter() - started


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
