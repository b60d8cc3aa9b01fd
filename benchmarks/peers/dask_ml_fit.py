"""Times dask-ml from the files, at the loosest tolerance that reaches a given mean loss."""

import json
import sys
import time
import warnings

import dask.array as da
import dask.dataframe as dd
from dask_ml.linear_model import LogisticRegression
from distributed import Client

address, files, goal = sys.argv[1:]
warnings.simplefilter("ignore")
times = {}
with Client(address):
    for solver in ("newton", "lbfgs"):
        for tolerance in (1e-1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-8):
            started = time.perf_counter()
            table = dd.read_parquet(files).astype(float).to_dask_array(lengths=True).persist()
            numbers, labels = table[:, :-1], table[:, -1]
            model = LogisticRegression(solver=solver, C=1e12, tol=tolerance, max_iter=200)
            model.fit(numbers, labels)
            taken = time.perf_counter() - started
            margins = (1 - 2 * labels) * model.decision_function(numbers)
            if da.logaddexp(0, margins).mean().compute() - float(goal) < 1e-8:
                times[f"dask-ml, {solver}"] = taken
                break
        else:
            times[f"dask-ml, {solver} (did not reach the loss)"] = taken
print(json.dumps(times))
