"""Fitting and scoring in the caller's process.

Arguments are encoded as the client encodes them, and then given to the functions that a server
would call. So a model, an answer and an error are the same here as over HTTP.
"""

import csv
import io
import json
import math
import os
import tempfile
import threading
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, overload
from urllib.parse import parse_qsl

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from logitd import options as opt
from logitd.arrays import Floats
from logitd.client import FrameT, LogitdError, encoding, frames
from logitd.client.encoding import Document, File, FilePath, Progress, Row, Table, as_json, is_row
from logitd.documents import dump_json, now
from logitd.errors import Problem, status_of
from logitd.exchange.exporting import render
from logitd.exchange.importing import parse_model, read_model
from logitd.jobs import tasks
from logitd.jobs.tasks import Context
from logitd.model.cutoffs import revise
from logitd.model.inputs import NumberInput
from logitd.model.spelling import fold
from logitd.model.upgrade import upgrade_version
from logitd.model.version import Draft, Version
from logitd.registry.refs import Refs
from logitd.registry.releases import describe_version, publish
from logitd.registry.store import seal, unseal
from logitd.scoring.answers import describe
from logitd.scoring.scorer import Scorer
from logitd.serving import native
from logitd.serving.files import TablePredictions
from logitd.serving.predictor import Predictor
from logitd.settings import Settings
from logitd.tables import table as tables
from logitd.tables.cells import read_texts, with_marks
from logitd.tables.parquet import ANY_TIME_ZONE

_NAME = "model"
"""Of a model that no registry has named."""
_DEFAULT_OPTIONS = opt.PredictOptions()
_ROWS_IN_A_PART = 2**17  # on fewer, threads spend their time waiting for the interpreter
_CELLS_IN_A_PART = 2**22


class Model:
    """A fitted model, from `fit` or `load`. It can be pickled, and threads may share it."""

    def __init__(self, version: Version) -> None:
        self._version = version
        self._scorer = Scorer(version)
        self._predictor = Predictor(self._scorer, None, largest=math.inf)

    def __repr__(self) -> str:
        return f"<logitd.Model of {self._version.question}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the export, so that a later release reads it."""
        return _unpickle, (self.export(),)

    @property
    def document(self) -> Document:
        """The version document, with the metrics, coefficients and notes."""
        refs = Refs(model=self._version.model, served=self._version.version)
        return _as_document(describe_version(refs, self._version))

    def export(self, **options: Any) -> bytes:
        """The model as a file, in the `format` json, onnx, sql or scorecard."""
        if not options:
            return self._sealed
        with _client_errors():
            return render(self._version, read_options(opt.ExportOptions, options)).content

    def save(self, output: FilePath | IO[bytes]) -> None:
        """Write the JSON export. A file at the path is replaced only once the new one is whole."""
        with encoding.open_output(output) as file:
            file.write(self.export())

    @overload
    def predict(self, data: FrameT, **options: Any) -> FrameT: ...

    @overload
    def predict(self, data: Row | File | Iterable[Row], **options: Any) -> Document: ...

    def predict(self, data: Any, **options: Any) -> Any:
        """One row gives its prediction, a frame a frame, and rows or a file `predictions`."""
        scorer = self._scorer
        if type(data) is dict and not options and (values := scorer.usual_row.values(data)):
            try:  # entering `_client_errors` would take a third as long as the prediction
                return describe(scorer, scorer.score_values(values), _DEFAULT_OPTIONS)
            except Problem:
                pass  # it is raised again below
        with _client_errors():
            if frames.is_frame(data):
                return self._predict_frame(data, options)
            return json.loads(self._answer(data, read_options(opt.PredictOptions, options)))

    def evaluate(self, table: Table, **options: Any) -> Document:
        """The `metrics`, `bands` and `stability` on a labelled table, and `groups` with `by`."""
        asked = read_options(opt.EvaluateOptions, options)
        with _client_errors(), _received(table) as (context, upload, _):
            return _as_document(tasks.evaluate_upload(context, upload, self._scorer, asked))

    def revise(self, **options: Any) -> "Model":
        """A model with the same effects and another `threshold`, with no table or fit."""
        with _client_errors():
            return Model(revise(self._version, read_options(opt.ReviseOptions, options)))

    def log_odds(self, frame: Any) -> Floats:
        """Of each row of a frame. Unlike in `predict`, a bad row raises."""
        with _client_errors():
            parts = self._score_frame(frame, _DEFAULT_OPTIONS, all_or_none=True)
            return np.concatenate([predictions.batch.log_odds for predictions, _, _ in parts])

    @cached_property
    def _sealed(self) -> bytes:
        return seal(self._version)

    def _answer(self, data: Any, options: opt.PredictOptions) -> bytes:
        if is_row(data):
            return native.answer_body(self._predictor, as_json({"features": data}), options).body
        if isinstance(data, list):  # spares the disk
            return native.answer_body(self._predictor, as_json({"rows": data}), options).body
        with _received(data) as (context, upload, is_file):
            scoring = tasks.Scoring(context, self._predictor, upload, output := io.BytesIO())
            tasks.predict(scoring, options, as_json=True, is_file=is_file)
            return output.getvalue()

    def _predict_frame(self, frame: Any, given: dict[str, Any]) -> Any:
        kept = frames.kept_columns(frame, given.pop("keep", None) or ())
        options = read_options(opt.PredictOptions, given)
        scores = self._score_frame(frame, options).as_frame()
        return frames.frame_like(frame, kept, {s.name: _as_column_of(frame, s) for s in scores})

    def _score_frame(
        self, frame: Any, options: opt.PredictOptions, all_or_none: bool = False
    ) -> TablePredictions:
        table = _open_frame(frame, self._version, options)
        for note in table.notes:
            warnings.warn(note.message, stacklevel=4)
        return TablePredictions(self._predictor, table, options, all_or_none)


