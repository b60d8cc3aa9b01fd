"""Held-out log-loss on real tables, with only a target given.

A peer's loss does not depend on the machine and takes long to find, so it is kept between runs.
"""

import hashlib
import json

import numpy as np
from sklearn.metrics import log_loss

from benchmarks import servers
from benchmarks.measuring import heading, row
from benchmarks.real_tables import TABLES, folds_of, r_tables
from tests.in_process import probabilities, train
from tests.tables import REAL_DATA

FORMS = ("auto", "linear")


def run(home):
    if not REAL_DATA.is_dir():
        print("Skipped: the folder of real tables is absent.")
        return
    losses = {}
    for name, read in TABLES.items():
        frame = read()
        folds = folds_of(frame, 5 if len(frame) < 2000 else 3, seed=0)
        frame.assign(fold=folds).to_csv(file := home / "folded.csv", index=False)
        peers = [_peer_loss(peer, file) for peer in ("ebm", "lightgbm")]
        losses[name] = [*(our_loss(frame, folds, form) for form in FORMS), *peers]
    _show(losses, "EBM", "LightGBM")

    losses = {}
    for name, frame, theirs in r_tables(home):
        ours = (our_loss(frame, folds_of(frame, 3, seed=1), form) for form in FORMS)
        losses[name] = [*ours, theirs["catboost"], theirs["lightgbm"]]
    _show(losses, "CatBoost", "LightGBM")


def _show(losses, *peers):
    heading("Table", "Log-loss", "`form=linear`", *peers)
    for name, figures in losses.items():
        row(name, *(f"{loss:.4f}" for loss in figures))
    ratios = np.array([np.divide(figures, figures[0]) for figures in losses.values()])
    row(
        "Geometric mean, with ours as 1", *(f"{x:.3f}" for x in np.exp(np.log(ratios).mean(axis=0)))
    )
    print()


def our_loss(frame, folds, form):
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
