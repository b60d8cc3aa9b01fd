"""The predictions that a runner makes: files, and bodies that are too much work for a worker."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NotRequired

from typing_extensions import TypedDict

from logitd.errors import Invalid
from logitd.jobs.context import Context
from logitd.model.version import Note
from logitd.monitoring.records.recorder import Recorder
from logitd.options import PredictOptions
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


def predict(
    context: Context,
    upload: Path,
    name: str,
    version: int,
    options: PredictOptions,
    as_json: bool,
    is_file: bool,
) -> Written:
    """`is_file` reads a lone JSON object as a row."""
    with _predicting(context, upload, name, version) as (predictor, written):
        answer = None
        if native.PLAIN_ROWS.may_read(first_bytes(str(upload))) and _fits(context, upload):
            answer = native.answer_plain_rows(predictor, upload.read_bytes(), options)
        if answer is None:
            content = context.identify(upload, options, predictor.version)
            if not _is_request(content.document, is_file):
                _predict_table(context, predictor, content, options, as_json, written)
                return written
            answer = native.answer_document(predictor, content.document, options)
        Path(written["path"]).write_bytes(answer.body)
        written.update({"rows": answer.rows, "is_json": True})
    return written


def infer_body(
    context: Context,
    upload: Path,
    name: str,
    version: int,
    parameters: infer.InferParameters,
    request_id: str,
    json_length: str | None,
) -> Written:
    with _predicting(context, upload, name, version) as (predictor, written):
        body = _read_whole(context, upload)
        answer = infer.infer(predictor, body, parameters, request_id, json_length)
        Path(written["path"]).write_bytes(answer.body)
        written["json_length"] = answer.json_length
    return written


def invoke(
    context: Context, upload: Path, name: str, version: int, params: invocations.InvocationParams
) -> Written:
    with _predicting(context, upload, name, version) as (predictor, written):
        if invocations.is_json(first_bytes(str(upload))):
            answer = invocations.invoke(predictor, _read_whole(context, upload), params)
        else:
            options = params.for_predicting()
            content = context.identify(upload, options, predictor.version)
            if _is_request(content.document, is_file=True):  # in our own form
                raise Invalid("invalid_request", invocations.ADVICE)
            table = _open_to_score(context, predictor, content, options)
            with explaining(table.notes):
                parts = files.predict_table(predictor, table, options, all_or_none=True)
                scores = (Scores.of(part.predictions) for part in parts)
                answer = invocations.answer(scores, predictor.version, params)
        Path(written["path"]).write_bytes(answer)
    return written


@contextmanager
def _predicting(
    context: Context, upload: Path, name: str, version: int
) -> Iterator[tuple[Predictor, Written]]:
    """The worker counts the rows that were `scored`. They are recorded if all goes well."""
    written: Written = {"path": str(upload.with_name("answer")), "scored": 0}

    def count(model: str, number: int, rows: int) -> None:
        written["scored"] += rows

    with closing(Recorder(context.settings, staging=upload.parent)) as recorder:
        observers = Observers(context.drift, recorder, count)
        try:
            yield Predictor(context.store, observers, RUNNER, name, version), written
            recorder.commit()
        finally:
            context.drift.flush()


def _predict_table(
    context: Context,
    predictor: Predictor,
    content: Content,
    options: PredictOptions,
    as_json: bool,
    written: Written,
) -> None:
    table = _open_to_score(context, predictor, content, options)
    parts = files.predict_table(predictor, table, options)
    with explaining(table.notes), open(written["path"], "wb") as file:
        if as_json:
            rows = files.write_json(parts, options, table.notes, file)
        else:
            rows = files.write_csv(parts, options, file)
    written.update({"rows": rows, "is_json": as_json, "notes": table.notes})


def _open_to_score(
    context: Context, predictor: Predictor, content: Content, options: PredictOptions
) -> Table:
    if isinstance(content.document, dict):
        content = replace(content, document=[content.document])
    # With no column beside the inputs, only its place ties an answer to its row.
    scorer = predictor.scorer
    rules = scorer.rules(options.on_unknown)
    refuses_gaps = not all(feature.accepts_null(rules) for feature in scorer.inputs)
    widest = len(scorer.names) if refuses_gaps else context.settings.max_columns
    expected = context.expect(options, scorer.names, [scorer.version])
    return open_table(content, replace(expected, empty_rows_up_to=widest))


def _fits(context: Context, upload: Path) -> bool:
    return upload.stat().st_size <= context.settings.max_document_bytes


def _read_whole(context: Context, upload: Path) -> bytes:
    if not _fits(context, upload):
        raise too_large(context.settings.max_document_bytes, setting="MAX_DOCUMENT_BYTES")
    return upload.read_bytes()


def _is_request(document: Any, is_file: bool) -> bool:
    return isinstance(document, dict) and (
        not is_file or bool(document.keys() & native.REQUEST_KEYS)
    )
