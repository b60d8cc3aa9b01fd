"""The routes that need the full token: making versions, releasing them, and their records."""

from contextlib import suppress

from flask import g, request
from typing_extensions import TypedDict

from logitd import options as opt
from logitd.disk import Scratch
from logitd.documents import Data
from logitd.errors import NotFound, Problem, status_of
from logitd.exchange.exporting import render
from logitd.exchange.importing import Description
from logitd.jobs.canaries import CanaryState
from logitd.jobs.processes import record_tasks, tasks
from logitd.jobs.queue import Job
from logitd.model import cutoffs
from logitd.model.evaluation import Comparison, Evaluation
from logitd.model.version import Version
from logitd.monitoring.records import answers as records
from logitd.monitoring.stability import DriftReport, drift_report
from logitd.registry import aliases, releases
from logitd.registry.aliases import end_canary
from logitd.registry.refs import check_model_name
from logitd.registry.releases import VersionAnswer
from logitd.web.calls import Reply, attachment, file_reply, json_reply, problem_document
from logitd.web.routing import BYTES, FILE, JSON, PERSON, TEXT, Group, JsonObject, Row
from logitd.web.service import service
from logitd.web.uploads import Upload

_SCRATCH = "scratch"
"""The example model of a route that stores or erases, which must not name a real one."""
_CREATED = {201: {JSON: VersionAnswer}}


def _created(version: VersionAnswer) -> Reply:
    location = f"{request.script_root}/models/{version.model}/versions/{version.version}"
    return json_reply(version, 201, [(b"location", location.encode())])


# Training, measuring versions on a labelled table, and the jobs that train

TRAINING = Group("Training")
_EXAMPLE_ROWS = [
    PERSON | {"sex": "male"},
    {"age": 64, "weight": 57, "height": 165, "sex": "female"},
    {"age": 76, "weight": 72, "height": 170, "sex": "male"},
    {"age": 29, "weight": 74, "height": 173, "sex": "female"},
]


class TrainingRows(opt.TrainOptions):
    rows: list[Row] = []
    """The table. Left out with `source` or `recorded`."""


class LabelledRows(opt.EvaluateOptions):
    rows: list[Row] = []
    """Each has the inputs and the target. Left out with `recorded`."""


class ComparedRows(opt.CompareOptions):
    rows: list[Row] = []
    """Each has both versions' inputs, and for a verdict the target. Left out with `recorded`."""


class JobList(Data):
    jobs: list[Job]
    """The newest first."""
    total: int
    """How many jobs there are, on all pages."""


def _shown(job: Job) -> Job:
    """The job, with its error in the shape that every error has."""
    if job.error is None:
        return job
    problem = Problem.from_dict(job.error)
    return job.model_copy(update={"error": problem_document(problem, status_of(problem))})


@TRAINING.route(
    "POST",
    "/models/<name>/train",
    table=TrainingRows,
    example={"target": "sex", "rows": _EXAMPLE_ROWS},
    headers={"Prefer": "`respond-async` gives 202 and a job, without waiting for the fit."},
    answers=_CREATED | {202: {JSON: Job}},
    model=_SCRATCH,
)
def train(name: str, upload: Upload, options: opt.TrainOptions) -> Reply:
    """Fit and store the next version."""
    check_model_name(name)
    job, version = service().jobs.submit(name, upload.path, options)
    if "respond-async" not in request.headers.get("Prefer", "").lower():
        return _created(version.result())
    location = f"{request.script_root}/jobs/{job.id}"
    headers = [(b"location", location.encode()), (b"preference-applied", b"respond-async")]
    return json_reply(job, 202, headers)


@TRAINING.route(
    "POST",
    "/models/<name>[/versions/<ref>]/evaluate",
    table=LabelledRows,
    example={"rows": _EXAMPLE_ROWS},
)
def evaluate(version: Version, upload: Upload, options: opt.EvaluateOptions) -> Evaluation:
    """Measure a version on a labelled table."""
    name, number = version.model, version.version
    return service().run_on_file(tasks.evaluate_version, upload.path, name, number, options)


@TRAINING.route(
    "POST", "/models/<name>/compare", table=ComparedRows, example={"rows": _EXAMPLE_ROWS}
)
def compare(name: str, upload: Upload, options: opt.CompareOptions) -> Comparison:
    """Score two versions on the same rows."""
    return service().compare(name, upload.path, options)


