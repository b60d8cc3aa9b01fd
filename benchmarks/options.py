"""Each option of R's formulas, against statsmodels' GLM for the same fit.

"The fit" starts from each side's ready matrix. "From the file" is for logitd the whole request,
with held-out metrics and storing, and for statsmodels reading with pandas and fitting a formula.
"""

import json
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import requests
import statsmodels.api as sm
import statsmodels.formula.api as smf

from benchmarks import data, servers
from benchmarks.fit import our_fit
from benchmarks.measuring import heading, race, row

USUAL = "x0 + x1 + x2 + x3 + x4 + c0"
CASES = {
    # option: its value, the columns that it needs, and statsmodels' formula
    "interactions": ("x0:x1,x2:c0", [], f"y ~ {USUAL} + x0:x1 + x2:c0"),
    "log": ("income", ["income"], f"y ~ {USUAL} + np.log(income)"),
    "offset": ("exposure", ["exposure"], f"y ~ {USUAL}"),
    "counts": ("n", ["n"], f"y ~ {USUAL}"),
    "trials": ("n", ["n"], f"y + I(n - y) ~ {USUAL}"),
    "group": ("branch", ["branch"], f"y ~ {USUAL}"),
    "time": ("day", ["day"], f"y ~ {USUAL}"),
    "dates": ("day", ["day"], f"y ~ {USUAL} + C(day.dt.month) + C(day.dt.weekday)"),
    "true_base_rate": (0.05, [], f"y ~ {USUAL}"),
}


def run(home):
    warnings.simplefilter("ignore")
    heading("Option", "Rows", "The fit, ms", "Ratio", "From the file, ms", "Ratio")
    with servers.logitd(home) as server, requests.Session() as session:
        server.wait_for("/readyz")
        for rows in (1000, 1_000_000):
            frame = _table(rows)
            for option, (value, columns, formula) in CASES.items():
                frame.select(*USUAL.split(" + "), *columns, "y").write_csv(file := home / "t.csv")
                options = {option: value, "penalty": "none"}
                url, query = f"{server.url}/models/{option}/train", options | {"target": "y"}
                post = partial(session.post, url, file.read_bytes(), params=query)
                model = partial(_model, file, option, formula)
                _check_same_fit(post(headers=servers.TOKEN), (ready := model())(), option)
                sides = {
                    "fit": our_fit(file, **options),
                    "their fit": ready,
                    "file": partial(post, headers=servers.TOKEN),
                    "their file": lambda model=model: model()(),
                }
                fit, their_fit, ours, theirs = race(sides, 15 if rows < 10**6 else 1).values()
                row(f"`{option}`", rows, fit * 1000, their_fit / fit, ours * 1000, theirs / ours)


def _table(rows):
    random = np.random.default_rng(0)
    return data.table(rows, 5, (4,)).with_columns(
        income=random.lognormal(10, 0.6, rows).round(),
        exposure=random.normal(0, 0.5, rows).round(3),
        n=random.integers(1, 4, rows),
        branch=random.integers(0, rows // 10, rows),
        day=pl.Series(np.datetime64("2020-01-01") + random.integers(0, 1500, rows)),
    )


def _model(file, option, formula):
    """statsmodels' model of a file, ready to be fitted."""
    frame = pd.read_csv(file, parse_dates=["day"] if option == "dates" else False)
    given = {
        "offset": frame.get("exposure"),
        "freq_weights": frame.n if option == "counts" else None,
    }
    model = smf.glm(formula, frame, family=sm.families.Binomial(), **given)
    if option == "group":
        return partial(model.fit, cov_type="cluster", cov_kwds={"groups": frame.branch})
    return model.fit


def _check_same_fit(answer, theirs, option):
    assert answer.ok, answer.text
    ours = {one["term"]: one["estimate"] for one in json.loads(answer.text)["coefficients"]}
    assert abs(ours["x3"] - theirs.params["x3"]) < 1e-5, f"the fits with {option} differ"
