"""What the training form's script asks: what a name would do, and to start and follow a job."""

from contextlib import suppress

from flask import Blueprint, request, url_for

from logitd.disk import locked
from logitd.errors import Conflict, NotFound, Problem, Unavailable
from logitd.jobs.queue import Job
from logitd.model.spelling import fold
from logitd.options import TrainOptions, from_query
from logitd.registry.refs import LIVE, Refs, check_model_name
from logitd.registry.summaries import read_summary
from logitd.web.calls import Reply, json_reply
from logitd.web.pages.rendering import for_script, in_page_words
from logitd.web.pages.uploads import KeptUpload
from logitd.web.service import service

blueprint = Blueprint("training", __name__)


@blueprint.get("/ui/name")
@for_script
def check_name() -> Reply:
    refs = service().store.find_refs(request.args.get("model", ""))
    if refs is None or not refs.ranges:
        return json_reply({"taken": False, "message": "A new model. It serves once it is trained."})
    prospect = _prospect(refs, request.args.get("target", ""))
    message = f"This name is taken, so the result becomes a new version of that model. {prospect}"
    return json_reply({"taken": True, "message": message})


@blueprint.post("/ui/uploads/<id>/train")
@for_script
def start(id: str) -> Reply:
    """Asked twice, it gives the first job again, unless that one stored nothing."""
    name, jobs, upload = request.args.get("model", ""), service().jobs, KeptUpload(id)
    check_model_name(name)
    last_job = upload.directory / "job"
    with locked(last_job):
        with suppress(NotFound):
            if (job := jobs.get(last_job.read_text())).error is None:
                return _shown(job)
        options = from_query(TrainOptions, request.form.items(multi=True))
        job, _ = jobs.submit(name, upload.path, options)
        last_job.write_text(job.id)
    return _shown(job)


@blueprint.route("/ui/jobs/<id>", methods=["GET", "DELETE"])
@for_script
def follow(id: str) -> Reply:
    """A cancellation that comes too late is answered with how the job did end."""
    if request.method == "DELETE":
        with suppress(Conflict):
            service().jobs.cancel(id)
    return _shown(service().jobs.get(id))


def _prospect(refs: Refs, target: str) -> str:
    """Whether a new version would serve."""
    if LIVE in refs.aliases:
        return f"Version {refs.served} is live, and goes on serving until you promote another."
    with suppress(Unavailable):
        served = read_summary(service().store, refs.model, refs.served, check_content=False)
        if target and fold(target) != fold(served.target):
            return f"It will be held back, as version {refs.served} predicts “{served.target}”."
    return f"It serves at once in place of version {refs.served}, unless that would break callers."


def _shown(job: Job) -> Reply:
    shown = job.model_dump(exclude={"error"})
    if job.error:
        problem = Problem.from_dict(job.error)
        shown["error"] = job.error | {"detail": in_page_words(problem)}
    if job.result:
        shown["report"] = url_for("pages.report.report", name=job.model, ref=job.result.version)
    return json_reply(shown)
