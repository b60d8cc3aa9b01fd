"""The Python client. It needs only `requests`, and loads none of the server's code."""

from logitd.client.errors import LogitdError, Unreachable
from logitd.client.models import Models
from logitd.client.records import Records
from logitd.client.scoring import Scoring
from logitd.client.training import Training

__all__ = ["Client", "LogitdError", "Unreachable"]


class Client(Training, Scoring, Models, Records):
    """Calls one logitd server. Threads may share it.

    `url` defaults to `LOGITD_URL`, and `token` to `LOGITD_TOKEN` or `LOGITD_PREDICT_TOKEN`.
    Where a method's `ref` is left out, the version that is being served answers.
    `**options` are the HTTP API's, by name. The server checks them.
    """
