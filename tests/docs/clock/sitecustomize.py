"""With this folder on PYTHONPATH, the time is ahead by as many seconds as the file $CLOCK says."""

import datetime
import os
import time
from pathlib import Path

_real_ns = time.time_ns
time.time_ns = lambda: _real_ns() + int(Path(os.environ["CLOCK"]).read_text()) * 10**9
time.time = lambda: time.time_ns() / 1e9


class _Shifted(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.datetime.fromtimestamp(time.time(), tz)


# Only for the service's own modules: a library may need the real class.
from logitd import documents, options  # noqa: E402

documents.datetime = options.datetime = _Shifted
