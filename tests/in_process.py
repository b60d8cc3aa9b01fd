"""Training and scoring as a runner does them, with no server in between."""

import io
import json
import math
import tempfile
from pathlib import Path

import numpy as np

from logitd.jobs import tasks
from logitd.jobs.tasks import Context
from logitd.model.version import Version
from logitd.options import CompareOptions, EvaluateOptions, PredictOptions, TrainOptions, parse
from logitd.registry.releases import publish
from logitd.registry.store import Store
from logitd.scoring.batch import Batch
from logitd.scoring.rows import read_rows
from logitd.scoring.scorer import Scorer
from logitd.serving.predictor import Predictor
from logitd.settings import Settings
from logitd.tables.formats import identify, open_table
from logitd.tables.table import Expectation
from logitd.training.evaluation import compare as compare_versions
from tests.tables import PEOPLE, as_csv, as_rows


def _prepare(home, table, **settings):
    """The first two arguments of a task."""
    home = Path(home)
    (upload := home / "upload").write_bytes(table if isinstance(table, bytes) else as_csv(table))
    settings = Settings(registry=home / "models", state_dir=home / "state", **settings)
    return Context(settings, lambda stage, done: None), upload


def train(table, settings=None, **options):
    """The version that a frame, or a file's bytes, gives."""
    table = table.encode() if isinstance(table, str) else table
    with tempfile.TemporaryDirectory() as home:
        context, upload = _prepare(home, table, **(settings or {}))
        draft = tasks.train_version(context, upload, "m", parse(TrainOptions, options))
    return Version(**dict(draft), model="m", version=1, created_at="2027")


def store_people(server, name="people"):
    """Give a server a model of `PEOPLE`, without making it start a runner."""
    publish(Store(server.registry, 1), name, train(PEOPLE, target="sex"), "train")


def score_file(version, table, as_json=True, **options):
    """The predictions for a file, or the CSV."""
    predictor, output = Predictor(Scorer(version), None, math.inf), io.BytesIO()
    with tempfile.TemporaryDirectory() as home:
        context, upload = _prepare(home, table)
        scoring = tasks.Scoring(context, predictor, upload, output)
        tasks.predict(scoring, parse(PredictOptions, options), as_json, is_file=True)
    text = output.getvalue().decode()
    return json.loads(text)["predictions"] if as_json else text


def batch_of(version, frame):
    scorer = Scorer(version)
    rows = read_rows(scorer, as_rows(frame))
    return Batch(scorer, rows.columns(scorer), "average", rows.malformed)


def probabilities(version, frame):
    batch = batch_of(version, frame)
    batch.require()
    return batch.probabilities


def coefficients_of(version):
    return np.array([coefficient.estimate for coefficient in version.coefficients])


def notes_of(version, code):
    """The columns that have a note with this code."""
    notes = (note for note in version.notes if note.code == code)
    return [column for note in notes for column in note.columns or [note.column]]


def note_on(version, code):
    """The message of the one note with this code."""
    (message,) = (note.message for note in version.notes if note.code == code)
    return message


def evaluate(version, table, **options):
    with tempfile.TemporaryDirectory() as home:
        publish(Store(Path(home, "models"), 1), "m", version, "import")
        return tasks.evaluate_version(
            *_prepare(home, table), "m", 1, parse(EvaluateOptions, options)
        )


def compare(a, b, table):
    with tempfile.TemporaryDirectory() as home:
        (path := Path(home, "table")).write_bytes(as_csv(table))
        content, options = identify(str(path), Path(home), Settings(), None), CompareOptions()
        opened = open_table(content, Expectation(options, 100))
        return compare_versions(Scorer(a), Scorer(b), opened, options)


def retrain(version, table, settings=None, **options):
    """The next version of a model that has this one."""
    with tempfile.TemporaryDirectory() as home:
        publish(Store(Path(home, "models"), 1), "m", version, "import")
        context, upload = _prepare(home, table, **(settings or {}))
        draft = tasks.train_version(context, upload, "m", parse(TrainOptions, options))
    return Version(**dict(draft), model="m", version=2, created_at="2027")


def log_odds(version, frame):
    chances = probabilities(version, frame)
    return np.log(chances / (1 - chances))


def effect_of(version, name):
    return next(effect for effect in version.effects if effect.name == name)
