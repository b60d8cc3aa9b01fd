"""What a runner process can be asked to do. Each task reads an upload from a scratch directory."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from logitd.errors import Invalid
from logitd.jobs.predicting import Predicting
from logitd.jobs.record_tasks import RecordTasks
from logitd.model.evaluation import Comparison, Evaluation
from logitd.model.spelling import Missing
from logitd.model.version import Draft, Note
from logitd.monitoring.records.labelled import Caveats
from logitd.options import CompareOptions, EvaluateOptions, TrainOptions, merge, parse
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


class Tasks(Predicting, RecordTasks):
    def train(self, upload: str, name: str, query: dict[str, Any]) -> Draft:
        content = self._identify(upload, query, self._find(name, query.get("like")))
        notes: list[Note] = []
        options = merge(parse(TrainOptions, query), content.options)
        if options.recorded:
            content, options, notes = self._records_to_train(name, content, options)
        draft = self._train(upload, content, name, options)
        update: dict[str, Any] = {"notes": draft.notes + notes}
        if options.recorded:
            update["data_sha256"] = None
        return draft.model_copy(update=update)

    def _train(self, upload: str, content: Content, name: str, asked: TrainOptions) -> Draft:
        settings, scratch, recipe = self._settings, Path(upload).parent, self._recipe(name, asked)
        expected = self._expect(recipe.options, [recipe.target])

        def fit(table: Table, scatter: Scatter) -> Draft:
            with explaining(table.notes):
                return train(table, recipe, scatter, settings, self._report)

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

    def evaluate(self, upload: str, name: str, version: int, query: dict[str, Any]) -> Evaluation:
        scorer = self._store.scorer(name, version)
        content = self._identify(upload, query, scorer.version)
        options = merge(parse(EvaluateOptions, query), content.options)
        notes: list[Note] = []
        if options.recorded:
            content, (notes, _) = self._records_to_score(content, options, [scorer.version])
        expected = self._expect(options, [scorer.version.target, *scorer.names], [scorer.version])
        table = open_table(content, expected)
        with explaining(table.notes):
            evaluation = evaluate(scorer, table, options, _sha256(upload))
        return evaluation.model_copy(update={"notes": evaluation.notes + notes})

    def compare(self, upload: str, name: str, query: dict[str, Any]) -> Comparison:
        content = self._identify(upload, query, self._find(name, query.get("b", "latest")))
        options = merge(parse(CompareOptions, query), content.options)
        a, b = self._scorer(name, options.a), self._scorer(name, options.b)
        versions, caveats = [a.version, b.version], Caveats([], was_trained_on=False)
        if options.recorded:
            content, caveats = self._records_to_score(content, options, versions)
        table = open_table(content, self._expect(options, [*a.names, *b.names], versions))
        with explaining(table.notes):
            comparison = compare(a, b, table, options, _sha256(upload))
        update: dict[str, Any] = {"notes": comparison.notes + caveats.notes}
        if caveats.was_trained_on:
            update["verdict"] = "unclear"
        return comparison.model_copy(update=update)

    def preview(self, upload: str, query: dict[str, Any]) -> TablePreview:
        options = parse(TrainOptions, query)
        table = open_table(self._identify(upload, query, None), self._expect(options, []))
        return preview_table(table, Missing(options.na_values))

    def _recipe(self, name: str, options: TrainOptions) -> Recipe:
        like = self._scorer(name, options.like).version if options.like else None
        known = self._find(name), self._find(name, "latest")
        return make_recipe(options, like, list(filter(None, known)))


def _sha256(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
