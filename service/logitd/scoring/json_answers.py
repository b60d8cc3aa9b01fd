"""The JSON for many predictions, written a column at a time.

Each row is put together from pieces of text. A piece that many rows share, such as a label or an
error, is made once.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import orjson
from msgspec.json import Encoder
from numpy.typing import NDArray

from logitd.errors import Invalid
from logitd.model.expression import Floats
from logitd.model.inputs import Reading
from logitd.scoring.answers import ERRORS_IN_FULL, briefly
from logitd.scoring.batch import Batch
from logitd.scoring.columns import Remark
from logitd.scoring.predictions import Predictions

Pieces = NDArray[np.object_]
_FAULTS_IN_BRIEF = 3
_encoder = Encoder()
encode = _encoder.encode


def encode_array(numbers: NDArray[Any]) -> bytes:
    """With no Python object for each number."""
    return orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY)


def encode_rows(
    predictions: Predictions, kept: Mapping[str, Sequence[Any]], explain: bool, failed_before: int
) -> bytes:
    """The objects, with commas between them. `failed_before` counts an answer's earlier rows."""
    batch = predictions.batch
    if not batch.sent:
        return b""
    if predictions.ids:
        kept = {**kept, "id": predictions.ids.listed(batch.sent)}
    leading: list[Any] = []
    for name, cells in kept.items():
        leading += [encode(name) + b":", _encoder.encode_lines(cells).splitlines(), b","]
    own = list(_own_pieces(predictions, explain)) if len(batch) else [b""]

    table = np.empty((batch.sent, len(leading) + len(own)), object)
    for column, pieces in enumerate(leading):
        table[:, column] = _objects(pieces)
    for column, pieces in enumerate(own, len(leading)):
        table[batch.places if batch.malformed else slice(None), column] = _objects(pieces)
    if batch.succeeded < batch.sent:
        places, errors = _errors(batch, max(ERRORS_IN_FULL - failed_before, 0))
        table[places, len(leading) :] = b""
        table[places, -1] = errors
    return b"{" + b"".join(table.ravel().tolist())[: -len(b",{")]


def _objects(pieces: Any) -> Any:
    """Left alone, numpy would copy a list of bytes into an array of fixed width."""
    return np.fromiter(pieces, object, len(pieces)) if isinstance(pieces, list) else pieces


def _own_pieces(predictions: Predictions, explain: bool) -> Iterator[Any]:
    """Each is the same bytes for all rows, or one for each row. The last opens the next row."""
    batch, version = predictions.batch, predictions.batch.scorer.version
    yield from (b'"probability":', _numbers(batch.probabilities))
    if predictions.interval:
        low, high = map(_numbers, predictions.interval)
        yield from (b',"probability_low":', low, b',"probability_high":', high)

    rest: list[Any] = []
    if (warnings := _joined(batch, "warning", _warning, b",")) is not None:
        warned = warnings != b""
        warnings[warned] = _wrapped(b',"warnings":[', warnings[warned], b"]")
        rest.append(warnings)
    if explain:
        rows = enumerate(batch.failed.tolist())
        explained = [b"" if failed else encode(batch.explain(row)) for row, failed in rows]
        rest += [b',"explanation":', explained]
    closing = b"},{"
    labels = [
        b',"label":%d,"outcome":%b%b' % (label, encode(outcome), b"" if rest else closing)
        for label, outcome in enumerate(version.outcomes)
    ]
    yield _objects(labels).take(predictions.labels)
    yield from [*rest, closing] if rest else ()


def _numbers(numbers: Floats) -> list[bytes]:
    return encode_array(numbers)[1:-1].split(b",")


def _warning(name: str, reading: Reading) -> bytes:
    return encode({"feature": name, "code": reading.warning})


def _brief_fault(name: str, reading: Reading) -> bytes:
    return encode({"column": name, "message": briefly(reading.error or "")})


def _brief_detail(name: str, reading: Reading) -> bytes:
    return encode(briefly(reading.error or ""))[1:-1]


def _joined(
    batch: Batch,
    remark: Remark,
    word: Callable[[str, Reading], bytes],
    separator: bytes,
    most: float = np.inf,
) -> Pieces | None:
    """For each row, the first `most` of its warnings or errors. None if no row has any."""
    joined, counts = None, np.zeros(len(batch), np.intp)
    for column in batch.columns:
        if (marked := column.having(remark)) is None or column.codes is None:
            continue
        if joined is None:
            joined = np.full(len(batch), b"", object)
        firsts = [word(column.name, r) if getattr(r, remark) else b"" for r in column.readings]
        pieces = _objects([*firsts, *(separator + piece for piece in firsts)])
        rows = np.flatnonzero(marked & (counts < most))
        joined[rows] += pieces.take(column.codes[rows] + len(firsts) * (counts[rows] > 0))
        counts[rows] += 1
    return joined


def _wrapped(before: bytes, pieces: Pieces, after: bytes) -> Pieces:
    return np.fromiter((before + piece + after for piece in pieces), object, len(pieces))


def _errors(batch: Batch, in_full: int) -> tuple[list[int], Pieces]:
    """The places in the request of the rows that failed, and the rest of each one's object."""
    rows = np.flatnonzero(batch.failed)
    errors = [_error(batch.problem(row)) for row in rows[:in_full].tolist()]
    if len(later := rows[in_full:]):
        details = _joined(batch, "error", _brief_detail, b" ", _FAULTS_IN_BRIEF)
        faults = _joined(batch, "error", _brief_fault, b",", _FAULTS_IN_BRIEF)
        assert details is not None
        assert faults is not None
        errors += map(cache(_brief_error), details[later], faults[later])

    in_brief = cache(_error_in_brief)
    errors += [
        _error(problem) if len(rows) + count < in_full else in_brief(problem)
        for count, problem in enumerate(batch.malformed.values())
    ]
    return [*batch.places[rows].tolist(), *batch.malformed], _objects(errors)


def _error(problem: Invalid) -> bytes:
    error = {"code": problem.code, "detail": problem.detail, "errors": problem.errors}
    return b'"error":%b},{' % encode(error)


def _error_in_brief(problem: Invalid) -> bytes:
    column, message = problem.errors[0]["column"], briefly(problem.errors[0]["message"])
    return _error(Invalid.about(column, problem.code, message))


def _brief_error(detail: bytes, faults: bytes) -> bytes:
    return b'"error":{"code":"invalid_feature","detail":"%b","errors":[%b]}},{' % (detail, faults)
