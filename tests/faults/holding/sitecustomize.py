"""With this folder on PYTHONPATH, a runner stops at its upload while the file $HOLD exists."""

import os
import sys
import time
from pathlib import Path


def hold(event, arguments):
    if event == "open" and str(arguments[0]).endswith("/upload"):
        flag = Path(os.environ["HOLD"])
        while flag.exists():
            flag.with_name("held").touch()
            time.sleep(0.02)


if any("logitd.jobs.processes" in argument for argument in sys.orig_argv):
    sys.addaudithook(hold)
