"""MLflow's scoring protocol. A model's path is the base URL."""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, NotRequired

import numpy as np
from flask import Blueprint
from typing_extensions import TypedDict

from logitd.documents import Data
from logitd.errors import Invalid, Problem, listing, quote
from logitd.model.version import Version
from logitd.options import Value
from logitd.scoring.scorer import Scorer
from logitd.web.access import Access
from logitd.web.calls import Call, Reply, json_reply
from logitd.web.context import call, service, version_route
from logitd.web.policy import Policy
from logitd.web.protocols.frames import Cells, Scores, Scoring, by_name, by_place
from logitd.web.protocols.messages import BOM, Parameters, error_reply, read_message, with_query
from logitd.web.routes.predictions import version_headers
from logitd.web.service import Service
from logitd.web.uploads import Upload

blueprint = Blueprint("mlflow", __name__)

_FORMS = ("dataframe_split", "dataframe_records", "instances", "inputs")
_ADVICE = f"Send CSV, or a JSON object with exactly one of {listing(_FORMS)}."
_ERROR_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    429: "REQUEST_LIMIT_EXCEEDED",
    503: "TEMPORARILY_UNAVAILABLE",
}


class InvocationParams(Parameters):
    output: Literal["outcome", "probability"] = "outcome"
    """The target's own values, as a classifier under MLflow gives, or the positive one's chance."""


class Split(TypedDict):
    columns: NotRequired[list[str | int] | None]
    data: list[Any]


class Invocation(TypedDict, total=False):
    """Exactly one of the four forms of a table."""

    dataframe_split: Split
    dataframe_records: list[Any]
    instances: list[Any] | dict[str, Any]
    inputs: list[Any] | dict[str, Any]
    params: InvocationParams | None


class InvocationAnswer(TypedDict):
    predictions: Sequence[Value]


class InvocationError(Data):
    error_code: str
    message: str


def _refusal(problem: Problem, status: int) -> Reply:
    code = _ERROR_CODES.get(status, "BAD_REQUEST" if status < 500 else "INTERNAL_ERROR")
    return error_reply(InvocationError(error_code=code, message=problem.detail), status)


def _invoke_json(
    service: Service, call: Call, body: bytes, name: str, ref: str | None = None
) -> Reply | None:
    """None if the body is a file."""
    if not body[:1024].removeprefix(BOM).lstrip().startswith(b"{"):
        return None
    scorer, request = service.store.scorer(name, ref), read_message(Invocation, body, _ADVICE)
    params = with_query(call, InvocationParams, request.pop("params", None))
    if len(request) != 1:
        raise Invalid("invalid_request", f"{_ADVICE} The body has {listing(request) or 'none'}.")
    return _reply(_score(Scoring(service, scorer, params), request), scorer.version, params)


@version_route(blueprint, "POST", "/invocations")
@Policy(Access.PREDICT, _invoke_json, _refusal)
def invoke(name: str, ref: str | None = None) -> Reply:
    upload = Upload(service().settings)
    if reply := _invoke_json(service(), call(), upload.read(), name, ref):
        return reply
    scorer, params = service().store.scorer(name, ref), upload.options(InvocationParams)
    scoring = Scoring(service(), scorer, params)
    answer = service().run_on_file(
        "predict", upload.path, scorer.version, scoring.options, as_json=False, is_file=True
    )
    if answer["is_json"]:  # it was a request in our own form
        raise Invalid("invalid_request", _ADVICE)
    return _reply(scoring.counted(_read_scores(Path(answer["path"]))), scorer.version, params)


@version_route(blueprint, "GET", "/ping")
@Policy(Access.PREDICT, on_error=_refusal)
def ping(name: str, ref: str | None = None) -> Reply:
    return json_reply(
        {"status": "ok"}, 200, version_headers(service().store.scorer(name, ref).version)
    )


@version_route(blueprint, "GET", "/health")
@Policy(Access.PREDICT, on_error=_refusal)
def health(name: str, ref: str | None = None) -> Reply:
    return ping(name, ref)


def _score(scoring: Scoring, request: Invocation) -> Scores:
    """MLflow lets most forms hold rows or columns, with names or without, so the shape decides."""
    scorer = scoring.scorer
    if split := request.get("dataframe_split"):
        return scoring.of_columns(_transposed(scorer, split["data"], split.get("columns")))
    (content,) = request.values()
    if isinstance(content, dict):
        columns = [content[key] for key in scorer.keys_in(content)]
        return scoring.of_columns([c if isinstance(c, list) else [c] for c in columns])
    assert isinstance(content, list)
    if not content or isinstance(content[0], dict):
        return scoring.of_rows(content)
    if not isinstance(content[0], list):  # a vector: one row, or the column of a lone input
        content = [content] if len(scorer.names) > 1 else [[cell] for cell in content]
    return scoring.of_columns(_transposed(scorer, content, None))


def _transposed(scorer: Scorer, rows: list[Any], header: list[str | int] | None) -> list[Cells]:
    """The cells of each of the model's inputs."""
    if not rows:
        return [[] for _ in scorer.names]
    width = len(header or (rows[0] if isinstance(rows[0], list) else scorer.names))
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != width:
            detail = f"Row {number:,} is {quote(row)}. Each must be a list of {width} values."
            raise Invalid("invalid_row", detail)
    names = list(map(str, header or ()))
    # pandas numbers the columns of a frame that was made from a bare array.
    unnamed = not header or (header == list(range(width)) and not set(scorer.names) <= set(names))
    places = by_place(scorer, width) if unnamed else by_name(scorer, names)
    return [list(map(itemgetter(place), rows)) for place in places]


def _read_scores(path: Path) -> Scores:
    """From the answer to a file, whose columns are probability,label,outcome,warnings,error."""
    read = partial(
        np.loadtxt, path, comments=None, delimiter=",", quotechar='"', skiprows=1, encoding="utf-8"
    )
    errors = read(object, usecols=4, ndmin=1)
    if len(failed := np.flatnonzero(errors)):
        raise Invalid("invalid_feature", f"In row {failed[0] + 1:,}, {errors[failed[0]]}")
    probabilities, labels = read(usecols=(0, 1), ndmin=2, unpack=True)
    return Scores(probabilities.tolist(), labels.astype(np.uint8).tolist())


def _reply(scores: Scores, version: Version, params: InvocationParams) -> Reply:
    outcomes = (version.negative, version.positive)
    answer: InvocationAnswer = {
        "predictions": scores.probabilities
        if params.output == "probability"
        else [outcomes[label] for label in scores.labels]
    }
    return json_reply(answer, 200, version_headers(version))
