"""Held-out log-loss and training time on real tables, with only a target given.

A peer's loss does not depend on the machine and takes long to find, so it is kept between runs.
"""

import hashlib
import json
import statistics
from functools import partial

import numpy as np
from sklearn.metrics import log_loss

from benchmarks import servers
from benchmarks.measuring import heading, row, seconds
from benchmarks.real_tables import TABLES, folds_of
from tests.in_process import probabilities, train
from tests.tables import REAL_DATA

PEERS = ("ebm", "lightgbm")


def run(home):
    if not REAL_DATA.is_dir():
        print("Skipped: the folder of real tables is absent.")
        return
    losses = ["Log-loss", "`form=linear`", "EBM", "LightGBM"]
    heading("Table", "Rows", *losses, "Time, s", "Times the EBM", "Times LightGBM")
    results = []
    with servers.logitd(home) as server:
        server.wait_for("/readyz")
        for name, read in TABLES.items():
            frame = read()
            folds = folds_of(frame)
            frame.to_csv(whole := home / "whole.csv", index=False)
            frame.assign(fold=folds).to_csv(folded := home / "folded.csv", index=False)
            own = [_our_loss(frame, folds, form) for form in ("auto", "linear")]
            own += [_peer_loss(peer, folded) for peer in PEERS]
            path = f"/models/{name.lower()}/train?target=y"
            taken = seconds(partial(server.post_file, path, whole), 3)
            speeds = [
                servers.script("boosted", "seconds", peer, whole)[0] / taken for peer in PEERS
            ]
            row(name, len(frame), *(f"{loss:.4f}" for loss in own), taken, *speeds)
            results.append([*(loss / own[0] for loss in own), taken, *speeds])
    means = [statistics.geometric_mean(column) for column in zip(*results, strict=True)]
    row("Geometric mean, with our loss as 1", "", *(f"{x:.3f}" for x in means[:4]), *means[4:])


def _our_loss(frame, folds, form):
    scores = np.empty(len(frame))
    for held in folds == np.unique(folds)[:, None]:
        scores[held] = probabilities(train(frame[~held], target="y", form=form), frame[held])
    return log_loss(frame.y, scores)


def _peer_loss(peer, file):
    script = (servers.HERE / "peers/boosted.py").read_bytes()
    digest = hashlib.sha256(script + file.read_bytes()).hexdigest()
    kept = servers.environment("boosted").parent / f"{peer}-{digest}.json"
    if not kept.exists():
        kept.write_text(json.dumps(servers.script("boosted", "loss", peer, file)[0]))
    return json.loads(kept.read_text())
