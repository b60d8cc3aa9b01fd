"""Runs the named benchmarks, or all, and prints their results as Markdown."""

import importlib
import sys
import tempfile
from pathlib import Path

BENCHMARKS = [
    *("serving", "batches", "routes", "records", "library"),
    *("accuracy", "trees", "curves", "scorecards", "words", "training", "fit", "options", "scale"),
]

for name in sys.argv[1:] or BENCHMARKS:
    if name not in BENCHMARKS:
        sys.exit(f"There is no benchmark {name!r}. Choose from: {' '.join(BENCHMARKS)}")
    print(f"\n## {name}\n", flush=True)
    with tempfile.TemporaryDirectory() as home:
        importlib.import_module(f"benchmarks.{name}").run(Path(home))
