"""The Python client. It needs only `requests`, and loads none of the server's code."""

import json
import os
import time
import warnings
from collections.abc import Iterable, Sequence
from typing import IO, Any, Literal, Self, TypeVar, overload
from urllib.parse import quote

from logitd.client import encoding, frames
from logitd.client.encoding import Document, File, FilePath, Progress, Ref, Row, Scored, Table
from logitd.client.transport import LogitdError, Transport, Unreachable

__all__ = ["Client", "LogitdError", "Unreachable"]

FrameT = TypeVar("FrameT", bound=encoding.Frame)


class Client:
    """Calls one logitd server. Threads may share it.

    `url` defaults to `LOGITD_URL`, and `token` to `LOGITD_TOKEN` or `LOGITD_PREDICT_TOKEN`.
    Where a method's `ref` is left out, the version that is being served answers.
    `**options` are the HTTP API's, by name. The server checks them.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 30,
        table_timeout: float = 3600,
        retries: int = 3,
        verify: bool | str = True,
    ) -> None:
        """`table_timeout` is the wait for an answer about a table, and `timeout` any other."""
        url = url or os.environ.get("LOGITD_URL") or "http://127.0.0.1:8000"
        if token is None:
            token = os.environ.get("LOGITD_TOKEN") or os.environ.get("LOGITD_PREDICT_TOKEN")
        self._transport = Transport(url, token, timeout, table_timeout, retries, verify)
        self._call = self._transport.call

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    # Making versions

    def train(
        self, name: str, table: Table = b"", *, progress: Progress | None = None, **options: Any
    ) -> Document:
        """Fit and store the next version. With `progress`, an interrupt also cancels the fit."""
        if progress is None:
            return self._post(_model_path(name, "train"), table, query=options)
        job = self.submit(name, table, progress=progress, **options)
        try:
            return self.wait(job["id"], progress=progress)
        except KeyboardInterrupt as interrupt:
            try:
                interrupt.add_note(f"The training is {self.cancel(job['id'])['state']}.")
            except LogitdError as error:
                interrupt.add_note(f"Job {job['id']} was not cancelled. {error.detail}")
            raise

    def submit(
        self, name: str, table: Table = b"", *, progress: Progress | None = None, **options: Any
    ) -> Document:
        """Start a training, and return its job as soon as the table is sent."""
        path, headers = _model_path(name, "train"), {"Prefer": "respond-async"}
        return self._post(path, table, progress, query=options, headers=headers)

    def wait(self, job_id: str, *, progress: Progress | None = None) -> Document:
        """The version that a job stores, or its error."""
        started = time.monotonic()
        while True:
            job = self.job(job_id)
            if job["error"]:
                raise LogitdError.of(job["error"])
            if progress:
                progress(job["stage"], job["progress"])
            if job["result"]:
                return self._get(_model_path(job["model"], ref=job["result"]["version"]))
            # Each pause is a tenth of the wait so far, so a short fit is not kept waiting.
            time.sleep(min(0.005 + (time.monotonic() - started) / 10, 0.25))

    def job(self, job_id: str) -> Document:
        return self._get(_path("jobs", job_id))

    def jobs(self) -> list[Document]:
        """The newest first."""
        jobs: list[Document] = self._every_page("/jobs", "jobs")["jobs"]
        return jobs

    def cancel(self, job_id: str) -> Document:
        return self._call("DELETE", _path("jobs", job_id))

    def import_model(
        self,
        name: str,
        model: File | Row | object,
        *,
        target: str | None = None,
        check_rows: Any = None,
        feature_names: Sequence[str] | None = None,
        **options: Any,
    ) -> Document:
        """Store a model from `logitd.fit`, a JSON export, a description, or a fitted estimator.

        `target`, `check_rows` and `feature_names` are for an estimator, which is described here
        and never sent.
        """
        if hasattr(fitted := getattr(model, "model_", model), "export"):  # or a `Classifier`'s
            model = fitted.export()
        if hasattr(model, "fit"):
            from logitd.from_sklearn import describe

            if target is None:
                raise TypeError("An estimator needs target=, the name of what it predicts.")
            model = describe(
                model, target=target, check_rows=check_rows, feature_names=feature_names
            )
        elif any(given is not None for given in (target, check_rows, feature_names)):
            raise TypeError("target, check_rows and feature_names are for an estimator alone.")
        file: Any = encoding.as_json(model) if encoding.is_row(model) else model
        return self._post(_model_path(name, "import"), file, query=options)

    def revise(self, name: str, ref: Ref | None = None, **options: Any) -> Document:
        """Store a version with the same effects and another `threshold`, with no table or fit."""
        return self._change("POST", _model_path(name, "revise", ref=ref), **options)

    # Using a version

    @overload
    def predict(
        self, name: str, data: FrameT, *, ref: Ref | None = None, **options: Any
    ) -> FrameT: ...

    @overload
    def predict(
        self, name: str, data: Row | File | Iterable[Row], *, ref: Ref | None = None, **options: Any
    ) -> Document: ...

    def predict(self, name: str, data: Any, *, ref: Ref | None = None, **options: Any) -> Any:
        """One row gives its prediction, a frame a frame, and rows or a file `predictions`."""
        path = _model_path(name, "predict", ref=ref)
        if encoding.is_row(data):
            body = encoding.as_json({"features": data})
            return self._call("POST", path, query=options, body=body, repeatable=True)
        if not frames.is_frame(data):
            return self._post(path, data, query=options, repeatable=True)
        kept = frames.kept_columns(data, options.pop("keep", None) or ())
        table = frames.without_blank_rows(data) if len(data) else []
        answer = self._post(path, table, query=options, repeatable=True)
        for note in answer.get("notes", ()):  # a frame cannot hold them
            warnings.warn(note["message"], stacklevel=2)
        return frames.scores_like(data, kept, answer["predictions"], options)

    def predict_file(
        self,
        name: str,
        table: Table,
        output: FilePath | IO[bytes],
        *,
        ref: Ref | None = None,
        format: Literal["csv", "json"] = "csv",
        progress: Progress | None = None,
        **options: Any,
    ) -> Scored:
        """Score a table of any size into a file. Neither is held in memory."""
        headers = {
            "Accept": "application/json" if format == "json" else "text/csv",
            "Content-Type": "application/x-ndjson",  # so that a list of rows counts as a file too
        }
        with encoding.open_output(output) as file, encoding.open_upload(table, progress) as upload:
            answered = self._transport.download(
                "POST",
                _model_path(name, "predict", ref=ref),
                file,
                progress,
                query=options,
                body=upload,
                headers=headers,
                repeatable=True,
                is_slow=True,
            )
        return {
            "model": answered["X-Model-Name"],
            "version": int(answered["X-Model-Version"]),
            "rows": int(answered["X-Rows"]),
            "failed": int(answered["X-Failed-Rows"]),
            "notes": json.loads(answered.get("X-Notes", "[]")),
        }

    def evaluate(
        self,
        name: str,
        table: Table = b"",
        *,
        ref: Ref | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Document:
        """A version's `metrics` on a labelled table."""
        path = _model_path(name, "evaluate", ref=ref)
        return self._post(path, table, progress, query=options, repeatable=True)

    def compare(
        self, name: str, table: Table = b"", *, progress: Progress | None = None, **options: Any
    ) -> Document:
        """Score the versions `a` and `b` on the same rows. The `verdict` is a, b or unclear."""
        path = _model_path(name, "compare")
        return self._post(path, table, progress, query=options, repeatable=True)

    # Reading, releasing, exporting and deleting versions

    def models(self) -> list[Document]:
        models: list[Document] = self._every_page("/models", "models")["models"]
        return models

    def model(self, name: str) -> Document:
        """Its `versions` and `aliases`, and which version is `serving`."""
        return self._every_page(_model_path(name), "versions")

    def show(self, name: str, ref: Ref | None = None) -> Document:
        """The version document."""
        if ref is None:
            ref = self._get(_model_path(name), limit=1)["serving"]
        return self._get(_model_path(name, ref=ref))

    def history(self, name: str) -> list[Document]:
        """The oldest change first."""
        path = _model_path(name, "history")
        events: list[Document] = self._every_page(path, "history")["history"]
        return events

    def schema(self, name: str, ref: Ref | None = None) -> Document:
        """The JSON Schema of one row."""
        return self._get(_model_path(name, "schema", ref=ref))

    def drift(self, name: str, ref: Ref | None = None, **options: Any) -> Document:
        return self._get(_model_path(name, "drift", ref=ref), **options)

    def promote(self, name: str, ref: Ref, *, alias: str = "live", **options: Any) -> Document:
        """Point an alias at a version. `expected` is where it must point now: None for nowhere."""
        return self._change("PUT", _model_path(name, "aliases", alias), version=ref, **options)

    def rollback(self, name: str, *, alias: str = "live", **options: Any) -> Document:
        """Move an alias to where it was before. The answer's `breaking` says what that breaks."""
        return self._change("POST", _model_path(name, "aliases", alias, "rollback"), **options)

    def unset(self, name: str, *, alias: str = "live", **options: Any) -> None:
        self._change("DELETE", _model_path(name, "aliases", alias), **options)

    def set_canary(self, name: str, ref: Ref | None = None, **options: Any) -> Document:
        """Send a `share` of the one-row requests to a version, by default the running canary."""
        return self._change("PUT", _model_path(name, "canary"), version=ref, **options)

    def canary(self, name: str) -> Document:
        """How the `served` version and the `canary` have done since that began."""
        return self._call("GET", _model_path(name, "canary"), is_slow=True)

    def end_canary(self, name: str, **options: Any) -> None:
        self._change("DELETE", _model_path(name, "canary"), **options)

    def delete_version(self, name: str, ref: Ref) -> None:
        self._call("DELETE", _path("models", name, "versions", ref))

    def delete_model(self, name: str) -> None:
        self._call("DELETE", _model_path(name))

    def export(self, name: str, ref: Ref | None = None, **options: Any) -> bytes:
        """The version as a file, in the `format` json, onnx, sql or scorecard."""
        path, headers = _model_path(name, "export", ref=ref), {"Accept": "*/*"}
        return self._transport.send("GET", path, query=options, headers=headers).content

    # Recorded predictions and their outcomes

    def record(self, name: str, **options: Any) -> Document:
        """Start keeping a model's predictions, or change for how many `days` they are kept."""
        path = _model_path(name, "recording")
        return self._call("PUT", path, body=encoding.as_json(options), repeatable=True)

    def recording(self, name: str) -> Document:
        """Whether a model is recorded, and how much is kept."""
        return self._get(_model_path(name, "recording"))

    def erase_records(self, name: str) -> None:
        """Stop recording, and erase every record."""
        self._call("DELETE", _model_path(name, "recording"), is_slow=True)

    def prediction(self, name: str, id: str | int) -> Document:
        """The `predictions` that were answered under an id, the newest first."""
        return self._get(_prediction_path(name, id))

    def erase_prediction(self, name: str, id: str | int) -> None:
        self._call("DELETE", _prediction_path(name, id), is_slow=True)

    def export_predictions(self, name: str, output: FilePath | IO[bytes], **options: Any) -> int:
        """Write the records to a file as they arrive, and give their number."""
        path, headers = _model_path(name, "predictions"), {"Accept": "*/*"}
        with encoding.open_output(output) as file:
            answered = self._transport.download(
                "GET", path, file, None, query=options, headers=headers, is_slow=True
            )
        return int(answered["X-Rows"])

    def post_outcomes(
        self, name: str, table: Table, *, progress: Progress | None = None, **options: Any
    ) -> Document:
        """Join real outcomes to recorded predictions. The table has `id` and `outcome`."""
        rows: Any = [table] if encoding.is_row(table) else table
        path = _model_path(name, "outcomes")
        return self._post(path, rows, progress, query=options, repeatable=True)

    def performance(self, name: str, ref: Ref | None = None, **options: Any) -> Document:
        """A version's `metrics` on the outcomes that have come, and its `status`."""
        path = _model_path(name, "performance", ref=ref)
        return self._call("GET", path, query=options, is_slow=True)

    def _get(self, path: str, **query: object) -> Document:
        return self._call("GET", path, query=query)

    def _every_page(self, path: str, key: str) -> Document:
        whole = page = self._get(path)
        while page[key] and len(whole[key]) < page["total"]:
            page = self._get(path, offset=len(whole[key]))
            whole[key] += page[key]
        return whole

    def _post(
        self, path: str, table: Table, progress: Progress | None = None, **arguments: Any
    ) -> Document:
        with encoding.open_upload(table, progress) as upload:
            return self._call("POST", path, body=upload, is_slow=True, **arguments)

    def _change(self, method: str, path: str, **options: Any) -> Document:
        """The options go in the body, where `expected=None` can be told from no condition."""
        return self._call(method, path, body=encoding.as_json(options))


def _model_path(name: str, *rest: str, ref: Ref | None = None) -> str:
    return _path("models", name, *(() if ref is None else ("versions", ref)), *rest)


def _prediction_path(name: str, id: str | int) -> str:
    if id == "":
        raise LogitdError("invalid_name", "A prediction's id cannot be empty.")
    return _model_path(name, "predictions") + _segment(id)


def _segment(text: object) -> str:
    """Any text as one part of a path. Only a route that ends in an id takes a slash in it."""
    return "/" + quote(str(text), safe="", errors="replace").replace(".", "%2E")


def _path(*segments: Ref) -> str:
    for segment in map(str, segments):
        # Servers decode %2F and resolve dots before they route, so quoting cannot make these safe.
        if "/" in segment or not segment.strip("."):
            detail = f"{segment!r} cannot name a model, a version, an alias or a job."
            raise LogitdError("invalid_name", detail)
    return "".join(map(_segment, segments))
