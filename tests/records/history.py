"""Weeks of a recorded model's life, played in this process on a clock that the test moves."""

from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

from logitd.jobs import record_tasks, tasks
from logitd.jobs.tasks import Context
from logitd.monitoring.records import folder
from logitd.monitoring.records.folder import DAY, as_moment
from logitd.monitoring.records.recorder import Recorder
from logitd.options import (
    CompareOptions,
    EvaluateOptions,
    OutcomeOptions,
    PerformanceOptions,
    PredictOptions,
    RecordingOptions,
    TrainOptions,
    parse,
)
from logitd.registry.releases import publish
from logitd.scoring.batch import Ids, Predictions
from logitd.settings import Settings
from tests.in_process import batch_of
from tests.tables import as_csv


@contextmanager
def history(version, server=None, **recording):
    """The model is named `m`. With a `server`, it is kept in that one's directories."""
    with TemporaryDirectory() as home:
        life = History(Path(home), version, server)
        with patch.object(folder, "time", SimpleNamespace(time_ns=lambda: life.time * 1000)):
            folder.Folder(life.context.settings, "m").start(RecordingOptions(**recording))
            yield life


class History:
    def __init__(self, home, version, server):
        settings = Settings(registry=home / "models", state_dir=home / "state")
        if server:
            settings = Settings(registry=server.registry, state_dir=server.state_dir)
        self.context, self._upload = Context(settings, lambda stage, done: None), home / "upload"
        publish(self.context.store, "m", version, "import")
        self.version = self.context.store.version("m", 1)
        self.time = folder.microseconds() - 400 * DAY

    @property
    def now(self):
        return as_moment(self.time)

    def wait(self, days):
        self.time += int(days * DAY)

    def predict(self, frame):
        """Gives the table of its outcomes. Rows with no `id` are each of a new subject."""
        ids = list(frame.get("id", [f"{self.time}/{n}" for n in range(len(frame))]))
        batch = batch_of(self.version, frame)
        with closing(Recorder(self.context.settings)) as recorder:
            recorder.record_batch(Predictions.of(batch, PredictOptions(), Ids.of("", ids)))
        return frame[[self.version.target]].assign(id=ids, as_of=self.now)

    def post(self, outcomes, **options):
        self._upload.write_bytes(as_csv(outcomes))
        options = parse(OutcomeOptions, options)
        return record_tasks.post_outcomes(self.context, "m", self._upload, options)

    def live(self, frames, days=1):
        """Each frame is predicted, gets its outcomes at once, and is followed by so many days."""
        for frame in frames:
            self.post(self.predict(frame))
            self.wait(days)

    def performance(self, **options):
        return record_tasks.performance(self.context, "m", 1, parse(PerformanceOptions, options))

    def train(self, **options):
        """The new version is also stored."""
        draft = tasks.train_version(*self._recorded(), parse(TrainOptions, self._on(options)))
        publish(self.context.store, "m", draft, "train")
        return draft

    def evaluate(self, version=1, **options):
        options = parse(EvaluateOptions, self._on(options))
        return tasks.evaluate_version(*self._recorded(), version, options)

    def compare(self, **options):
        return tasks.compare_versions(*self._recorded(), parse(CompareOptions, self._on(options)))

    def _recorded(self):
        self._upload.write_bytes(b"")
        return self.context, self._upload, "m"

    @staticmethod
    def _on(options):
        return options | {"recorded": True}
