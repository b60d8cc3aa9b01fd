"""The fit alone, against the quickest peer that reaches the same loss.

Every side starts from its own ready input, with standardised numbers. logitd's time includes its
checks for repeats and separation, and the standard errors. A peer's includes none of these. Each
peer runs at the loosest tolerance that brings it within 1e-8 of the best mean loss.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
import tabmat
from glum import GeneralizedLinearRegressor
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from threadpoolctl import ThreadpoolController

from benchmarks import data
from benchmarks.measuring import heading, race, row
from logitd.options import TrainOptions
from logitd.settings import Settings
from logitd.tables.formats import identify, open_table
from logitd.tables.table import Expectation
from logitd.training.prepare.preparation import prepare
from logitd.training.recipe import make_recipe
from logitd.training.shards.local import LocalShards

CASES = {
    # name: the table, the lasso's strength, the target ratio
    "1,000,000 x 50": (partial(data.table, 1_000_000, 50), 0, 4),
    "100,000 x 20": (partial(data.table, 100_000, 20), 0, 2),
    "100,000 x 300": (partial(data.table, 100_000, 300), 0, 2),
    "1,000,000 x 10, categories of 10, 100, 1,000": (
        partial(data.table, 1_000_000, 10, (10, 100, 1000)),
        0,
        2,
    ),
    "200,000 x 100, lasso": (partial(data.table, 200_000, 100, useful=15), 0.002, 2),
}


def run(home):
    warnings.simplefilter("ignore")
    heading(
        "Table", "logitd, ms", "Quickest peer", "Its time, ms", "Ratio", "Target", "Other peers, ms"
    )
    for name, (make, lasso, target) in CASES.items():
        frame = make()
        ours = _our_fit(home, frame, lasso)
        loss = ours()
        times, runs = _peer_times(frame, lasso, loss)
        close = {peer: run for peer, run in runs.items() if times[peer] < 1.5 * min(times.values())}
        times |= race({"logitd": ours} | close, 9, pause=0.3)
        our_time = times.pop("logitd")
        best, *others = sorted(times, key=times.get)
        rest = ", ".join(f"{other} {times[other] * 1000:,.0f}" for other in others)
        row(name, our_time * 1000, best, times[best] * 1000, times[best] / our_time, target, rest)


def _our_fit(home, frame, lasso):
    frame.write_parquet(path := home / "table.parquet")
    penalty = {"penalty": "l1", "strength": lasso} if lasso else {"penalty": "none"}
    options = TrainOptions(target="y", **penalty)
    table = open_table(identify(str(path), home, Settings(), None), Expectation(options, 10_000))
    prepared = prepare(table, make_recipe(options, None, None), LocalShards, 5000)

    # As in a runner process, where the sweeps bring the threads.
    @ThreadpoolController().wrap(limits=1)
    def once():
        fitted = fit(prepared.data, sample_of(prepared.data), prepared.design, options, [])
        return infer(fitted, "newton")[1].loss_trace[-1]

    return once


def _peer_times(frame, lasso, our_loss):
    """Each peer's time in one run, and the run itself if it reached the loss."""
    labels = frame["y"].to_numpy().astype(float)
    numbers = frame.select("^x.*$").to_numpy(order="c")
    matrix = for_glum = (numbers - numbers.mean(axis=0)) / numbers.std(axis=0)
    if categories := [pd.Categorical(column.to_numpy()) for column in frame.select("^c.*$")]:
        coded = [tabmat.CategoricalMatrix(column, drop_first=True) for column in categories]
        for_glum = tabmat.SplitMatrix([tabmat.DenseMatrix(matrix), *coded])
        matrix = sparse.hstack([matrix, *(part.tocsr() for part in coded)], format="csr")

    def scikit_learn(solver, tolerance):
        penalty = {"C": 1 / (lasso * len(labels)), "l1_ratio": 1} if lasso else {"C": np.inf}
        model = LogisticRegression(
            solver=solver, tol=tolerance, max_iter=1000, intercept_scaling=1e3, **penalty
        )
        model.fit(matrix, labels)
        return model.intercept_[0], model.coef_[0]

    def glum(tolerance):
        model = GeneralizedLinearRegressor(
            family="binomial", alpha=lasso, l1_ratio=1 if lasso else 0, gradient_tol=tolerance
        )
        model.fit(for_glum, labels)
        return model.intercept_, model.coef_

    def statsmodels(tolerance):
        fitted = sm.Logit(labels, with_ones, check_rank=False).fit(disp=0, tol=tolerance).params
        return fitted[0], fitted[1:]

    solvers = ["liblinear", "saga"] if lasso else ["lbfgs", "newton-cholesky", "newton-cg"]
    peers = {"glum": glum} | {solver: partial(scikit_learn, solver) for solver in solvers}
    if not lasso and not categories:  # statsmodels has no sparse matrices, and no quick lasso
        with_ones = sm.add_constant(matrix)
        peers["statsmodels"] = statsmodels

    times, runs = {}, {}
    for name, peer in peers.items():
        for tolerance in 10.0 ** -np.arange(2, 10, 0.5):
            started = time.perf_counter()
            intercept, weights = peer(tolerance)
            taken = time.perf_counter() - started
            loss = np.logaddexp(0, (1 - 2 * labels) * (intercept + matrix @ weights)).mean()
            gap = loss + lasso * np.abs(weights).sum() - our_loss
            assert gap > -1e-8, f"{name} found a lower loss than logitd"
            if gap < 1e-8:
                times[name], runs[name] = taken, partial(peer, tolerance)
                break
            if taken > 3 * min(times.values(), default=np.inf):
                times[f"{name} over"] = taken  # out of the race before it reached the loss
                break
    return times, runs