@TRAINING.route("GET", "/jobs")
def list_jobs(options: opt.Page) -> JobList:
    """List trainings."""
    ids, jobs = service().jobs.ids(), []
    for job_id in ids[options.span]:
        with suppress(NotFound):  # cleared since it was listed
            jobs.append(read_job(job_id))
    return JobList(jobs=jobs, total=len(ids))


@TRAINING.route("GET", "/jobs/<id>")
def read_job(id: str) -> Job:
    """A training's state, progress and result."""
    return _shown(service().jobs.get(id))


@TRAINING.route("DELETE", "/jobs/<id>")
def cancel_job(id: str) -> Job:
    """Cancel a training."""
    return _shown(service().jobs.cancel(id))


# Reading, revising and deleting versions

MODELS = Group("Models")


@MODELS.route("GET", "/models")
def list_models(options: opt.Page) -> releases.ModelList:
    """List models."""
    return releases.list_models(service().store, options)


@MODELS.route("GET", "/models/<name>")
def read_model(name: str, options: opt.Page) -> releases.ModelDetail:
    """A model's versions and aliases."""
    return releases.describe_model(service().store, name, options)


@MODELS.route("GET", "/models/<name>/versions/<ref>", has_large_answer=True)
def read_version(name: str, version: Version) -> VersionAnswer:
    """Inputs, coefficients, metrics and notes."""
    return releases.describe_version(service().store.refs(name), version)


@MODELS.route(
    "POST",
    "/models/<name>[/versions/<ref>]/revise",
    has_large_answer=True,
    example={"threshold": "cost:5"},
    answers=_CREATED,
    model=_SCRATCH,
)
def revise(name: str, ref: str | None, options: opt.ReviseOptions) -> Reply:
    """Store a version with the same effects and another threshold."""
    return _created(store_revision(name, ref, options))


def store_revision(name: str, ref: str | None, options: opt.ReviseOptions) -> VersionAnswer:
    revised = cutoffs.revise(service().store.version(name, ref), options)
    return releases.publish(service().store, name, revised, "revise", options.force)


@MODELS.route("GET", "/models/<name>[/versions/<ref>]/drift")
def drift(version: Version, options: opt.Window) -> DriftReport:
    """Recent inputs against training."""
    return drift_report(version, service().drift.recent(version, options.hours))


@MODELS.route(
    "DELETE",
    "/models/<name>[/versions/<ref>]",
    summary_with_ref="Delete one version",
    model=_SCRATCH,
)
def delete(name: str, ref: str | None) -> None:
    """Delete a model, with all of its versions and records.

    This cannot be undone. It is a 409 while an alias points at what would be deleted.
    """
    releases.delete(service().store, name, ref)
    if not ((refs := service().store.find_refs(name)) and refs.ranges):
        service().records.stop(name)


# Aliases, their history, and the canary

ALIASES = Group("Aliases")


@ALIASES.route("PUT", "/models/<name>/aliases/<alias>", example={"version": 1, "dry_run": True})
def promote(name: str, alias: str, options: opt.PromoteOptions) -> aliases.Move:
    """Point an alias at a version."""
    return aliases.promote(service().store, name, alias, options)


@ALIASES.route("POST", "/models/<name>/aliases/<alias>/rollback", example={"dry_run": True})
def roll_back(name: str, alias: str, options: opt.RollbackOptions) -> aliases.Move:
    """Move an alias back."""
    return aliases.roll_back(service().store, name, alias, options)


@ALIASES.route("DELETE", "/models/<name>/aliases/<alias>", model=_SCRATCH)
def unset(name: str, alias: str, options: opt.UnsetOptions) -> None:
    """Unset an alias."""
    aliases.unset(service().store, name, alias, options)


@ALIASES.route("GET", "/models/<name>/history")
def history(name: str, options: opt.Page) -> releases.History:
    """What changed, and when."""
    return releases.list_history(service().store, name, options)


@ALIASES.route("PUT", "/models/<name>/canary", example={"version": 1, "share": 0.1}, model=_SCRATCH)
def set_canary(name: str, options: opt.CanaryOptions) -> CanaryState:
    """Try a version on a share of the one-row requests.

    While the model is recorded, the server ends a canary that is clearly worse.
    """
    return service().canaries.set(name, options)


@ALIASES.route("GET", "/models/<name>/canary", model=_SCRATCH)
def read_canary(name: str) -> CanaryState:
    """How the canary is doing."""
    return service().canaries.report(name)


