"""What a runner does with an upload: predict, train, evaluate, compare, preview and import."""

import hashlib
import json
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from logitd.documents import is_json_object
from logitd.errors import Invalid
from logitd.exchange.importing import parse_model, read_model
from logitd.jobs.context import Context
from logitd.jobs.record_tasks import records_to_score, records_to_train
from logitd.model.evaluation import Comparison, Evaluation
from logitd.model.spelling import Missing
from logitd.model.version import Draft, Note
from logitd.monitoring.records.export import Caveats
from logitd.monitoring.records.recorder import Recorder
from logitd.options import CompareOptions, EvaluateOptions, PredictOptions, TrainOptions, merge
from logitd.scoring.scorer import Scorer
from logitd.serving.files import TablePredictions
from logitd.serving.predictor import Observers, Predictor
from logitd.serving.protocols import invocations, native
from logitd.serving.protocols.frames import Scores
from logitd.serving.protocols.infer import InferParameters, infer_body
from logitd.tables.files import Encoding, first_bytes, too_large
from logitd.tables.formats import Content, TablePreview, open_table, preview_table
from logitd.tables.sources import find_sources, open_sources
from logitd.tables.table import Table, explaining
from logitd.training import cluster
from logitd.training.evaluation import compare, evaluate
from logitd.training.prepare.reading import Scatter
from logitd.training.recipe import Recipe, make_recipe
from logitd.training.rows import LocalShards
from logitd.training.train import train

Headers = dict[str, str]
"""Those of an answer. It is JSON, unless they have a `Content-Type`."""


@dataclass(frozen=True)
class Scoring:
    """An upload to score, and the file to write its answer to."""

    context: Context
    predictor: Predictor
    upload: Path
    output: IO[bytes]

    @property
    def fits_in_memory(self) -> bool:
        return self.upload.stat().st_size <= self.context.settings.max_document_bytes

    def read(self) -> bytes:
        return _read_whole(self.context, self.upload)

    def identify(self, options: PredictOptions) -> Content:
        return self.context.identify(self.upload, options, self.predictor.version)

    def open_table(self, content: Content, options: PredictOptions) -> Table:
        if isinstance(content.document, dict):
            content = replace(content, document=[content.document])
        # With no column beside the inputs, only its place ties an answer to its row.
        scorer = self.predictor.scorer
        rules = scorer.rules(options.on_unknown)
        refuses_gaps = not all(feature.accepts_null(rules) for feature in scorer.inputs)
        widest = len(scorer.names) if refuses_gaps else self.context.settings.max_columns
        expected = self.context.expect(options, scorer.names, [scorer.version])
        return open_table(content, replace(expected, empty_rows_up_to=widest))


def score(
    context: Context, upload: Path, name: str, version: int, protocol: Callable[[Scoring], Headers]
) -> tuple[Path, Headers, int]:
    """The answer of `predict`, `infer` or `invoke`, and the rows scored, for the worker to count.

    They are recorded only if all goes well.
    """
    path, counts = upload.with_name("answer"), list[int]()
    with closing(Recorder(context.settings, staging=upload.parent)) as recorder:
        observers = Observers(context.drift, recorder, lambda _, __, rows: counts.append(rows))
        predictor = Predictor(context.store.scorer(name, version), observers, math.inf)
        try:
            with path.open("wb") as output:
                headers = protocol(Scoring(context, predictor, upload, output))
            recorder.commit()
        finally:
            context.drift.flush()
    return path, headers, sum(counts)


def predict(scoring: Scoring, options: PredictOptions, as_json: bool, is_file: bool) -> Headers:
    """`is_file` reads a lone JSON object as a row."""
    predictor, answer, as_csv = scoring.predictor, None, is_file and not as_json
    may_be_plain = not as_csv and native.PLAIN_ROWS.may_read(first_bytes(str(scoring.upload)))
    if may_be_plain and scoring.fits_in_memory:
        answer = native.answer_plain_rows(predictor, scoring.read(), options)
    if answer is None:
        content = scoring.identify(options)
        if (is_request := _is_request(content.document, is_file)) and as_csv:
            held = native.take_content(content.document, predictor.scorer.names)
            options, content = merge(options, content.document), replace(content, document=held)
        elif is_request:
            answer = native.answer_document(predictor, content.document, options)
    if answer:
        scoring.output.write(answer.body)
        return {"X-Rows": str(answer.rows), "X-Failed-Rows": str(answer.failed)}

    table = scoring.open_table(content, options)
    scored, headers = TablePredictions(predictor, table, options), Headers()
    if as_json:
        scored.write_json(scoring.output)
    else:
        warned = scored.write_csv(scoring.output)
        headers = {"Content-Type": "text/csv", "X-Warned-Rows": str(warned)}
    if table.notes:
        headers["X-Notes"] = json.dumps(list(map(dict, table.notes)))
    return headers | {"X-Rows": str(scored.rows), "X-Failed-Rows": str(scored.failed)}


def infer(scoring: Scoring, query: InferParameters, request_id: str, length: str | None) -> Headers:
    body, headers = infer_body(scoring.predictor, scoring.read(), query, request_id, length)
    scoring.output.write(body)
    return headers


