"""Scoring in the caller's process: one row against scikit-learn, and a frame against an EBM."""

from benchmarks import servers
from benchmarks.measuring import heading, row


def run(home):
    times = iter(servers.script("library"))
    heading("One row", "logitd, µs", "scikit-learn's `predict_proba`, µs", "Ratio")
    for name in ("3 numbers", "10 numbers", "20 numbers and 5 categories"):
        ours, theirs = next(times), next(times)
        row(name, ours * 1e6, theirs * 1e6, ours / theirs)
    print()
    heading("A pandas frame of 1,000,000 rows", "logitd, s", "EBM, s", "logitd is faster by")
    for name in ("10 numbers, with curves and pairs", "20 numbers and 5 categories"):
        ours, theirs = next(times), next(times)
        row(name, ours, theirs, theirs / ours)
