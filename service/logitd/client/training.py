"""Making versions: training, the jobs that do it, and importing."""

import time
from collections.abc import Sequence
from typing import Any

from logitd.client.connection import Connection, model_path
from logitd.client.encoding import as_json, as_path, is_row
from logitd.client.errors import LogitdError
from logitd.client.shapes import Document, File, Progress, Row, Table


class Training(Connection):
    def train(
        self,
        name: str,
        table: Table = b"",
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> Document:
        """Fit and store the next version. With `progress`, an interrupt also cancels the fit."""
        if progress is None:
            return self._post(model_path(name, None, "train"), table, query=options)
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
        self,
        name: str,
        table: Table = b"",
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> Document:
        """Start a training, and return its job as soon as the table is sent."""
        path, headers = model_path(name, None, "train"), {"Prefer": "respond-async"}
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
                return self._get(model_path(job["model"], job["result"]["version"]))
            # Each pause is a tenth of the wait so far, so a short fit is not kept waiting.
            time.sleep(min(0.005 + (time.monotonic() - started) / 10, 0.25))

    def job(self, job_id: str) -> Document:
        return self._get(as_path("jobs", job_id))

    def jobs(self) -> list[Document]:
        """The newest first."""
        jobs: list[Document] = self._every_page("/jobs", "jobs")["jobs"]
        return jobs

    def cancel(self, job_id: str) -> Document:
        return self._call("DELETE", as_path("jobs", job_id))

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
        """Store a JSON export, a plain description, or a fitted scikit-learn estimator.

        `target`, `check_rows` and `feature_names` are for an estimator, which is described here
        and never sent.
        """
        if hasattr(model, "fit"):
            from logitd.from_sklearn import describe

            if target is None:
                raise TypeError("An estimator needs target=, the name of what it predicts.")
            model = describe(
                model, target=target, check_rows=check_rows, feature_names=feature_names
            )
        elif any(given is not None for given in (target, check_rows, feature_names)):
            raise TypeError("target, check_rows and feature_names are for an estimator alone.")
        file: Any = as_json(model) if is_row(model) else model
        return self._post(model_path(name, None, "import"), file, query=options)