@ALIASES.route("DELETE", "/models/<name>/canary", model=_SCRATCH)
def delete_canary(name: str, options: opt.EndCanaryOptions) -> None:
    """End the canary."""
    end_canary(service().store, name, options.reason)


# Recording predictions, posting their outcomes, and reading both

RECORDS = Group("Records and outcomes", model=_SCRATCH)
_CSV, _PARQUET = "text/csv", "application/vnd.apache.parquet"


class Outcomes(opt.OutcomeOptions):
    rows: list[Row]
    """Each has a prediction's `id`, and the `outcome` that came about."""


@RECORDS.route("PUT", "/models/<name>/recording", example={"days": 90})
def start_recording(name: str, options: opt.RecordingOptions) -> records.RecordingState:
    """Start keeping a model's predictions."""
    return service().records.start(name, options)


@RECORDS.route("GET", "/models/<name>/recording")
def read_recording(name: str) -> records.RecordingState:
    """Whether they are kept, and how many."""
    return service().records.state(name)


@RECORDS.route("DELETE", "/models/<name>/recording")
def stop_recording(name: str) -> None:
    """Stop recording, and erase every record."""
    service().store.refs(name)
    service().records.stop(name)


@RECORDS.route("GET", "/models/<name>/predictions", answers={200: {_CSV: TEXT, _PARQUET: FILE}})
def export_records(name: str, options: opt.RecordsOptions) -> Reply:
    """The records, with their outcomes, as a file."""
    path = g.cleanup.enter_context(Scratch(service().settings.state_dir)).path / "answer"
    rows = service().records.run(record_tasks.export_records, name, path, options)
    headers = [(b"x-rows", b"%d" % rows), attachment(f"{name}-predictions.{options.format}")]
    return file_reply(path, _CSV if options.format == "csv" else _PARQUET, headers)


@RECORDS.route("GET", "/models/<name>/predictions/<text:id>")
def read_records(name: str, id: str) -> records.RecordsOfId:
    """What was answered under an id."""
    return service().records.run(record_tasks.find_records, name, id)


@RECORDS.route("DELETE", "/models/<name>/predictions/<text:id>")
def erase_records(name: str, id: str) -> None:
    """Erase the records of an id."""
    service().records.run(record_tasks.erase_records, name, id)


@RECORDS.route(
    "POST",
    "/models/<name>/outcomes",
    table=Outcomes,
    example={"rows": [{"id": "order-17", "outcome": "male"}]},
)
def post_outcomes(name: str, upload: Upload, options: opt.OutcomeOptions) -> records.PostedOutcomes:
    """Join real outcomes to recorded predictions.

    An outcome that is sent again corrects the first.
    """
    return service().records.run(record_tasks.post_outcomes, name, upload.path, options)


@RECORDS.route("GET", "/models/<name>[/versions/<ref>]/performance")
def performance(version: Version, options: opt.PerformanceOptions) -> records.Performance:
    """Measure a version on real outcomes."""
    return service().records.performance(version, options)


# Export and import

EXCHANGE = Group("Export and import")
_EXAMPLE_DESCRIPTION = {
    "target": "sex",
    "positive": "male",
    "negative": "female",
    "features": [{"name": name} for name in PERSON],
    "intercept": -41.5,
    "coefficients": {"age": 0.0, "weight": 0.1, "height": 0.2},
}


class Export(TypedDict):
    """A version as the registry stores it."""

    format: int
    """The number of the stored format."""
    checksum: str
    """Of the document's values."""
    document: JsonObject
    """The version document."""


@EXCHANGE.route(
    "GET",
    "/models/<name>[/versions/<ref>]/export",
    has_large_answer=True,
    answers={200: {JSON: Export, "text/plain": TEXT, "text/csv": TEXT, BYTES: FILE}},
)
def export(name: str, version: Version, options: opt.ExportOptions) -> Reply:
    """Take a version out."""
    content, media_type, extension = render(version, options)
    headers = [(b"content-type", media_type), attachment(f"{name}-{version.version}.{extension}")]
    return Reply(200, content, headers)


@EXCHANGE.route(
    "POST",
    "/models/<name>/import",
    body={JSON: Description | Export},
    example=_EXAMPLE_DESCRIPTION,
    answers=_CREATED,
    model=_SCRATCH,
)
def import_model(name: str, upload: Upload, options: opt.ImportOptions) -> Reply:
    """Bring in an export, or a model fitted elsewhere."""
    check_model_name(name)
    draft = service().run_on_file(tasks.read_import, upload.path)
    return _created(releases.publish(service().store, name, draft, "import", options.force))