def invoke(scoring: Scoring, params: invocations.InvocationParams) -> Headers:
    predictor, options = scoring.predictor, params.for_predicting
    if is_json_object(first_bytes(str(scoring.upload))):
        answer = invocations.invoke(predictor, scoring.read(), params)
    else:
        content = scoring.identify(options)
        if _is_request(content.document, is_file=True):  # in our own form
            raise Invalid("invalid_request", invocations.ADVICE)
        table = scoring.open_table(content, options)
        parts = TablePredictions(predictor, table, options, all_or_none=True)
        scores = (Scores.of(predictions) for predictions, _, _ in parts)
        answer = invocations.answer(scores, predictor.version, params)
    scoring.output.write(answer)
    return {}


def _is_request(document: Any, is_file: bool) -> bool:
    return isinstance(document, dict) and (
        not is_file or bool(document.keys() & native.REQUEST_KEYS)
    )


def train_version(context: Context, upload: Path, name: str, query: TrainOptions) -> Draft:
    content = context.identify(upload, query, context.find(name, query.like))
    notes: list[Note] = []
    options = merge(query, content.options)
    if options.recorded:
        content, options, notes = records_to_train(context, name, content, options)
    draft = _train(context, upload, content, name, options)
    update: dict[str, Any] = {"notes": draft.notes + notes}
    if options.recorded:
        update["data_sha256"] = None
    return draft.model_copy(update=update)


def _train(
    context: Context, upload: Path, content: Content, name: str, asked: TrainOptions
) -> Draft:
    settings, scratch, recipe = context.settings, upload.parent, _recipe(context, name, asked)
    expected = context.expect(recipe.options, [recipe.target])

    def fit(table: Table, scatter: Scatter) -> Draft:
        with explaining(table.notes):
            return train(table, recipe, scatter, settings, context.report)

    here = partial(LocalShards, scratch=scratch, budget=settings.training_memory_bytes)
    if not recipe.options.source:
        with ThreadPoolExecutor(1) as hasher:
            digest = hasher.submit(_sha256, upload)
            draft = fit(open_table(content, expected), scatter=here)
        return draft.model_copy(update={"data_sha256": digest.result()})

    if not content.is_empty:
        raise Invalid("invalid_option", "The request has both a table and source=. Send one.")
    locations = find_sources(recipe.options.source, settings.data_root)
    encoding = Encoding(asked.encoding, recipe.options.encoding)
    opened = partial(
        open_sources, locations, expected, settings.without_tokens(), encoding=encoding
    )
    if not settings.dask_address:
        return fit(opened(scratch), scatter=here)
    with cluster.connect(settings.dask_address) as client:
        table = client.submit(opened, None, pure=False).result()
        return fit(table, scatter=partial(cluster.ClusterShards.of, client))


def evaluate_version(
    context: Context, upload: Path, name: str, version: int, query: EvaluateOptions
) -> Evaluation:
    return evaluate_upload(context, upload, context.store.scorer(name, version), query)


def evaluate_upload(
    context: Context, upload: Path, scorer: Scorer, query: EvaluateOptions
) -> Evaluation:
    content = context.identify(upload, query, scorer.version)
    options = merge(query, content.options)
    notes: list[Note] = []
    if options.recorded:
        content, (notes, *_) = records_to_score(context, content, options, [scorer.version])
    expected = context.expect(options, [scorer.version.target, *scorer.names], [scorer.version])
    table = open_table(content, expected)
    with explaining(table.notes):
        evaluation = evaluate(scorer, table, options, _sha256(upload))
    return evaluation.model_copy(update={"notes": evaluation.notes + notes})


def compare_versions(
    context: Context, upload: Path, name: str, query: CompareOptions
) -> Comparison:
    content = context.identify(upload, query, context.find(name, query.b))
    options = merge(query, content.options)
    a, b = context.scorer(name, options.a), context.scorer(name, options.b)
    versions, caveats = [a.version, b.version], Caveats([], was_trained_on=False)
    if options.recorded:
        content, caveats = records_to_score(context, content, options, versions)
    table = open_table(content, context.expect(options, [*a.names, *b.names], versions))
    with explaining(table.notes):
        comparison = compare(a, b, table, options, _sha256(upload))
    update: dict[str, Any] = {"notes": comparison.notes + caveats.notes}
    if caveats.was_trained_on:
        update["verdict"] = "unclear"
    return comparison.model_copy(update=update)


def preview(context: Context, upload: Path, options: TrainOptions) -> TablePreview:
    content = context.identify(upload, options, None)
    expected = context.expect(options, [options.target] if options.target else [])
    return preview_table(content, expected, Missing(options.na_values))


def read_import(context: Context, upload: Path) -> Draft:
    return read_model(parse_model(_read_whole(context, upload)), context.settings)


def _read_whole(context: Context, upload: Path) -> bytes:
    if upload.stat().st_size > (limit := context.settings.max_document_bytes):
        raise too_large(limit, setting="MAX_DOCUMENT_BYTES")
    return upload.read_bytes()


def _recipe(context: Context, name: str, options: TrainOptions) -> Recipe:
    like = context.scorer(name, options.like).version if options.like else None
    known = context.find(name), context.find(name, "latest")
    return make_recipe(options, like, list(filter(None, known)))


def _sha256(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
