"""optbinning's median time to read a CSV whose outcome is `y`, and fit its default scorecard."""

import statistics
import sys
import time
import warnings

import pandas as pd
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression


def seconds(file):
    started = time.perf_counter()
    inputs = pd.read_csv(file)
    y, categories = inputs.pop("y"), list(inputs.select_dtypes(exclude="number"))
    binning = BinningProcess(list(inputs), categorical_variables=categories)
    Scorecard(binning, LogisticRegression()).fit(
        inputs.astype(dict.fromkeys(categories, object)), y
    )
    return time.perf_counter() - started


warnings.simplefilter("ignore")
print(statistics.median(seconds(sys.argv[1]) for _ in range(5)))
