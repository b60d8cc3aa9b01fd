"""`form=steps` against curves and optbinning: held-out log-loss, and the time to train."""

import statistics
from functools import partial

from benchmarks import servers
from benchmarks.accuracy import our_loss
from benchmarks.measuring import heading, row, seconds
from benchmarks.real_tables import folds_of, r_tables
from tests.tables import REAL_DATA


def run(home):
    if not REAL_DATA.is_dir():
        print("Skipped: the folder of real tables is absent.")
        return
    titles = ["Log-loss", "`form=curves`", "optbinning"]
    heading("Table", *titles, "Time with metrics, s", "optbinning, s", "Faster by")
    ratios = []
    with servers.logitd(home) as server:
        server.wait_for("/readyz")
        for name, frame, theirs in r_tables(home):
            folds = folds_of(frame, 3, seed=1)
            steps, curves = (our_loss(frame, folds, form) for form in ("steps", "curves"))
            ratios.append(steps / curves)
            if "optbinning" in theirs:
                frame.to_csv(file := home / "table.csv", index=False)
                ours = seconds(partial(server.train_anew, "target=y&form=steps&points=600", file))
                (peer,) = servers.script("scorecard", file)
                losses = (f"{loss:.4f}" for loss in (steps, curves, theirs["optbinning"]))
                row(name, *losses, ours, peer, peer / ours)
    mean = statistics.geometric_mean(ratios)
    print(f"\nOver {len(ratios)} tables, steps have {mean:.3f} times the log-loss of curves.")
