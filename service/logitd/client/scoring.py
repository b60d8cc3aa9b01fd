"""Using a version: predicting, evaluating and comparing."""

import warnings
from collections.abc import Iterable
from typing import IO, Any, Literal, TypeVar, overload

from logitd.client import frames
from logitd.client.connection import Connection, model_path
from logitd.client.downloads import open_output, save_scores
from logitd.client.encoding import as_json, is_row
from logitd.client.shapes import Document, File, FilePath, Frame, Progress, Ref, Row, Scored, Table
from logitd.client.uploads import open_upload

FrameT = TypeVar("FrameT", bound=Frame)


class Scoring(Connection):
    @overload
    def predict(
        self, name: str, data: FrameT, *, ref: Ref | None = None, **options: Any
    ) -> FrameT: ...

    @overload
    def predict(
        self,
        name: str,
        data: Row | File | Iterable[Row],
        *,
        ref: Ref | None = None,
        **options: Any,
    ) -> Document: ...

    def predict(self, name: str, data: Any, *, ref: Ref | None = None, **options: Any) -> Any:
        """One row gives its prediction, a frame a frame, and rows or a file `predictions`."""
        path = model_path(name, ref, "predict")
        if is_row(data):
            body = as_json({"features": data})
            return self._call("POST", path, query=options, body=body, repeatable=True)
        if not frames.is_frame(data):
            return self._post(path, data, query=options, repeatable=True)
        kept = frames.kept_columns(data, options.pop("keep", ()))
        table = frames.without_blank_rows(data) if len(data) else []
        answer = self._post(path, table, query=options, repeatable=True)
        for note in answer.get("notes", ()):  # a frame has no place for them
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
        with (
            open_output(output) as file,
            open_upload(table, progress) as upload,
            self._transport.send(
                "POST",
                model_path(name, ref, "predict"),
                query=options,
                body=upload,
                headers={"Accept": "application/json" if format == "json" else "text/csv"},
                repeatable=True,
                read_timeout=self._table_timeout,
                stream=True,
            ) as response,
        ):
            return save_scores(response, self._transport.chunks(response), file, progress)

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
        path = model_path(name, ref, "evaluate")
        return self._post(path, table, progress, query=options, repeatable=True)

    def compare(
        self, name: str, table: Table = b"", *, progress: Progress | None = None, **options: Any
    ) -> Document:
        """Score the versions `a` and `b` on the same rows. The `verdict` is a, b or unclear."""
        path = model_path(name, None, "compare")
        return self._post(path, table, progress, query=options, repeatable=True)
