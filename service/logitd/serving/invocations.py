"""MLflow's scoring protocol: a data frame in one of four forms, and a list of predictions."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from logitd.errors import Invalid
from logitd.model.version import Version
from logitd.options import Value
from logitd.phrases import listing, quote
from logitd.scoring.answers import encode, extra_columns, keys_of
from logitd.scoring.columns import Vector, as_json_values
from logitd.scoring.rows import PlainRows, Rows, read_rows, transpose
from logitd.scoring.scorer import Scorer
from logitd.serving import frames
from logitd.serving.frames import JsonList, Parameters, Reader, Scores
from logitd.serving.predictor import Answer, Predictor

_FORMS = ("dataframe_split", "dataframe_records", "instances", "inputs")
_PLAIN_ROWS = [PlainRows(form, beside=["params"]) for form in _FORMS[1:]]
ADVICE = f"Send CSV, or a JSON object with exactly one of {listing(_FORMS)}."


class InvocationParams(Parameters):
    output: Literal["outcome", "probability", "score"] = "outcome"
    """The target's own values, as MLflow's classifiers give, the probability, or the score."""

    def check(self, version: Version) -> None:
        if self.output == "score" and version.points is None:
            detail = f"Version {version.version} has no score. Revise it with points=600."
            raise Invalid.about("output", "invalid_option", detail)


class Split(TypedDict):
    columns: NotRequired[Annotated[list[str | int], Field(fail_fast=True)] | None]
    """The columns' names."""
    data: JsonList
    """A list of values for each row."""


class Invocation(TypedDict, total=False):
    """Exactly one of the four forms of a table."""

    dataframe_split: Split
    """As pandas' `to_dict("split")`."""
    dataframe_records: JsonList
    """A list of objects."""
    instances: JsonList | dict[str, Any]
    """A list of objects, a list of lists, or an object of columns."""
    inputs: JsonList | dict[str, Any]
    """The same."""
    params: InvocationParams | None
    """Options, which may also be in the query."""


class InvocationAnswer(TypedDict):
    predictions: Sequence[Value]
    """One for each row."""
    ids: NotRequired[Sequence[Value]]
    """Each row's id, while the model is recorded or with `id_column`."""


def invoke(predictor: Predictor, body: bytes, query: InvocationParams) -> Answer:
    predictor.admit_json(body := body.removeprefix(BOM_UTF8))
    read, params = _decode(predictor.scorer, body, query)

    def score(chosen: Predictor, rows: Rows) -> Answer:
        params.check(chosen.version)  # before any row is counted or recorded
        return answer(
            [frames.score_frame(chosen, rows, params.for_predicting)], chosen.version, params
        )

    return frames.answer_frame(predictor, read, score)


def answer(parts: Iterable[Scores], version: Version, params: InvocationParams) -> Answer:
    params.check(version)
    predictions: list[Value] = []
    ids: list[Value] = []
    for part in parts:
        if params.output == "probability":
            predictions += part.probabilities.tolist()
        elif params.output == "score":
            assert part.scores is not None
            predictions += part.scores.tolist()
        else:
            predictions += map(version.outcomes.__getitem__, part.labels.tolist())
        if part.ids:
            ids += part.ids.listed(len(part.labels))
    document: InvocationAnswer = {"predictions": predictions}
    if ids:
        document["ids"] = ids
    return Answer(version, encode(document) + b"\n")


def _decode(
    served: Scorer, body: bytes, query: InvocationParams
) -> tuple[Reader, InvocationParams]:
    for form in _PLAIN_ROWS if len(body) >= PlainRows.fewest_bytes and not query.id_column else ():
        if read := form.read(served, body):
            rows, beside = read
            params = frames.with_query(
                query, frames.read_message(Invocation, beside, ADVICE).get("params")
            )
            if not params.id_column and len(rows.vectors[0]) > 1:  # which no canary reads
                return lambda _: rows, params  # noqa: B023
    request = frames.read_message(Invocation, frames.parse_with_arrays(body), ADVICE)
    params = frames.with_query(query, request.pop("params", None))
    if len(request) != 1:
        raise Invalid("invalid_request", f"{ADVICE} The body has {listing(request) or 'none'}.")
    return _reader(served, request, params), params


def _reader(served: Scorer, request: Invocation, params: InvocationParams) -> Reader:
    """MLflow lets most forms hold rows or columns, with names or without, so the shape decides."""
    split, header = request.get("dataframe_split"), None
    content: Any = split["data"] if split else next(iter(request.values()))
    if isinstance(content, dict):
        columns = [c if isinstance(c, list | np.ndarray) else [c] for c in content.values()]
        columns = [c.tolist() if isinstance(c, np.ndarray) and c.ndim > 1 else c for c in columns]
        return partial(_select, list(content), columns, frames.id_index(params, list(content)))
    if not len(content):
        return partial(read_rows, rows=[])
    if split:
        header = split.get("columns")
    elif isinstance(content[0], dict):
        options = params.for_predicting
        id_key, _ = extra_columns(served, options, keys_of(content), is_recorded=False)
        return partial(read_rows, rows=content, id_key=id_key)
    elif not isinstance(content[0], list | np.ndarray):  # one row, or the column of a lone input
        cells = as_json_values(content)
        content = [cells] if len(served.names) > 1 else [[cell] for cell in cells]
    return _from_lists(served, content, header, params)


def _from_lists(
    served: Scorer, rows: Vector, header: list[str | int] | None, params: InvocationParams
) -> Reader:
    width = len(header or (rows[0] if isinstance(rows[0], list | np.ndarray) else served.names))
    if isinstance(rows, np.ndarray) and rows.shape[1:] == (width,):
        columns: Sequence[Vector] = list(rows.T)
    else:
        _check_widths(lists := rows if isinstance(rows, list) else rows.tolist(), width)
        columns = transpose(lists, width)
    sent = list(map(str, header or ()))
    # pandas numbers the columns of a frame that was made from a bare array.
    unnamed = not header or (header == list(range(width)) and not set(served.names) <= set(sent))
    names = frames.by_position(served, width) if unnamed else sent
    return partial(_select, names, columns, frames.id_index(params, sent))


def _select(names: list[str], columns: Sequence[Vector], ids: int | None, scorer: Scorer) -> Rows:
    inputs = [columns[at] for at in frames.by_name(scorer, names)]
    return Rows(inputs, None if ids is None else as_json_values(columns[ids]))


def _check_widths(rows: list[Any], width: int) -> None:
    if set(map(type, rows)) == {list} and set(map(len, rows)) == {width}:
        return
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != width:
            detail = f"Row {number:,} is {quote(row)}. Each must be a list of {width} values."
            raise Invalid("invalid_row", detail)
