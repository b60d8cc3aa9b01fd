"""Training, measuring versions on a labelled table, and the jobs that train."""

from contextlib import suppress

from flask import Blueprint, request

from logitd.documents import Data
from logitd.errors import NotFound, Problem, status_of
from logitd.jobs.processes import tasks
from logitd.jobs.queue import Job
from logitd.model.evaluation import Comparison, Evaluation
from logitd.options import CompareOptions, EvaluateOptions, Page, TrainOptions
from logitd.registry.refs import check_model_name
from logitd.registry.releases import VersionAnswer
from logitd.web.calls import Reply, json_reply, problem_document, version_headers
from logitd.web.routing import (
    JSON,
    PERSON,
    SCRATCH,
    TABLE,
    TABLE_FORMATS,
    Operation,
    Row,
    Tag,
    gives,
    version_route,
)
from logitd.web.service import call, service
from logitd.web.uploads import Upload

blueprint = Blueprint("training", __name__)


_EXAMPLE_ROWS = [
    PERSON | {"sex": "male"},
    {"age": 64, "weight": 57, "height": 165, "sex": "female"},
    {"age": 76, "weight": 72, "height": 170, "sex": "male"},
    {"age": 29, "weight": 74, "height": 173, "sex": "female"},
]


class TrainingRows(TrainOptions):
    rows: list[Row] = []
    """The table. Left out with `source` or `recorded`."""


class LabelledRows(EvaluateOptions):
    rows: list[Row] = []
    """Each has the inputs and the target. Left out with `recorded`."""


class ComparedRows(CompareOptions):
    rows: list[Row] = []
    """Each has both versions' inputs, and for a verdict the target. Left out with `recorded`."""


class JobList(Data):
    jobs: list[Job]
    """The newest first."""
    total: int
    """How many jobs there are, on all pages."""


def created(version: VersionAnswer) -> Reply:
    location = f"{request.script_root}/models/{version.model}/versions/{version.version}"
    return json_reply(version, 201, [(b"location", location.encode())])


def _shown(job: Job) -> Job:
    """The job, with its error in the shape that every error has."""
    if job.error is None:
        return job
    problem = Problem.from_dict(job.error)
    return job.model_copy(update={"error": problem_document(problem, status_of(problem))})


@blueprint.post("/models/<name>/train")
@Operation(
    Tag.TRAINING,
    "Fit and store the next version",
    {201: {JSON: VersionAnswer}, 202: {JSON: Job}},
    query=TrainOptions,
    body={JSON: TrainingRows | list[Row]} | TABLE,
    example={"target": "sex", "rows": _EXAMPLE_ROWS},
    headers={"Prefer": "`respond-async` gives 202 and a job, without waiting for the fit."},
    notes=TABLE_FORMATS,
    model=SCRATCH,
)
def train(name: str) -> Reply:
    check_model_name(name)
    upload = Upload()
    job, version = service().jobs.submit(name, upload.path, upload.options(TrainOptions))
    if "respond-async" not in request.headers.get("Prefer", "").lower():
        return created(version.result())
    location = f"{request.script_root}/jobs/{job.id}"
    headers = [(b"location", location.encode()), (b"preference-applied", b"respond-async")]
    return json_reply(job, 202, headers)


@version_route(blueprint, "POST", "/evaluate")
@Operation(
    Tag.TRAINING,
    "Measure a version on a labelled table",
    gives(Evaluation),
    query=EvaluateOptions,
    body={JSON: LabelledRows | list[Row]} | TABLE,
    example={"rows": _EXAMPLE_ROWS},
    notes=TABLE_FORMATS,
)
def evaluate(name: str, ref: str | None = None) -> Reply:
    version, upload = service().store.version(name, ref), Upload()
    evaluation = service().run_on_file(
        tasks.evaluate_version, upload.path, name, version.version, upload.options(EvaluateOptions)
    )
    return json_reply(evaluation, 200, version_headers(version))


@blueprint.post("/models/<name>/compare")
@Operation(
    Tag.TRAINING,
    "Score two versions on the same rows",
    gives(Comparison),
    query=CompareOptions,
    body={JSON: ComparedRows | list[Row]} | TABLE,
    example={"rows": _EXAMPLE_ROWS},
    notes=TABLE_FORMATS,
)
def compare(name: str) -> Reply:
    upload = Upload()
    return json_reply(service().compare(name, upload.path, upload.options(CompareOptions)))


@blueprint.get("/jobs")
@Operation(Tag.TRAINING, "List trainings", gives(JobList), query=Page)
def list_jobs() -> Reply:
    ids, jobs = service().jobs.ids(), []
    for job_id in ids[call().options(Page).span]:
        with suppress(NotFound):  # cleared since it was listed
            jobs.append(_shown(service().jobs.get(job_id)))
    return json_reply(JobList(jobs=jobs, total=len(ids)))


@blueprint.get("/jobs/<id>")
@Operation(Tag.TRAINING, "A training's state, progress and result", gives(Job))
def read_job(id: str) -> Reply:
    call().refuse_options()
    return json_reply(_shown(service().jobs.get(id)))


@blueprint.delete("/jobs/<id>")
@Operation(Tag.TRAINING, "Cancel a training", gives(Job))
def cancel_job(id: str) -> Reply:
    call().refuse_options()
    return json_reply(_shown(service().jobs.cancel(id)))
