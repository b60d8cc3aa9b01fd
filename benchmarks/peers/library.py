"""Prints the seconds that logitd and then its peer take, in one process, for each case.

scikit-learn is given its quickest input: an array of one row, unless it needs the columns' names.
The EBM is fitted in two bags where the default is 14, which gives a model of the same kind sooner.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

from interpret.glassbox import ExplainableBoostingClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import logitd

sys.path.insert(0, str(Path(__file__).parents[2]))
from benchmarks import data
from benchmarks.measuring import race

CALLS = 200


def repeated(function, argument):
    for _ in range(CALLS):
        function(argument)


def one_row(table):
    frame = table.to_pandas()
    inputs, model = frame.drop(columns="y"), logitd.fit(frame, target="y")
    peer = LogisticRegression()
    if (words := make_column_selector(dtype_exclude="number"))(inputs):
        encoder = make_column_transformer((OneHotEncoder(), words), remainder="passthrough")
        peer = make_pipeline(encoder, peer)
    else:
        inputs = inputs.to_numpy()
    sides = {
        "logitd": partial(repeated, model.predict, table.drop("y").row(0, named=True)),
        "peer": partial(repeated, peer.fit(inputs, frame.y).predict_proba, inputs[:1]),
    }
    return [seconds / CALLS for seconds in race(sides, 9).values()]


def large_frame(make):
    frame, large = make(5000).to_pandas(), make(1_000_000, seed=1).drop("y").to_pandas()
    model = logitd.fit(frame, target="y")
    peer = ExplainableBoostingClassifier(outer_bags=2).fit(frame.drop(columns="y"), frame.y)
    sides = {"logitd": partial(model.predict, large), "peer": partial(peer.predict_proba, large)}
    return race(sides, 3).values()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table in (data.table(5000, 3), data.table(5000, 10), data.usual_table(5000)):
        print(*one_row(table))
    for make in (data.bent_table, data.usual_table):
        print(*large_frame(make))
