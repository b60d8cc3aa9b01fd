"""Recorded predictions, their real outcomes, and how well a version does on those."""

from typing import IO, Any

from logitd.client.connection import Connection, model_path
from logitd.client.downloads import open_output
from logitd.client.encoding import as_json, as_segment, is_row
from logitd.client.errors import LogitdError
from logitd.client.shapes import Document, FilePath, Progress, Ref, Table


class Records(Connection):
    def record(self, name: str, **options: Any) -> Document:
        """Start keeping a model's predictions, or change for how many `days` they are kept."""
        path = model_path(name, None, "recording")
        return self._call("PUT", path, body=as_json(options), repeatable=True)

    def recording(self, name: str) -> Document:
        """Whether a model is recorded, and how much is kept."""
        return self._get(model_path(name, None, "recording"))

    def erase_records(self, name: str) -> None:
        """Stop recording, and erase every record."""
        self._call("DELETE", model_path(name, None, "recording"), read_timeout=self._table_timeout)

    def prediction(self, name: str, id: str | int) -> Document:
        """The `predictions` that were answered under an id, the newest first."""
        return self._get(_prediction_path(name, id))

    def erase_prediction(self, name: str, id: str | int) -> None:
        self._call("DELETE", _prediction_path(name, id), read_timeout=self._table_timeout)

    def export_predictions(self, name: str, output: FilePath | IO[bytes], **options: Any) -> int:
        """Write the records to a file as they arrive, and give their number."""
        with (
            open_output(output) as file,
            self._transport.send(
                "GET",
                model_path(name, None, "predictions"),
                query=options,
                headers={"Accept": "*/*"},
                read_timeout=self._table_timeout,
                stream=True,
            ) as response,
        ):
            file.writelines(self._transport.chunks(response))
            return int(response.headers["X-Rows"])

    def post_outcomes(
        self, name: str, table: Table, *, progress: Progress | None = None, **options: Any
    ) -> Document:
        """Join real outcomes to recorded predictions. The table has `id` and `outcome`."""
        rows: Any = [table] if is_row(table) else table
        path = model_path(name, None, "outcomes")
        return self._post(path, rows, progress, query=options, repeatable=True)

    def performance(self, name: str, ref: Ref | None = None, **options: Any) -> Document:
        """A version's `metrics` on the outcomes that have come, and its `status`."""
        path = model_path(name, ref, "performance")
        return self._call("GET", path, query=options, read_timeout=self._table_timeout)


def _prediction_path(name: str, id: str | int) -> str:
    if id == "":
        raise LogitdError("invalid_name", "A prediction's id cannot be empty.")
    return model_path(name, None, "predictions") + as_segment(id)
