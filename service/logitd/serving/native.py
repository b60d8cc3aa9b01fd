"""Our own JSON: `{"features": {...}}` for one row, and `{"rows": [...]}` for many."""

from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from logitd.documents import parse_json
from logitd.errors import Invalid
from logitd.model.spelling import kept_name, with_nested_values
from logitd.options import PredictOptions, merge
from logitd.phrases import listing, quote
from logitd.scoring.answers import encode, encode_rows, extra_columns, heading, keys_of
from logitd.scoring.rows import PlainRows, Rows, cells_of, read_rows
from logitd.scoring.scorer import Row
from logitd.serving.predictor import Answer, Predictor

REQUEST_KEYS = {"features", "rows"}
PLAIN_ROWS = PlainRows("rows", beside=["threshold", "on_unknown", "explain", "interval"])


class _OneRow(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """The usual body. Any other is left to `answer_document`, which finds any fault."""

    features: dict[str, str | int | float | bool | None]


_decode_one_row = msgspec.json.Decoder(_OneRow).decode


def answer_body(predictor: Predictor, body: bytes, query: PredictOptions) -> Answer:
    predictor.admit_json(body := body.removeprefix(BOM_UTF8))
    try:
        row = None if query.keep or query.id_column else _decode_one_row(body).features
    except ValueError:
        row = None
    if row:
        return _answer_row(predictor, row, query, query.id, {})
    answer = answer_plain_rows(predictor, body, query)
    return answer or answer_document(predictor, parse_json(body), query)


def answer_plain_rows(predictor: Predictor, body: bytes, query: PredictOptions) -> Answer | None:
    """Much sooner than `answer_document`. None if the body needs that."""
    if query.keep or query.id_column or not (read := PLAIN_ROWS.read(predictor.scorer, body)):
        return None
    rows, beside = read
    return _answer_rows(predictor, rows, merge(query, beside), [], {})


def answer_document(predictor: Predictor, document: Any, query: PredictOptions) -> Answer:
    content = take_content(document, predictor.scorer.names)
    options = merge(query, document)
    objects = [content] if isinstance(content, dict) else content
    if any("." in name for name in (*options.keep, options.id_column or "")):
        objects = list(map(with_nested_values, objects))
        content = objects[0] if isinstance(content, dict) else objects
    id_key, kept = None, dict[str, str]()
    if objects:
        id_key, kept = extra_columns(
            predictor.scorer, options, keys_of(objects), predictor.is_recorded
        )
    if isinstance(content, list):
        rows = read_rows(predictor.scorer, content, id_key)
        return _answer_rows(predictor, rows, options, content, kept)
    cells = {name: content[key] for name, key in kept.items()}
    return _answer_row(
        predictor, content, options, content[id_key] if id_key else options.id, cells
    )


def take_content(document: Any, names: list[str]) -> dict[str, Any] | list[Any]:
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


def _answer_row(
    predictor: Predictor, row: Row, options: PredictOptions, id: Any, kept: dict[str, Any]
) -> Answer:
    def answer(chosen: Predictor) -> Answer:
        fields = chosen.predict_row(row, options, id)
        if kept:  # a canary may have a score where the served version, which named these, has none
            further = fields.keys() & {"score"}
            fields = {kept_name(name, further): cell for name, cell in kept.items()} | fields
        return Answer(chosen.version, encode(fields) + b"\n")

    return predictor.for_row(id, answer)


def _answer_rows(
    predictor: Predictor,
    rows: Rows,
    options: PredictOptions,
    objects: Sequence[Any],
    kept: Mapping[str, str],
) -> Answer:
    """`kept` are the keys of `objects` to copy, by their names in the answer."""
    batch = predictor.score(rows.columns(predictor.scorer), options, rows.malformed)
    predictions = predictor.predict_batch(batch, options, rows.ids)
    cells = {name: cells_of(objects, key) for name, key in kept.items()}
    document = {
        **heading(predictor.version, options),
        "failed": (failed := batch.sent - batch.succeeded),
        "predictions": msgspec.Raw(encode_rows(predictions, cells, options.explain, 0)),
    }
    return Answer(predictor.version, encode(document) + b"\n", row_headers(batch.sent, failed))


def row_headers(rows: int, failed: int) -> dict[str, str]:
    return {"X-Rows": str(rows), "X-Failed-Rows": str(failed)}
