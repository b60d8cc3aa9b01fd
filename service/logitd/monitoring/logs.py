"""One line of JSON for each event, on standard error."""

import json
import logging
import traceback

from logitd.documents import now


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": now(), "level": record.levelname.lower(), "message": record.getMessage()}
        line |= getattr(record, "fields", {})
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own text is left out, since it may quote a caller's values.
            line["exception"] = type(error).__name__
            if isinstance(error, OSError):
                line["exception"] += f": {error.strerror}"
            line["traceback"] = "".join(traceback.format_tb(error.__traceback__))
        return json.dumps(line)


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("logitd").setLevel(logging.INFO)
    logging.captureWarnings(True)


def log_request(
    request_id: str,
    method: str,
    route: str,
    status: int,
    seconds: float,
    headers: dict[bytes, bytes],
) -> None:
    """Log an answered request. If a model's version gave the answer, its `headers` say which."""
    fields = {"request_id": request_id, "method": method, "route": route, "status": status}
    if version := headers.get(b"x-model-version"):
        fields |= {"model": headers[b"x-model-name"].decode(), "version": int(version)}
    logging.getLogger("logitd").info(
        "request", extra={"fields": fields | {"seconds": round(seconds, 6)}}
    )
