"""What a runner does with an upload: predict, train, evaluate, compare, preview and import."""

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from logitd.documents import is_json_object
from logitd.errors import Invalid, NotFound, Unavailable
from logitd.exchange.importing import parse_model, read_model
from logitd.jobs.performance import is_series
from logitd.model.evaluation import Comparison, Evaluation
from logitd.model.inputs import NumberInput
from logitd.model.spelling import Missing, fold
from logitd.model.version import Draft, Version
from logitd.monitoring.drift import Drift
from logitd.monitoring.records.archive import Archive, open_archive
from logitd.monitoring.records.export import Caveats, Wanted, write_labelled
from logitd.monitoring.records.feed import Feed
from logitd.monitoring.records.folder import Folder, bounds
from logitd.monitoring.records.recorder import Recorder
from logitd.options import (
    CompareOptions,
    EvaluateOptions,
    PredictOptions,
    ReadOptions,
    TrainOptions,
    merge,
)
from logitd.registry.refs import LIVE
from logitd.registry.store import Store
from logitd.scoring.scorer import Scorer
from logitd.serving import invocations, native
from logitd.serving.files import TablePredictions
from logitd.serving.frames import Scores
from logitd.serving.infer import InferParameters, infer_body
from logitd.serving.predictor import Answer, Observers, Predictor
from logitd.settings import Settings
from logitd.tables.files import Encoding, first_bytes, too_large
from logitd.tables.formats import Content, TablePreview, identify, open_table, preview_table
from logitd.tables.sources import find_sources, open_sources
from logitd.tables.table import Expectation, Table, explaining
from logitd.training import cluster
from logitd.training.evaluation import compare, evaluate
from logitd.training.prepare.reading import Scatter
from logitd.training.recipe import Recipe, make_recipe
from logitd.training.rows import LocalShards
from logitd.training.train import train

_CACHED_VERSIONS = 8
Headers = dict[str, str]
"""Those of an answer. It is JSON, unless they have a `Content-Type`."""


class Context:
    """The first argument of every task: what a runner keeps from one task to the next."""

    def __init__(self, settings: Settings, report: Callable[[str, float], None]) -> None:
        self.settings = settings
        self.report = report
        self.store = Store(settings.registry, _CACHED_VERSIONS, settings.cache_bytes)
        self.drift = Drift(settings)

    def identify(self, upload: Path, options: ReadOptions, version: Version | None) -> Content:
        """`version` is the one that the table is for, or that its training follows."""
        usual = version.options.get("encoding") if version else None
        encoding, limit = Encoding(options.encoding, usual), self.settings.max_upload_bytes
        return identify(str(upload), upload.parent, self.settings, limit, encoding)

    def scorer(self, name: str, ref: str | None) -> Scorer:
        """In an option, `live` means the served version, even while that alias is unset."""
        return self.store.scorer(name, None if ref == LIVE else ref)

    def find(self, name: str, ref: str | None = None) -> Version | None:
        """None if there is no such version, or it is damaged."""
        with suppress(NotFound, Unavailable):
            return self.scorer(name, ref).version
        return None

    def archive(self, name: str, **needs: bool) -> AbstractContextManager[Archive]:
        return open_archive(Folder(self.settings, name), **needs)

    def expect(
        self, options: ReadOptions, names: Sequence[str], versions: Sequence[Version] = ()
    ) -> Expectation:
        """`versions` are those that will score the table."""
        fractions = [
            feature.name
            for version in versions
            for feature in version.features
            if isinstance(feature, NumberInput) and feature.percent_as_fraction
        ]
        return Expectation(options, self.settings.max_columns, names, fractions=fractions)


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

    def write(self, answer: Answer) -> Headers:
        self.output.write(answer.body)
        return answer.headers or {}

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
        return native.row_headers(1, 0) | scoring.write(answer)

    table = scoring.open_table(content, options)
    scored, headers = TablePredictions(predictor, table, options), Headers()
    if as_json:
        scored.write_json(scoring.output)
    else:
        warned = scored.write_csv(scoring.output)
        headers = {"Content-Type": "text/csv", "X-Warned-Rows": str(warned)}
    if table.notes:
        headers["X-Notes"] = json.dumps(list(map(dict, table.notes)))
    return headers | native.row_headers(scored.rows, scored.failed)


def infer(scoring: Scoring, query: InferParameters, request_id: str, length: str | None) -> Headers:
    return scoring.write(infer_body(scoring.predictor, scoring.read(), query, request_id, length))


