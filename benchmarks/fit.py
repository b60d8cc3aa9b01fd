"""The fit alone, against the quickest peer that reaches the same loss.

Every side starts from its own ready input, with standardised numbers. logitd's time includes its
check for separation, and the standard errors. A peer's includes neither. Each peer runs at the
loosest tolerance that brings it within 1e-8 of the best mean loss.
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
from logitd.training.curves import Pilot
from logitd.training.dependence import Dependence
from logitd.training.inference import Inference
from logitd.training.linear import LinearModel, specify
from logitd.training.prepare.preparation import prepare
from logitd.training.recipe import make_recipe
from logitd.training.rows import LocalShards

CASES = {
    # name: the table, the penalty, and its strength
    "100,000 x 20": (partial(data.table, 100_000, 20), "none", 0),
    "100,000 x 300": (partial(data.table, 100_000, 300), "none", 0),
    "1,000,000 x 50": (partial(data.table, 1_000_000, 50), "none", 0),
    "1,000,000 x 10, and categories of 10, 100 and 1,000 levels": (
        partial(data.table, 1_000_000, 10, (10, 100, 1000)),
        "none",
        0,
    ),
    "200,000 x 100, lasso": (partial(data.table, 200_000, 100, useful=15), "l1", 0.002),
    "1,000,000 rows, ten categories of 1,000 levels, ridge": (
        partial(data.table, 1_000_000, 0, (1000,) * 10),
        "l2",
        1e-5,
    ),
    "1,000,000 rows, ten categories of 10,000 levels, ridge": (
        partial(data.table, 1_000_000, 0, (10_000,) * 10),
        "l2",
        1e-5,
    ),
}


def run(home):
    warnings.simplefilter("ignore")
    heading("Table", "logitd, ms", "Quickest peer", "Its time, ms", "Ratio", "Other peers, ms")
    for name, (make, penalty, strength) in CASES.items():
        frame = make()
        frame.write_parquet(path := home / "table.parquet")
        ours = our_fit(path, penalty=penalty, strength=strength or None, min_level_rows=0)
        lasso, ridge = strength * (penalty == "l1"), strength * (penalty == "l2")
        times, runs = _peer_times(frame, lasso, ridge, ours())
        close = {peer: run for peer, run in runs.items() if times[peer] < 1.5 * min(times.values())}
        times |= race({"logitd": ours} | close, 5, pause=0.3)
        our_time = times.pop("logitd")
        best, *others = sorted(times, key=times.get)
        rest = ", ".join(f"{other} {times[other] * 1000:,.0f}" for other in others)
        row(name, our_time * 1000, best, times[best] * 1000, times[best] / our_time, rest)


def our_fit(path, **given):
    """A function that fits the file's encoded rows, and gives the mean penalised loss."""
    options, settings = TrainOptions(target="y", **given), Settings()
    table = open_table(identify(str(path), path.parent, settings, None), Expectation(options, 9999))
    prepared = prepare(table, make_recipe(options, None, []), LocalShards, settings)
    rows = prepared.rows.dependent_by(list(filter(None, [options.group])), time=None)
    design = specify(prepared.scope, prepared.effects, rows, options)
    dependence = Pilot(prepared, design).dependence() if options.group else Dependence()
    model = LinearModel.of(design, rows, options, release=True)

    # As in a runner process, where the sweeps bring the threads.
    @ThreadpoolController().wrap(limits=1)
    def once():
        fitted = model.fit()
        Inference.of(fitted, prepared, dependence, rows.sample)
        return fitted.fit.solution.point.value / model.problem.X.weight

    return once


def _peer_times(frame, lasso, ridge, our_loss):
    """Each peer's time in one run, and the run itself if it reached the loss."""
    labels = frame["y"].to_numpy().astype(float)
    numbers = frame.select("^x.*$").to_numpy(order="c") if "x0" in frame else np.empty((0, 0))
    matrix = for_glum = (numbers - numbers.mean(axis=0)) / numbers.std(axis=0)
    if categories := [pd.Categorical(column.to_numpy()) for column in frame.select("^c.*$")]:
        dense = [matrix] if matrix.size else []
        coded = [tabmat.CategoricalMatrix(column, drop_first=not ridge) for column in categories]
        for_glum = tabmat.SplitMatrix([*map(tabmat.DenseMatrix, dense), *coded])
        matrix = sparse.hstack([*dense, *(part.tocsr() for part in coded)], "csr", np.float64)
    strength, l1_ratio = lasso + ridge, 1 if lasso else 0

    def scikit_learn(solver, tolerance):
        inverse = 1 / (strength * len(labels)) if strength else np.inf
        model = LogisticRegression(
            solver=solver,
            tol=tolerance,
            max_iter=1000,
            intercept_scaling=1e3 if lasso else 10,
            C=inverse,
            l1_ratio=l1_ratio,
        )
        model.fit(matrix, labels)
        return model.intercept_[0], model.coef_[0]

    def glum(tolerance):
        model = GeneralizedLinearRegressor(
            family="binomial",
            alpha=strength,
            l1_ratio=l1_ratio,
            gradient_tol=tolerance,
            solver="lbfgs" if ridge else "auto",  # its Hessian would not fit in memory
            max_iter=1000,
        )
        model.fit(for_glum, labels)
        return model.intercept_, model.coef_

    def statsmodels(tolerance):
        fitted = sm.Logit(labels, with_ones, check_rank=False).fit(disp=0, tol=tolerance).params
        return fitted[0], fitted[1:]

    solvers = ["newton-cg", "lbfgs", "liblinear" if ridge else "newton-cholesky"]
    solvers = ["liblinear", "saga"] if lasso else solvers
    peers = {solver: partial(scikit_learn, solver) for solver in solvers} | {"glum": glum}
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
            gap = loss + lasso * np.abs(weights).sum() + ridge * weights @ weights / 2 - our_loss
            assert gap > -1e-8, f"{name} found a lower loss than logitd"
            if gap < 1e-8:
                times[name], runs[name] = taken, partial(peer, tolerance)
                break
            if taken > 3 * min(times.values(), default=np.inf):
                times[f"{name} over"] = taken  # out of the race before it reached the loss
                break
    return times, runs