def fit(
    table: Table = b"",
    *,
    like: Model | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Fit a model to a frame, a file or rows. `**options` are the HTTP API's, by name.

    `like` is a model whose options and column types to reuse.
    """
    if not isinstance(like, Model | None):
        raise TypeError("Here like= takes a model from logitd.fit or logitd.load.")
    with _client_errors():
        asked = read_options(opt.TrainOptions, options | {"like": like and "latest"})
        with _received(table, progress) as (context, upload, _):
            if like:
                publish(context.store, _NAME, like._version, "import")
            return _stamped(tasks.train_version(context, upload, _NAME, asked))


def load(file: File | Row) -> Model:
    """The model in a JSON export, a registry's `version.json`, or a plain description."""
    source: Any = as_json(file) if is_row(file) else file
    with encoding.open_upload(source) as upload:
        content = b"".join(upload)
    with _client_errors():
        return _stamped(read_model(parse_model(content), Settings()))


def _as_document(answer: object) -> Document:
    document: Document = json.loads(dump_json(answer))
    return document


def _stamped(draft: Draft) -> Model:
    stamp = {"model": _NAME, "version": 1, "created_at": now()}
    return Model(Version.model_validate(stamp | dict(draft)))


def _unpickle(export: bytes) -> Model:
    return Model(Version.model_validate(unseal(json.loads(export), upgrade_version)))


def read_options(kind: type[opt.OptionsT], given: dict[str, Any]) -> opt.OptionsT:
    with _client_errors():
        return opt.from_query(kind, parse_qsl(encoding.as_query(given), keep_blank_values=True))


@contextmanager
def _client_errors() -> Iterator[None]:
    """A problem becomes the error that the client would raise."""
    try:
        yield
    except Problem as problem:
        raise LogitdError(
            problem.code, problem.detail, status_of(problem), problem.errors
        ) from None


@contextmanager
def _received(
    table: Table, progress: Progress | None = None
) -> Iterator[tuple[Context, Path, bool]]:
    """A runner's context and its upload, in a temporary directory, and whether that is a file."""

    def report(stage: str, done: float) -> None:
        if progress:
            progress(stage, done)

    with _as_in_a_runner, tempfile.TemporaryDirectory(prefix="logitd-") as name:
        home = Path(name)
        with encoding.open_upload(table) as upload, (home / "upload").open("wb") as file:
            file.writelines(upload)
        settings = Settings(registry=home / "models", state_dir=home / "state")
        yield Context(settings, report), home / "upload", upload.content_type != "application/json"


class _RunnerConditions:
    """Sets what a runner sets in its process, from the first thread's entry to the last one's exit.

    Each of the training's threads calls BLAS, which so needs none. The readers of CSV and Parquet
    each change a global setting, which is put back.
    """

    def __init__(self) -> None:
        self._lock, self._entered, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._entered:
                self._undo.enter_context(threadpool_limits(1, user_api="blas"))
                self._undo.callback(csv.field_size_limit, csv.field_size_limit())
                if ANY_TIME_ZONE not in os.environ:
                    self._undo.callback(os.environ.pop, ANY_TIME_ZONE, None)
            self._entered += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entered -= 1
            if not self._entered:
                self._undo.close()


_as_in_a_runner = _RunnerConditions()


def _open_frame(frame: Any, version: Version, options: opt.PredictOptions) -> tables.Table:
    """A frame as the table that its CSV would be, with no text made of its numbers."""
    header = tables.checked_names(list(map(str, frame.columns)), max_columns=len(frame.columns))
    cells = frame if isinstance(frame, pl.DataFrame) else frame.iloc
    step = min(_ROWS_IN_A_PART, math.ceil(_CELLS_IN_A_PART / len(version.features)))
    starts = range(0, max(len(frame), 1), step)
    readers = [partial(_read_frame, cells, slice(start, start + step)) for start in starts]
    table = tables.table_of(header, readers)

    # Only a number that is held as text needs a decimal mark, on which every column then votes.
    numbers = {fold(f.name) for f in version.features if isinstance(f, NumberInput)}
    held = [index for name, index in table.readable.items() if fold(name) in numbers]
    has_text = pl.String in _read_frame(cells, slice(0), held, ()).dtypes
    expected = tables.Expectation(options, len(header))
    return with_marks(table, expected, table.names if has_text else [])


def _read_frame(
    cells: Any, rows: slice, indexes: Sequence[int], as_text: Collection[int]
) -> pl.DataFrame:
    """`cells` is a frame, to be indexed by the positions of rows and columns."""
    columns = zip(indexes, frames.as_polars(cells[rows, list(indexes)]), strict=True)
    return pl.DataFrame({str(at): _as_read(series, at in as_text) for at, series in columns})


def _as_column_of(frame: Any, series: pl.Series) -> Any:
    """With the type that the client's frame takes from a list of JSON values."""
    is_empty = series.null_count() == len(series) > 0
    if isinstance(frame, pl.DataFrame):
        return series.cast(pl.Null) if is_empty else series
    if series.dtype != pl.String:
        return series.to_numpy()
    if is_empty:
        return np.full(len(series), None)
    cells = read_texts(series).column()  # pandas then converts only the distinct texts
    return type(frame)({"texts": cells.values})["texts"].array.take(cells.codes)


def _as_read(series: pl.Series, as_text: bool) -> pl.Series:
    """A float32 of 0.1 means 0.1, not 0.10000000149."""
    if as_text and series.dtype.is_numeric():
        return series.cast(pl.String)
    if series.dtype == pl.Float32:
        return series.cast(pl.String).cast(pl.Float64)
    return series
