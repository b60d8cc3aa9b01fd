"""The way in: signing in, the list of models, and the form that trains one."""

import re
import secrets
import threading
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from flask import g, redirect, request, send_from_directory, url_for
from werkzeug import Response

from logitd.disk import Scratch, locked, sweep
from logitd.documents import dump_json
from logitd.errors import Conflict, Forbidden, NotFound, Problem, Unauthenticated, Unavailable
from logitd.jobs.processes import tasks
from logitd.jobs.queue import Job
from logitd.model.spelling import fold
from logitd.model.version import Summary
from logitd.options import NA_VALUES, Page, TrainOptions, from_query
from logitd.phrases import quote
from logitd.registry.refs import LIVE, Refs, check_model_name
from logitd.registry.releases import ModelEntry, list_models, read_summary
from logitd.web.access import SESSION_SECONDS, Access, require_same_site
from logitd.web.calls import Reply, json_reply
from logitd.web.pages import rendering
from logitd.web.pages.rendering import FOR_SCRIPTS, PAGES, Pager, curl, render, see_page
from logitd.web.pages.wording import for_the_form
from logitd.web.routing import JsonObject
from logitd.web.service import call, service
from logitd.web.uploads import Upload

_PREFIX = "kept-"
_FILE = "upload"
_KEPT_SECONDS = 3600
_MOST_KEPT = 8
_LOCAL_PATH = re.compile(r"/(?!/)[^\\\x00-\x20\x7f]*")


@PAGES.route("GET", "/")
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


@PAGES.route("GET", "/ui", "/ui/", "/ui/models")
def start() -> Response:
    return redirect(url_for("pages.models"))


@PAGES.route("GET", "/ui/<path:rest>")
def unknown() -> Reply:
    raise NotFound("not_found", f"There is no page {quote(request.path)}.")


@FOR_SCRIPTS.route("GET", "/ui/static/<path:filename>", access=Access.OPEN)
def static(filename: str) -> Response:
    return send_from_directory("pages/static", filename)


# Trading the token for a cookie, and giving the cookie up


@PAGES.route("GET", "/ui/sign-in", access=Access.OPEN)
def sign_in_form() -> Reply | Response:
    if not service().access_control.needs_token:
        return redirect(request.script_root + _destination(), 303)
    return render("sign_in", destination=_destination())


@PAGES.route("POST", "/ui/sign-in", access=Access.OPEN)
def sign_in() -> Reply | Response:
    require_same_site(call())
    control, token = service().access_control, request.form.get("token", "")
    try:
        bearer = {b"authorization": b"Bearer " + token.encode()}
        control.check(call()._replace(headers=bearer), Access.ADMIN)
    except Unauthenticated:
        return render("sign_in", 401, destination=_destination(), fault="That is not the token.")
    except Forbidden as problem:
        return render("sign_in", 403, destination=_destination(), fault=problem.detail)
    response = redirect(request.script_root + _destination(), 303)
    if control.sessions:
        response.set_cookie(
            control.sessions.cookie,
            control.sessions.issue(),
            max_age=SESSION_SECONDS,
            secure=rendering.is_https(),
            httponly=True,
            samesite="Lax",
        )
    return response


@PAGES.route("POST", "/ui/sign-out", access=Access.OPEN)
def sign_out() -> Response:
    require_same_site(call())
    response = see_page("sign_in_form")
    if sessions := service().access_control.sessions:
        response.delete_cookie(sessions.cookie, secure=rendering.is_https())
    return response


def _destination() -> str:
    """Where the person was going, if that is on this server."""
    wanted = request.values.get("next", "")
    return wanted if _LOCAL_PATH.fullmatch(wanted) else "/"


# The file that the training form has chosen


@FOR_SCRIPTS.route("POST", "/ui/uploads")
def keep_upload(upload: Upload) -> Reply:
    settings = service().settings
    received = upload.path
    scratch = Scratch(settings.state_dir, f"{_PREFIX}{time.time_ns():016x}{secrets.token_hex(8)}")
    try:
        received.rename(scratch.path / _FILE)
    finally:
        threading.Thread(target=_hold, args=(scratch,), daemon=True).start()
    for oldest in sweep(settings.state_dir, _PREFIX)[:-_MOST_KEPT]:
        (scratch.path.with_name(oldest) / _FILE).unlink(missing_ok=True)
    return json_reply({"id": scratch.path.name}, 201)


@FOR_SCRIPTS.route("GET", "/ui/uploads/<id>")
def preview(id: str, options: TrainOptions) -> JsonObject:
    found = service().run_on_file(tasks.preview, _KeptUpload(id).path, options)
    notes = [for_the_form(note.message) for note in found["notes"]]
    error = _for_the_script(found["problem"]) if found["problem"] else None
    return {"sheets": found["sheets"], "columns": found["columns"], "notes": notes, "error": error}


@FOR_SCRIPTS.route("DELETE", "/ui/uploads/<id>")
def discard_upload(id: str) -> None:
    (_KeptUpload(id).directory / _FILE).unlink(missing_ok=True)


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


@FOR_SCRIPTS.route("GET", "/ui/name")
def check_name() -> JsonObject:
    refs = service().store.find_refs(request.args.get("model", ""))
    if refs is None or not refs.ranges:
        return {"taken": False, "message": "A new model. It serves once it is trained."}
    prospect = _prospect(refs, request.args.get("target", ""))
    message = f"This name is taken, so the result becomes a new version of that model. {prospect}"
    return {"taken": True, "message": message}


@FOR_SCRIPTS.route("POST", "/ui/uploads/<id>/train")
def start_training(id: str) -> JsonObject:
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


@FOR_SCRIPTS.route("GET DELETE", "/ui/jobs/<id>")
def follow_job(id: str) -> JsonObject:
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


def _shown(job: Job) -> JsonObject:
    shown = job.model_dump(exclude={"error"})
    if job.error:
        shown["error"] = _for_the_script(Problem.from_dict(job.error))
    if job.result:
        shown["report"] = url_for("pages.report", name=job.model, ref=job.result.version)
    return shown


def _for_the_script(problem: Problem) -> dict[str, object]:
    return problem.reworded(rendering.in_page_words(problem)).to_dict()
