"""What a runner process can be asked to do. Each task reads an upload from a scratch directory."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from logitd.errors import Invalid
from logitd.jobs.context import Context
from logitd.jobs.record_tasks import records_to_score, records_to_train
from logitd.model.evaluation import Comparison, Evaluation
from logitd.model.spelling import Missing
from logitd.model.version import Draft, Note
from logitd.monitoring.records.labelled import Caveats
from logitd.options import CompareOptions, EvaluateOptions, TrainOptions, merge
from logitd.tables.encodings import Encoding
from logitd.tables.formats import Content, open_table
from logitd.tables.preview import TablePreview, preview_table
from logitd.tables.sources import find_sources, open_sources
from logitd.tables.table import Table, explaining
from logitd.training.assess.comparison import compare
from logitd.training.assess.evaluate import evaluate
from logitd.training.prepare.reading import Scatter
from logitd.training.recipe import Recipe, make_recipe
from logitd.training.shards import cluster
from logitd.training.shards.local import LocalShards
from logitd.training.train import train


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
    scorer = context.store.scorer(name, version)
    content = context.identify(upload, query, scorer.version)
    options = merge(query, content.options)
    notes: list[Note] = []
    if options.recorded:
        content, (notes, _) = records_to_score(context, content, options, [scorer.version])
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
    table = open_table(context.identify(upload, options, None), context.expect(options, []))
    return preview_table(table, Missing(options.na_values))


def _recipe(context: Context, name: str, options: TrainOptions) -> Recipe:
    like = context.scorer(name, options.like).version if options.like else None
    known = context.find(name), context.find(name, "latest")
    return make_recipe(options, like, list(filter(None, known)))


def _sha256(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
