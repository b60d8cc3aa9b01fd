"""What a runner process can be asked to do. Each task reads an upload from a scratch directory."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from logitd.documents import dump_json
from logitd.errors import Invalid, NotFound, Unavailable
from logitd.model.evaluation import Evaluation
from logitd.model.names import find_columns
from logitd.model.spelling import Missing
from logitd.model.version import Draft
from logitd.monitoring.drift import Drift
from logitd.options import EvaluateOptions, PredictOptions, ReadOptions, TrainOptions, merge, parse
from logitd.registry.store import Store
from logitd.scoring.answers import REQUEST_KEYS, answer_plain_rows, answer_request, open_request
from logitd.scoring.scorer import Scorer
from logitd.settings import Settings
from logitd.tables.formats import Content, identify, open_table
from logitd.tables.predictions import Scored, TableScorer, write_csv, write_json
from logitd.tables.preview import ColumnPreview, preview
from logitd.tables.sources import find_sources, open_sources
from logitd.tables.table import Expectation
from logitd.training.evaluate import evaluate
from logitd.training.recipe import Recipe, make_recipe
from logitd.training.shards import cluster
from logitd.training.shards.local import LocalShards, in_parallel
from logitd.training.train import train


class Tasks:
    def __init__(self, settings: Settings, report: Callable[[str, float], None]) -> None:
        self._settings = settings
        self._report = report
        self._store = Store(settings.registry, cached_versions=8)
        self._drift = Drift(settings)

    def train(self, upload: str, name: str, query: dict[str, Any]) -> Draft:
        settings, scratch = self._settings, Path(upload).parent
        content = self._identify(upload)
        recipe = self._recipe(name, merge(parse(TrainOptions, query), content.options))
        expected = self._expect(recipe.options, [recipe.target])
        fit = partial(train, recipe=recipe, max_terms=settings.max_terms, report=self._report)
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
        scorer, content = self._store.scorer(name, version), self._identify(upload)
        options = merge(parse(EvaluateOptions, query), content.options)
        expected = self._expect(options, [scorer.version.target, *scorer.names])
        return evaluate(scorer, open_table(content, expected), options)

    def predict(
        self,
        upload: str,
        name: str,
        version: int,
        query: dict[str, Any],
        as_json: bool,
        is_file: bool,
    ) -> dict[str, Any]:
        """Write the answer beside the upload. `is_file` reads a lone JSON object as a row."""
        scorer, options = self._store.scorer(name, version), parse(PredictOptions, query)
        answer = Path(upload).with_name("answer")
        if answered := self._answer_plain_rows(scorer, upload, options):
            counts, as_json = _write_reply(answer, *answered), True
        elif _is_request(document := (content := self._identify(upload)).document, is_file):
            answered = answer_request(scorer, *open_request(document, options, scorer), self._drift)
            counts, as_json = _write_reply(answer, *answered), True
        else:
            if isinstance(document, dict):
                content = replace(content, document=[document])
            counts = self._score_table(scorer, content, options, answer, as_json)
        self._drift.flush()
        rows, scored = counts
        return {"path": str(answer), "is_json": as_json, "rows": rows, "scored": scored}

    def preview(self, upload: str, query: dict[str, Any]) -> list[ColumnPreview]:
        options = parse(TrainOptions, query)
        table = open_table(self._identify(upload), self._expect(options, []))
        return preview(table, Missing(options.na_values))

    def _answer_plain_rows(
        self, scorer: Scorer, upload: str, options: PredictOptions
    ) -> tuple[dict[str, Any], int] | None:
        with open(upload, "rb") as file:
            is_rows = b"".join(file.read(32).split()).startswith(b'{"rows"')
            if not is_rows or file.seek(0, 2) > self._settings.max_document_bytes:
                return None
        return answer_plain_rows(scorer, Path(upload).read_bytes(), options, self._drift)

    def _score_table(
        self, scorer: Scorer, content: Content, options: PredictOptions, answer: Path, as_json: bool
    ) -> tuple[int, int]:
        """How many rows there were, and how many of them were scored."""
        on_unknown, rows, scored = options.on_unknown or scorer.version.on_unknown, 0, 0

        def watched(parts: Iterable[Scored]) -> Iterator[Scored]:
            nonlocal rows, scored
            for part in parts:
                self._drift.observe_batch(part.batch)
                rows, scored = rows + len(part.batch), scored + part.batch.succeeded
                yield part

        # With no column beside the inputs, only its place ties an answer to its row.
        refuses_gaps = any(f.read(None, scorer.rules(on_unknown)).error for f in scorer.inputs)
        widest = len(scorer.names) if refuses_gaps else self._settings.max_columns
        expected = replace(self._expect(options, scorer.names), empty_rows_up_to=widest)
        table = open_table(content, expected)
        keep = find_columns(options.keep, table.names, "The column to keep")
        parts = in_parallel(TableScorer(scorer, table, on_unknown, keep), table.parts)
        with answer.open("wb") as file:
            (write_json if as_json else write_csv)(watched(parts), options, file)
        return rows, scored

    def _identify(self, upload: str) -> Content:
        return identify(
            upload, Path(upload).parent, self._settings, self._settings.max_upload_bytes
        )

    def _expect(self, options: ReadOptions, names: list[str]) -> Expectation:
        return Expectation(options, self._settings.max_columns, names)

    def _recipe(self, name: str, options: TrainOptions) -> Recipe:
        like = self._store.scorer(name, options.like).version if options.like else None
        previous = None
        with suppress(NotFound, Unavailable):
            previous = self._store.scorer(name, "latest").version
        return make_recipe(options, like, previous)


def _is_request(document: Any, is_file: bool) -> bool:
    return isinstance(document, dict) and (not is_file or bool(document.keys() & REQUEST_KEYS))


def _write_reply(path: Path, reply: dict[str, Any], scored: int) -> tuple[int, int]:
    """How many rows there were, and how many of them were scored."""
    path.write_bytes(dump_json(reply))
    return scored + reply.get("failed", 0), scored


def _sha256(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
