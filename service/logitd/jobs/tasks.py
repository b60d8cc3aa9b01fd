"""What a runner process can be asked to do. Each task reads an upload from a scratch directory."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from logitd.errors import Invalid, NotFound, Unavailable
from logitd.jobs.predicting import Predicting
from logitd.model.evaluation import Evaluation
from logitd.model.spelling import Missing
from logitd.model.version import Draft
from logitd.options import EvaluateOptions, TrainOptions, merge, parse
from logitd.tables.formats import open_table
from logitd.tables.preview import TablePreview, preview_table
from logitd.tables.sources import find_sources, open_sources
from logitd.tables.table import Table, explaining
from logitd.training.evaluate import evaluate
from logitd.training.recipe import Recipe, make_recipe
from logitd.training.shards import cluster
from logitd.training.shards.local import LocalShards
from logitd.training.train import train


class Tasks(Predicting):
    def train(self, upload: str, name: str, query: dict[str, Any]) -> Draft:
        settings, scratch = self._settings, Path(upload).parent
        content = self._identify(upload, query)
        recipe = self._recipe(name, merge(parse(TrainOptions, query), content.options))
        expected = self._expect(recipe.options, [recipe.target])

        def fit(table: Table, scatter: Any) -> Draft:
            with explaining(table.notes):
                return train(
                    table,
                    recipe=recipe,
                    scatter=scatter,
                    max_terms=settings.max_terms,
                    report=self._report,
                )

        here = partial(LocalShards, scratch=scratch, budget=settings.training_memory_bytes)
        if not recipe.options.source:
            with ThreadPoolExecutor(1) as hasher:
                digest = hasher.submit(_sha256, upload)
                draft = fit(open_table(content, expected), scatter=here)
            return draft.model_copy(update={"data_sha256": digest.result()})

        if not content.is_empty:
            raise Invalid("invalid_option", "The request has both a table and source=. Send one.")
        locations = find_sources(recipe.options.source, settings.data_root)
        if not settings.dask_address:
            return fit(open_sources(locations, expected, settings, scratch), scatter=here)
        with cluster.connect(settings.dask_address) as client:
            opening = client.submit(
                open_sources, locations, expected, settings.without_tokens(), None, pure=False
            )
            return fit(opening.result(), scatter=partial(cluster.ClusterShards.of, client))

    def evaluate(self, upload: str, name: str, version: int, query: dict[str, Any]) -> Evaluation:
        scorer, content = self._store.scorer(name, version), self._identify(upload, query)
        options = merge(parse(EvaluateOptions, query), content.options)
        expected = self._expect(options, [scorer.version.target, *scorer.names], [scorer.version])
        table = open_table(content, expected)
        with explaining(table.notes):
            evaluation = evaluate(scorer, table, options)
        return evaluation.model_copy(update={"notes": evaluation.notes + table.notes})

    def preview(self, upload: str, query: dict[str, Any]) -> TablePreview:
        options = parse(TrainOptions, query)
        table = open_table(self._identify(upload, query), self._expect(options, []))
        return preview_table(table, Missing(options.na_values))

    def _recipe(self, name: str, options: TrainOptions) -> Recipe:
        like = self._store.scorer(name, options.like).version if options.like else None
        previous = None
        with suppress(NotFound, Unavailable):
            previous = self._store.scorer(name, "latest").version
        return make_recipe(options, like, previous)


def _sha256(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
