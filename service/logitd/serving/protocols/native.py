"""Our own JSON: `{"features": {...}}` for one row, and `{"rows": [...]}` for many."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from logitd.documents import parse_json
from logitd.errors import Invalid
from logitd.options import PredictOptions, merge
from logitd.phrases import listing, quote
from logitd.scoring.answers import extra_cells, heading
from logitd.scoring.batch import Batch
from logitd.scoring.json_answers import encode, encode_rows
from logitd.scoring.plain_rows import PlainRows
from logitd.scoring.scorer import Row
from logitd.serving.predictor import Predictor

REQUEST_KEYS = {"features", "rows"}
PLAIN_ROWS = PlainRows("rows", beside=["threshold", "on_unknown", "explain", "interval"])
_LONGEST_USUAL_ROW = 16 * 1024  # the work on a longer one is reckoned first


class Answer(NamedTuple):
    body: bytes
    rows: int


def answer_body(predictor: Predictor, body: bytes, query: PredictOptions) -> bytes:
    if len(body) > PLAIN_ROWS.fewest_bytes:
        predictor.budget.parse(body)
        if answer := answer_plain_rows(predictor, body, query):
            return answer.body
    is_usual = len(body) < _LONGEST_USUAL_ROW and not (query.keep or query.id_column)
    if is_usual and (row := predictor.scorer.usual_row.parse(body)):
        return encode(predictor.predict_row(row, query, query.id)) + b"\n"
    return answer_document(predictor, parse_json(body), query).body


def answer_plain_rows(predictor: Predictor, body: bytes, query: PredictOptions) -> Answer | None:
    """Much sooner than `answer_document`. None if the body needs that."""
    if query.keep or query.id_column or not (read := PLAIN_ROWS.read(predictor.scorer, body)):
        return None
    columns, beside = read
    options = merge(query, beside)
    return _answer_batch(predictor, predictor.score(columns, options), options, None, {})


def answer_document(predictor: Predictor, document: Any, query: PredictOptions) -> Answer:
    content = _take_content(document, predictor.scorer.names)
    options = merge(query, document)
    if isinstance(content, dict):
        return Answer(_answer_row(predictor, content, options), 1)
    columns, malformed = predictor.read_rows(content)
    predictor.budget.spend(len(content) * sum(0.2 + 0.002 * len(name) for name in options.keep))
    batch = predictor.score(columns, options, malformed)
    ids, kept = extra_cells(content, options, predictor.is_recorded)
    return _answer_batch(predictor, batch, options, ids, kept)


def _take_content(document: Any, names: list[str]) -> dict[str, Any] | list[Any]:
    """The row or the rows. What is left in the document are options."""
    keys = document.keys() & REQUEST_KEYS if isinstance(document, dict) else ()
    if len(keys) != 1:
        sent = listing(document) or "no key" if isinstance(document, dict) else quote(document)
        raise Invalid(
            "invalid_request",
            'Send one row as {"features": {...}} or many as {"rows": [{...}]}, with the inputs '
            f"{listing(names)}. The body has {sent}.",
        )
    (key,) = keys
    content: dict[str, Any] | list[Any] = document.pop(key)
    if not isinstance(content, dict if key == "features" else list):
        shape = "an object of values by name" if key == "features" else "a list of objects"
        raise Invalid("invalid_request", f"{key} must be {shape}, not {quote(content)}.")
    return content


def _answer_row(predictor: Predictor, row: Row, options: PredictOptions) -> bytes:
    predictor.budget.read_row(row)
    ids, kept = extra_cells([row], options, predictor.is_recorded)
    answer = predictor.predict_row(row, options, ids[0] if ids else options.id)
    return encode({name: cell for name, (cell,) in kept.items()} | answer) + b"\n"


def _answer_batch(
    predictor: Predictor,
    batch: Batch,
    options: PredictOptions,
    ids: Sequence[Any] | None,
    kept: Mapping[str, Sequence[Any]],
) -> Answer:
    predictor.budget.word_remarks(batch)
    rows = encode_rows(predictor.predict_batch(batch, options, ids), kept, options.explain, 0)
    opening = encode(
        {**heading(predictor.version, options), "failed": batch.sent - batch.succeeded}
    )
    return Answer(b"".join([opening[:-1], b',"predictions":[', rows, b"]}\n"]), batch.sent)
