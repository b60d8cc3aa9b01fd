"""Training, and the jobs that do it."""

from contextlib import suppress

from flask import Blueprint, request

from logitd.documents import Data
from logitd.errors import NotFound, Problem
from logitd.jobs.queue import Job
from logitd.options import Page, TrainOptions
from logitd.registry.answers import VersionAnswer
from logitd.registry.refs import check_model_name
from logitd.web.calls import Reply, json_reply, problem_document, status_of
from logitd.web.context import call, service
from logitd.web.uploads import Upload

blueprint = Blueprint("training", __name__)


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
def train(name: str) -> Reply:
    check_model_name(name)
    upload = Upload()
    job, version = service().jobs.submit(name, upload.path, upload.options(TrainOptions))
    if "respond-async" not in request.headers.get("Prefer", "").lower():
        return created(version.result())
    location = f"{request.script_root}/jobs/{job.id}"
    headers = [(b"location", location.encode()), (b"preference-applied", b"respond-async")]
    return json_reply(job, 202, headers)


@blueprint.get("/jobs")
def list_jobs() -> Reply:
    ids, jobs = service().jobs.ids(), []
    for job_id in ids[call().options(Page).span]:
        with suppress(NotFound):  # cleared since it was listed
            jobs.append(_shown(service().jobs.get(job_id)))
    return json_reply(JobList(jobs=jobs, total=len(ids)))


@blueprint.get("/jobs/<id>")
def read_job(id: str) -> Reply:
    call().refuse_options()
    return json_reply(_shown(service().jobs.get(id)))


@blueprint.delete("/jobs/<id>")
def cancel_job(id: str) -> Reply:
    call().refuse_options()
    return json_reply(_shown(service().jobs.cancel(id)))