def invoke(scoring: Scoring, params: invocations.InvocationParams) -> Headers:
    predictor, options = scoring.predictor, params.for_predicting
    if is_json_object(first_bytes(str(scoring.upload))):
        return scoring.write(invocations.invoke(predictor, scoring.read(), params))
    content = scoring.identify(options)
    if _is_request(content.document, is_file=True):  # in our own form
        raise Invalid("invalid_request", invocations.ADVICE)
    table = scoring.open_table(content, options)
    parts = TablePredictions(predictor, table, options, all_or_none=True)
    scores = (Scores.of(predictions) for predictions, _, _ in parts)
    return scoring.write(invocations.answer(scores, predictor.version, params))


def _is_request(document: Any, is_file: bool) -> bool:
    return isinstance(document, dict) and (
        not is_file or bool(document.keys() & native.REQUEST_KEYS)
    )


def train_version(context: Context, upload: Path, name: str, query: TrainOptions) -> Draft:
    content = context.identify(upload, query, context.find(name, query.like))
    if not (options := merge(query, content.options)).recorded:
        return _train(context, upload, content, name, options)
    content, options, caveats = _records_to_train(context, name, content, options)
    draft = _train(context, upload, content, name, options)
    return draft.model_copy(update={"notes": [*draft.notes, *caveats.notes], "data_sha256": None})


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
    table, caveats = _table_to_measure(context, content, options, [scorer.version])
    with explaining(table.notes):
        evaluation = evaluate(scorer, table, options, _sha256(upload))
    return evaluation.model_copy(update={"notes": [*evaluation.notes, *caveats.notes]})


def compare_versions(
    context: Context, upload: Path, name: str, query: CompareOptions
) -> Comparison:
    content = context.identify(upload, query, context.find(name, query.b))
    options = merge(query, content.options)
    a, b = context.scorer(name, options.a), context.scorer(name, options.b)
    table, caveats = _table_to_measure(context, content, options, [a.version, b.version])
    with explaining(table.notes):
        comparison = compare(a, b, table, options, _sha256(upload))
    update: dict[str, Any] = {"notes": [*comparison.notes, *caveats.notes]}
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


def _records_to_train(
    context: Context, name: str, body: Content, options: TrainOptions
) -> tuple[Content, TrainOptions, Caveats]:
    """With no target, the training is like the served version."""
    if options.source:
        raise Invalid("invalid_option", "The request has both source= and recorded=. Send one.")
    if not (options.target or options.like):
        options = merge(options, {"like": context.store.refs(name).served})
    like = context.scorer(name, options.like)
    excluded = set(map(fold, options.exclude))
    wanted = Wanted(
        span=options,
        target=options.target or like.version.target,
        inputs=options.features or [x for x in like.names if fold(x) not in excluded],
        named=[*options.features, *options.dates, options.time or "time", options.group or "id"],
    )
    content, caveats = _records(context, name, body, wanted)
    if caveats.cut_at:  # so that the version says which records it has not seen
        options = options.model_copy(update={"until": caveats.cut_at})
    return content, options, caveats


def _table_to_measure(
    context: Context,
    content: Content,
    options: EvaluateOptions | CompareOptions,
    versions: list[Version],
) -> tuple[Table, Caveats]:
    """The upload or the records, to evaluate one version on or to compare two."""
    inputs = [feature.name for version in versions for feature in version.features]
    target, caveats, by = versions[0].target, Caveats(), getattr(options, "by", [])
    is_evaluation = isinstance(options, EvaluateOptions)
    if options.recorded:
        named = [options.group or "id", *by]
        wanted = Wanted(options, target, inputs, named, versions, needs_outcomes=is_evaluation)
        content, caveats = _records(context, versions[0].model, content, wanted)
    names = [target, *inputs] if is_evaluation else inputs
    return open_table(content, context.expect(options, names, versions)), caveats


def _records(context: Context, name: str, body: Content, wanted: Wanted) -> tuple[Content, Caveats]:
    """The records as a file, in place of a body that has no rows."""
    assert body.scratch is not None
    path = body.scratch / "records"
    with context.archive(name, check_all=True) as archive:
        if not body.is_empty:
            raise Invalid("invalid_option", "The request has both a table and recorded=. Send one.")
        feed = Feed(archive, None, bounds(wanted.span))
        if wanted.unseen_by:  # a training finds that out for itself
            wanted = wanted._replace(is_series=is_series(feed.scores(), wanted.unseen_by))
        caveats = write_labelled(archive, feed, wanted, path)
    return Content("parquet", str(path), body.scratch, context.settings, None), caveats


def _sha256(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
