"""From a posted CSV to the 201, with default options, on a warm server."""

import json
from contextlib import ExitStack
from functools import partial

import requests

from benchmarks import data, servers
from benchmarks.measuring import heading, p99_during, peak_megabytes, race, row, seconds
from benchmarks.servers import TOKEN


def run(home):
    frame = data.usual_table(1_000_000)
    frame.write_csv(large := home / "large.csv")
    small = frame.head(1000).write_csv().encode()
    with ExitStack() as stack:
        ours = stack.enter_context(servers.logitd(home))
        ours.wait_for("/readyz")
        train = partial(ours.post_file, "/models/m/train?target=y")
        post = partial(requests.post, f"{ours.url}/models/m/train?target=y", headers=TOKEN)
        small_time = seconds(lambda: post(small).raise_for_status(), 30)
        loss = json.loads(train(large).read_text())["fit"]["loss_trace"][-1]
        body = {"features": frame.row(0, named=True)}
        p99 = p99_during(partial(train, large), f"{ours.url}/models/m/predict", body, TOKEN)
        sides = {"logitd": (ours.pid, partial(train, large))}
        for library in ("glum", "scikit-learn"):
            pid, script = stack.enter_context(servers.warm_script("train", large, library))
            assert abs(script() - loss) < 1e-5, "the two do not fit the same model"
            sides[f"pandas and {library}"] = pid, script
        times = race({name: function for name, (_, function) in sides.items()}, 7)
        results = {name: (times[name], peak_megabytes(*side)) for name, side in sides.items()}

    heading(
        "1,000,000 x 25, CSV",
        "Time, s",
        "Peak memory, MB",
        "logitd is faster by",
        "logitd's share of the memory",
    )
    for name, (taken, memory) in results.items():
        row(name, taken, memory, taken / results["logitd"][0], results["logitd"][1] / memory)
    print(f"\nThe first 1,000 rows of that table: {small_time * 1000:.0f} ms")
    print(f"\nOne-row p99 during the large training: {p99:.1f} ms")
