"""What curves and pairs cost: in training against straight lines, and in scoring against an EBM."""

import statistics
from functools import partial

from benchmarks import data, servers
from benchmarks.measuring import heading, peak_megabytes, race, row, seconds

TABLES = {
    "1,000 rows, straight": partial(data.usual_table, 1000),
    "100,000 rows, bent": partial(data.bent_table, 100_000),
    "1,000,000 rows, bent": partial(data.bent_table, 1_000_000),
    "4,000,000 rows, bent": partial(data.bent_table, 4_000_000),
}


def run(home):
    heading("Table", "Time, s", "With `form=linear`, s", "Ratio", "Peak memory, MB")
    with servers.logitd(home) as server:
        server.wait_for("/readyz")
        for name, make in TABLES.items():
            make().write_csv(file := home / "table.csv")
            sides = {
                form: partial(server.post_file, f"/models/m/train?target=y&form={form}", file)
                for form in ("auto", "linear")
            }
            auto, linear = race(sides, 3 if file.stat().st_size > 10**6 else 15).values()
            row(name, auto, linear, auto / linear, peak_megabytes(server.pid, sides["auto"]))

        data.bent_table(5000).write_csv(training := home / "training.csv")
        data.bent_table(1_000_000, seed=1).write_csv(file)
        taken = seconds(partial(server.post_file, "/models/bent/train?target=y", training), 3)
        (boosted,) = servers.script("boosted", "save", "ebm", training, ebm := home / "ebm.pickle")
        ours = seconds(partial(server.post_file, "/models/bent/predict", file), 3)
    theirs = statistics.median(
        servers.script("boosted", "score", "ebm", file, ebm)[0] for _ in range(3)
    )
    print()
    heading("Bent rows", "logitd, s", "pandas and the EBM, s", "logitd is faster by")
    row("Training on 5,000", taken, boosted, boosted / taken)
    row("Scoring 1,000,000, CSV to CSV", ours, theirs, theirs / ours)
