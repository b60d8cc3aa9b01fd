"""The home page: the list of models, the form that trains one, and what its script asks."""

import re
import secrets
import threading
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from flask import Blueprint, g, request, url_for

from logitd.disk import locked
from logitd.documents import dump_json
from logitd.errors import Conflict, NotFound, Problem, Unavailable
from logitd.jobs.processes import tasks
from logitd.jobs.queue import Job
from logitd.jobs.scratch import Scratch, sweep
from logitd.model.spelling import fold
from logitd.model.version import Summary
from logitd.options import NA_VALUES, Page, TrainOptions, from_query
from logitd.registry.listings import ModelEntry, list_models, read_summary
from logitd.registry.refs import LIVE, Refs, check_model_name
from logitd.web.calls import Reply, json_reply, no_content
from logitd.web.pages.rendering import Pager, curl, for_script, in_page_words, page, render
from logitd.web.pages.wording import for_the_form
from logitd.web.service import call, service
from logitd.web.uploads import Upload

blueprint = Blueprint("home", __name__)
_PREFIX = "kept-"
_FILE = "upload"
_KEPT_SECONDS = 3600
_MOST_KEPT = 8


@blueprint.get("/")
@page
def models() -> Reply:
    store = service().store
    pager = Pager("page", list_models(store, Page(limit=1)).total)
    entries = list_models(store, pager.from_start()).models
    return render(
        "home",
        models=[(entry, _served(entry)) for entry in entries],
        pager=pager,
        na_values=",".join(filter(None, NA_VALUES)),
        command=curl("/models/people/train?target=sex", "--data-binary", "@examples/people.csv"),
    )


def _served(entry: ModelEntry) -> Summary | None:
    """None if it is damaged."""
    if entry.serving:
        with suppress(Unavailable):
            return read_summary(service().store, entry.name, entry.serving, check_content=True)
    return None


# The file that the form has chosen


@blueprint.post("/ui/uploads")
@for_script
def keep_upload() -> Reply:
    settings = service().settings
    received = Upload().path
    scratch = Scratch(settings.state_dir, f"{_PREFIX}{time.time_ns():016x}{secrets.token_hex(8)}")
    try:
        received.rename(scratch.path / _FILE)
    finally:
        threading.Thread(target=_hold, args=(scratch,), daemon=True).start()
    for oldest in sweep(settings.state_dir, _PREFIX)[:-_MOST_KEPT]:
        (scratch.path.with_name(oldest) / _FILE).unlink(missing_ok=True)
    return json_reply({"id": scratch.path.name}, 201)


@blueprint.get("/ui/uploads/<id>")
@for_script
def preview(id: str) -> Reply:
    found = service().run_on_file(tasks.preview, _KeptUpload(id).path, call().options(TrainOptions))
    notes = [for_the_form(note.message) for note in found["notes"]]
    error = _for_the_script(found["problem"]) if found["problem"] else None
    return json_reply(
        {"sheets": found["sheets"], "columns": found["columns"], "notes": notes, "error": error}
    )


@blueprint.delete("/ui/uploads/<id>")
@for_script
def discard_upload(id: str) -> Reply:
    (_KeptUpload(id).directory / _FILE).unlink(missing_ok=True)
    return no_content()


class _KeptUpload:
    """A file that the form sends once and then uses several times: to look at it, and to train.

    It is kept in a scratch directory, where every worker finds it. The worker that received it
    holds that directory until the file is discarded or has grown old.
    """

    def __init__(self, upload_id: str) -> None:
        scratch: Scratch = g.cleanup.enter_context(Scratch(service().settings.state_dir))
        gone = NotFound("not_found", "The server no longer has the file. Choose it again.")
        if not re.fullmatch(f"{_PREFIX}[0-9a-f]{{32}}", upload_id):
            raise gone
        self.directory = scratch.path.with_name(upload_id)
        self.path: Path = scratch.path / _FILE
        """A link for this request alone, which a task may take over or write beside."""
        try:
            self.path.hardlink_to(self.directory / _FILE)
        except FileNotFoundError:
            raise gone from None


def _hold(scratch: Scratch) -> None:
    deadline = time.monotonic() + _KEPT_SECONDS
    with scratch:
        while (scratch.path / _FILE).exists() and time.monotonic() < deadline:
            time.sleep(1)


# Training on it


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
def start_training(id: str) -> Reply:
    """Asked twice for the same, it gives the first job again, unless that one stored nothing."""
    name, jobs, upload = request.args.get("model", ""), service().jobs, _KeptUpload(id)
    check_model_name(name)
    options = from_query(TrainOptions, request.form.items(multi=True))
    last_job = upload.directory / sha256(name.encode() + dump_json(options.given())).hexdigest()
    with locked(last_job):
        with suppress(NotFound):
            if (job := jobs.get(last_job.read_text())).error is None:
                return _shown(job)
        job, _ = jobs.submit(name, upload.path, options)
        last_job.write_text(job.id)
    return _shown(job)


@blueprint.route("/ui/jobs/<id>", methods=["GET", "DELETE"])
@for_script
def follow_job(id: str) -> Reply:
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
    return f"It serves at once in place of version {refs.served}, unless that would harm callers."


def _shown(job: Job) -> Reply:
    shown = job.model_dump(exclude={"error"})
    if job.error:
        shown["error"] = _for_the_script(Problem.from_dict(job.error))
    if job.result:
        shown["report"] = url_for("pages.report.report", name=job.model, ref=job.result.version)
    return json_reply(shown)


def _for_the_script(problem: Problem) -> dict[str, object]:
    return problem.reworded(in_page_words(problem)).to_dict()
