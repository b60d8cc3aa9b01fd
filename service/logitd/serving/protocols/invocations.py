"""MLflow's scoring protocol: a data frame in one of four forms, and a list of predictions."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from logitd.errors import Invalid
from logitd.model.version import Version
from logitd.options import Value
from logitd.phrases import listing, quote
from logitd.scoring.columns import picker, transpose
from logitd.scoring.json_answers import encode
from logitd.scoring.plain_rows import PlainRows
from logitd.serving.predictor import Predictor
from logitd.serving.protocols.arrays import parse_with_arrays
from logitd.serving.protocols.frames import (
    FrameRequest,
    Scores,
    Vector,
    by_name,
    by_place,
    id_place,
)
from logitd.serving.protocols.messages import JsonList, Parameters, read_message, with_query

_FORMS = ("dataframe_split", "dataframe_records", "instances", "inputs")
_PLAIN_ROWS = [PlainRows(form, beside=["params"]) for form in _FORMS[1:]]
ADVICE = f"Send CSV, or a JSON object with exactly one of {listing(_FORMS)}."


class InvocationParams(Parameters):
    output: Literal["outcome", "probability"] = "outcome"
    """The target's own values, as a classifier under MLflow gives, or the positive one's chance."""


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


def is_json(start: bytes) -> bool:
    return start[:1024].removeprefix(BOM_UTF8).lstrip().startswith(b"{")


def invoke(predictor: Predictor, body: bytes, query: InvocationParams) -> bytes:
    predictor.budget.parse(body := body.removeprefix(BOM_UTF8))
    for form in _PLAIN_ROWS:
        if not query.id_column and (read := form.read(predictor.scorer, body)):
            params = with_query(query, read_message(Invocation, read[1], ADVICE).get("params"))
            if not params.id_column:
                scores = FrameRequest(predictor, params.for_predicting()).score_columns(read[0])
                return answer([scores], predictor.version, params)
    request = read_message(Invocation, parse_with_arrays(body), ADVICE)
    params = with_query(query, request.pop("params", None))
    if len(request) != 1:
        raise Invalid("invalid_request", f"{ADVICE} The body has {listing(request) or 'none'}.")
    scores = _score(FrameRequest(predictor, params.for_predicting()), request)
    return answer([scores], predictor.version, params)


def answer(parts: Iterable[Scores], version: Version, params: InvocationParams) -> bytes:
    predictions: list[Value] = []
    ids: list[Value] = []
    for part in parts:
        if params.output == "probability":
            predictions += part.probabilities.tolist()
        else:
            predictions += map(version.outcomes.__getitem__, part.labels.tolist())
        if part.ids:
            ids += part.ids.listed(len(part.labels))
    document: InvocationAnswer = {"predictions": predictions}
    if ids:
        document["ids"] = ids
    return encode(document) + b"\n"


def _score(frame: FrameRequest, request: Invocation) -> Scores:
    """MLflow lets most forms hold rows or columns, with names or without, so the shape decides."""
    scorer = frame.predictor.scorer
    if split := request.get("dataframe_split"):
        return _score_lists(frame, split["data"], split.get("columns"))
    content: Any = next(iter(request.values()))
    if isinstance(content, dict):
        frame.predictor.budget.spend(2 * len(content))
        columns = [c if isinstance(c, list | np.ndarray) else [c] for c in content.values()]
        columns = [c.tolist() if isinstance(c, np.ndarray) and c.ndim > 1 else c for c in columns]
        ids = id_place(frame.options, list(content))
        inputs = [columns[place] for place in by_name(scorer, list(content))]
        return frame.score_cells(inputs, None if ids is None else columns[ids])
    if not len(content) or isinstance(content[0], dict):
        return frame.score_rows(content)
    if not isinstance(content[0], list | np.ndarray):  # one row, or the column of a lone input
        cells = content if isinstance(content, list) else content.tolist()
        content = [cells] if len(scorer.names) > 1 else [[cell] for cell in cells]
    return _score_lists(frame, content, None)


def _score_lists(frame: FrameRequest, rows: Vector, header: list[str | int] | None) -> Scores:
    scorer = frame.predictor.scorer
    if not len(rows):
        return frame.score_cells([[] for _ in scorer.names])
    width = len(header or (rows[0] if isinstance(rows[0], list | np.ndarray) else scorer.names))
    frame.predictor.budget.spend(2 * width + 0.3 * len(rows))
    if isinstance(rows, np.ndarray) and (rows.shape[1:] != (width,)):
        rows = rows.tolist()
    if isinstance(rows, list):
        _check_widths(rows, width)
    names = list(map(str, header or ()))
    # pandas numbers the columns of a frame that was made from a bare array.
    unnamed = not header or (header == list(range(width)) and not set(scorer.names) <= set(names))
    places = by_place(scorer, width) if unnamed else by_name(scorer, names)
    place = id_place(frame.options, names)
    if isinstance(rows, list) and len(rows) > 1:
        frame.predictor.budget.transpose(len(rows), len(places))
        columns = transpose(rows, picker(places), scorer.inputs)
        return frame.score_columns(columns, None if place is None else [r[place] for r in rows])
    cells = rows.T if isinstance(rows, np.ndarray) else [[cell] for cell in rows[0]]
    return frame.score_cells([cells[at] for at in places], None if place is None else cells[place])


def _check_widths(rows: list[Any], width: int) -> None:
    if set(map(type, rows)) == {list} and set(map(len, rows)) == {width}:
        return
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != width:
            detail = f"Row {number:,} is {quote(row)}. Each must be a list of {width} values."
            raise Invalid("invalid_row", detail)
