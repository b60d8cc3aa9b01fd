"""Training time against LightGBM, on the real tables of 2,000 to 30,000 rows."""

import json
import statistics
from functools import partial

from benchmarks import servers
from benchmarks.measuring import heading, row, seconds
from benchmarks.real_tables import TABLES, r_tables
from tests.tables import REAL_DATA


def run(home):
    if not REAL_DATA.is_dir():
        print("Skipped: the folder of real tables is absent.")
        return
    heading("Table", "Rows", "Form", "Time, s", "LightGBM, s", "logitd is faster by")
    frames = {name: read() for name, read in TABLES.items()}
    frames |= {name: frame for name, frame, _ in r_tables(home)}
    ratios = {}
    with servers.logitd(home) as server:
        server.wait_for("/readyz")
        for name, frame in frames.items():
            if not 2000 <= len(frame) <= 30_000:
                continue
            frame.to_csv(file := home / "table.csv", index=False)
            ours = seconds(partial(server.train_anew, "target=y", file), 3)
            theirs = servers.script("boosted", "seconds", "lightgbm", file)[0]
            form = json.loads(server.train_anew("target=y", file).read_text())["fit"]["form"]
            row(name, len(frame), form, ours, theirs, theirs / ours)
            ratios.setdefault(form, []).append(theirs / ours)
    for form, some in ratios.items():
        row("Geometric mean", "", form, "", "", statistics.geometric_mean(some))
