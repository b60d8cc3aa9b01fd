"""A file that a page sends once and then uses several times: to look at it, and to train on it.

It is kept in a scratch directory, where every worker finds it. The worker that received it holds
that directory until the file is discarded or has grown old.
"""

import re
import secrets
import threading
import time
from pathlib import Path

from flask import Blueprint, g

from logitd.errors import NotFound
from logitd.jobs.processes import tasks
from logitd.jobs.scratch import Scratch, sweep
from logitd.options import TrainOptions
from logitd.web.calls import Reply, json_reply, no_content
from logitd.web.pages.advice import for_the_form
from logitd.web.pages.rendering import for_script
from logitd.web.service import call, service
from logitd.web.uploads import Upload

blueprint = Blueprint("uploads", __name__)
_PREFIX = "kept-"
_FILE = "upload"
_KEPT_SECONDS = 3600
_MOST_KEPT = 8


@blueprint.post("/ui/uploads")
@for_script
def keep() -> Reply:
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
    found = service().run_on_file(tasks.preview, KeptUpload(id).path, call().options(TrainOptions))
    return json_reply({**found, "notes": [for_the_form(note.message) for note in found["notes"]]})


@blueprint.delete("/ui/uploads/<id>")
@for_script
def discard(id: str) -> Reply:
    (KeptUpload(id).directory / _FILE).unlink(missing_ok=True)
    return no_content()


class KeptUpload:
    def __init__(self, upload_id: str) -> None:
        scratch: Scratch = g.cleanup.enter_context(Scratch(service().settings.state_dir))
        gone = NotFound("not_found", "The server no longer has the file. Choose it again.")
        if not re.fullmatch(f"{_PREFIX}[0-9a-f]{{32}}", upload_id):
            raise gone
        self.directory = scratch.path.with_name(upload_id)
        self.path: Path = scratch.path / _FILE
        """A link of this request's own, which a task may take over or write beside."""
        try:
            self.path.hardlink_to(self.directory / _FILE)
        except FileNotFoundError:
            raise gone from None


def _hold(scratch: Scratch) -> None:
    deadline = time.monotonic() + _KEPT_SECONDS
    with scratch:
        while (scratch.path / _FILE).exists() and time.monotonic() < deadline:
            time.sleep(1)
