"""The predictions that a runner makes: files, and bodies that are too much work for a worker."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NotRequired

from typing_extensions import TypedDict

from logitd.errors import Invalid
from logitd.jobs.base import BaseTasks
from logitd.model.version import Note
from logitd.monitoring.records.recorder import Recorder
from logitd.options import PredictOptions, parse
from logitd.serving import files
from logitd.serving.budget import RUNNER
from logitd.serving.predictor import Observers, Predictor
from logitd.serving.protocols import infer, invocations, native
from logitd.serving.protocols.frames import Scores
from logitd.tables.files import first_bytes, too_large
from logitd.tables.formats import Content, open_table
from logitd.tables.table import Table, explaining


class Written(TypedDict):
    """An answer that was written beside its upload."""

    path: str
    scored: int
    rows: NotRequired[int]
    is_json: NotRequired[bool]
    json_length: NotRequired[int | None]
    notes: NotRequired[list[Note]]


class Predicting(BaseTasks):
    def predict(
        self,
        upload: str,
        name: str,
        version: int,
        query: dict[str, Any],
        as_json: bool,
        is_file: bool,
    ) -> Written:
        """`is_file` reads a lone JSON object as a row."""
        options = parse(PredictOptions, query)
        with self._predicting(upload, name, version) as (predictor, written):
            answer = None
            if native.PLAIN_ROWS.may_read(first_bytes(upload)) and self._fits(upload):
                answer = native.answer_plain_rows(predictor, Path(upload).read_bytes(), options)
            if answer is None:
                content = self._identify(upload, query, predictor.version)
                if not _is_request(content.document, is_file):
                    self._predict_table(predictor, content, options, as_json, written)
                    return written
                answer = native.answer_document(predictor, content.document, options)
            Path(written["path"]).write_bytes(answer.body)
            written.update({"rows": answer.rows, "is_json": True})
        return written

    def infer(
        self,
        upload: str,
        name: str,
        version: int,
        query: dict[str, Any],
        request_id: str,
        json_length: str | None,
    ) -> Written:
        parameters = parse(infer.InferParameters, query)
        with self._predicting(upload, name, version) as (predictor, written):
            body = self._read_whole(upload)
            answer = infer.infer(predictor, body, parameters, request_id, json_length)
            Path(written["path"]).write_bytes(answer.body)
            written["json_length"] = answer.json_length
        return written

    def invoke(self, upload: str, name: str, version: int, query: dict[str, Any]) -> Written:
        params = parse(invocations.InvocationParams, query)
        with self._predicting(upload, name, version) as (predictor, written):
            if invocations.is_json(first_bytes(upload)):
                answer = invocations.invoke(predictor, self._read_whole(upload), params)
            else:
                options = params.for_predicting()
                content = self._identify(upload, query, predictor.version)
                if _is_request(content.document, is_file=True):  # in our own form
                    raise Invalid("invalid_request", invocations.ADVICE)
                table = self._open_to_score(predictor, content, options)
                with explaining(table.notes):
                    parts = files.predict_table(predictor, table, options, all_or_none=True)
                    scores = (Scores.of(part.predictions) for part in parts)
                    answer = invocations.answer(scores, predictor.version, params)
            Path(written["path"]).write_bytes(answer)
        return written

    @contextmanager
    def _predicting(
        self, upload: str, name: str, version: int
    ) -> Iterator[tuple[Predictor, Written]]:
        """The worker counts the rows that were `scored`. They are recorded if all goes well."""
        written: Written = {"path": str(Path(upload).with_name("answer")), "scored": 0}

        def count(model: str, number: int, rows: int) -> None:
            written["scored"] += rows

        with closing(Recorder(self._settings, staging=Path(upload).parent)) as recorder:
            observers = Observers(self._drift, recorder, count)
            try:
                yield Predictor(self._store, observers, RUNNER, name, version), written
                recorder.commit()
            finally:
                self._drift.flush()

    def _predict_table(
        self,
        predictor: Predictor,
        content: Content,
        options: PredictOptions,
        as_json: bool,
        written: Written,
    ) -> None:
        table = self._open_to_score(predictor, content, options)
        parts = files.predict_table(predictor, table, options)
        with explaining(table.notes), open(written["path"], "wb") as file:
            if as_json:
                rows = files.write_json(parts, options, table.notes, file)
            else:
                rows = files.write_csv(parts, options, file)
        written.update({"rows": rows, "is_json": as_json, "notes": table.notes})

    def _open_to_score(
        self, predictor: Predictor, content: Content, options: PredictOptions
    ) -> Table:
        if isinstance(content.document, dict):
            content = replace(content, document=[content.document])
        # With no column beside the inputs, only its place ties an answer to its row.
        scorer = predictor.scorer
        rules = scorer.rules(options.on_unknown)
        refuses_gaps = not all(feature.accepts_null(rules) for feature in scorer.inputs)
        widest = len(scorer.names) if refuses_gaps else self._settings.max_columns
        expected = self._expect(options, scorer.names, [scorer.version])
        return open_table(content, replace(expected, empty_rows_up_to=widest))

    def _fits(self, upload: str) -> bool:
        return Path(upload).stat().st_size <= self._settings.max_document_bytes

    def _read_whole(self, upload: str) -> bytes:
        if not self._fits(upload):
            raise too_large(self._settings.max_document_bytes, setting="MAX_DOCUMENT_BYTES")
        return Path(upload).read_bytes()


def _is_request(document: Any, is_file: bool) -> bool:
    return isinstance(document, dict) and (
        not is_file or bool(document.keys() & native.REQUEST_KEYS)
    )
