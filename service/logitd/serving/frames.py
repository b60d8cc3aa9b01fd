"""What the other servers' protocols share: their options, and the scoring of a data frame.

As under those servers, NaN is a missing value, and one bad row fails the request.
"""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter, ValidationError, WrapValidator

from logitd.documents import parse_json
from logitd.errors import Invalid
from logitd.model.spelling import find_columns
from logitd.options import OnUnknown, Options, PredictOptions, Share, merge
from logitd.phrases import listing, quote
from logitd.scoring.answers import worded_warning
from logitd.scoring.batch import LONGEST_ID, Ids, Predictions
from logitd.scoring.columns import Vector, as_json_values
from logitd.scoring.rows import Rows
from logitd.scoring.scorer import Scorer
from logitd.serving.predictor import Answer, Predictor, count_byte

Message = TypeVar("Message")
Reader = Callable[[Scorer], Rows]
"""A request that has been parsed. It gives the inputs of any version."""
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
_HAS_SIMDJSON = sys.version_info < (3, 14)  # it has no wheel for later ones
if _HAS_SIMDJSON:
    import simdjson

    _parser, _parsing = simdjson.Parser(), threading.Lock()

_FEWEST_BYTES = 512
_FEWEST_CELLS = 16
_MOST_KEYS = 500
_LARGEST_REUSED_BYTES = 4 * 2**20
_WHOLE_NUMBERS_ARE_EXACT = 2**53


def _unless_parsed(value: Any, validate: Callable[[Any], Any]) -> Any:
    return value if isinstance(value, list | np.ndarray) else validate(value)


JsonList = Annotated[list[Any], WrapValidator(_unless_parsed)]
"""A list, or the array that `parse_with_arrays` made of it."""


class Parameters(Options):
    """Unknown ones are ignored: clients add those of other servers."""

    model_config = ConfigDict(extra="ignore")

    threshold: Share | None = None
    """The probability from which the label is 1. The default is the version's."""
    on_unknown: OnUnknown | None = None
    """What to do with a null or a level that training never saw. The default is the version's."""
    id_column: str | None = None
    """The column that holds your own id for each row's prediction."""

    @cached_property
    def for_predicting(self) -> PredictOptions:
        return PredictOptions(
            threshold=self.threshold, on_unknown=self.on_unknown, id_column=self.id_column
        )


ParametersT = TypeVar("ParametersT", bound=Parameters)


def with_query(query: ParametersT, body: ParametersT | None) -> ParametersT:
    """The body's parameters together with the query's."""
    if body is None:
        return query
    return merge(query, body.given()) if query.model_fields_set else body


def read_message(kind: type[Message], document: Any, advice: str) -> Message:
    """`advice` says what to send instead of a body that does not fit."""
    try:
        message: Message = _adapter(kind).validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        path = ".".join(map(str, first["loc"])) or "The body"
        fault = "missing" if first["type"] == "missing" else quote(first["input"])
        reason = "" if first["type"] == "missing" else f": {first['msg']}"
        raise Invalid("invalid_request", f"{path} is {fault}{reason}. {advice}") from None
    return message


def by_name(scorer: Scorer, names: Sequence[str]) -> Sequence[int]:
    """The index of each of the model's inputs among the columns that were sent."""
    if names == scorer.names:
        return range(len(names))
    indices = {name: index for index, name in enumerate(names)}
    keys = scorer.keys_in(indices)
    if len(indices) < len(names):
        needed = set(keys)
        if twice := [n for at, n in enumerate(names) if indices[n] != at and n in needed]:
            raise Invalid("duplicate_column", f"The feature {quote(twice[0])} is sent twice.")
    return [indices[key] for key in keys]


def by_position(scorer: Scorer, width: int) -> list[str]:
    """The names of columns that have none. A category's could hold codes, so it needs its name."""
    if categories := [scorer.names[index] for index in scorer.worded_places]:
        raise Invalid(
            "names_needed",
            f"This model has categories ({listing(categories)}), so it takes no array without "
            f"names. Send these by name: {listing(scorer.names)}.",
        )
    if width != len(scorer.names):
        raise Invalid(
            "invalid_shape",
            f"The rows are {width} wide, and the model has {len(scorer.names)} inputs. "
            f"Send them in this order: {listing(scorer.names)}.",
        )
    return scorer.names


def id_index(parameters: Parameters, names: Sequence[str]) -> int | None:
    """Which of the columns that were sent holds the ids."""
    if parameters.id_column is None:
        return None
    return names.index(find_columns([parameters.id_column], names, "The column of ids")[0])


class Scores(NamedTuple):
    probabilities: NDArray[Any]
    labels: NDArray[Any]
    scores: NDArray[Any] | None
    ids: Ids | None
    warnings: list[str]
    """Each that any row earned, as `feature: code`."""

    @staticmethod
    def of(predictions: Predictions) -> "Scores":
        batch, warnings = predictions.batch, []
        for name, texts, codes, rows in batch.remarks("warning"):
            earned = (texts[code] for code in np.flatnonzero(np.bincount(codes[rows])))
            warnings += [worded_warning(name, str(text)) for text in dict.fromkeys(earned)]
        return Scores(
            batch.probabilities, predictions.labels, predictions.scores, predictions.ids, warnings
        )


def answer_frame(
    predictor: Predictor,
    read: Reader,
    answer: Callable[[Predictor, Rows], Answer],
    request_id: str | None = None,
) -> Answer:
    """A lone row may be for another version, which then takes its own inputs from the request."""
    rows = read(predictor.scorer)
    if len(rows.vectors[0]) != 1 or rows.malformed:
        return answer(predictor, rows)
    id = as_json_values(rows.ids)[0] if rows.ids else request_id and request_id[:LONGEST_ID]
    return predictor.for_row(
        id, lambda chosen: answer(chosen, rows if chosen is predictor else read(chosen.scorer))
    )


def score_frame(
    predictor: Predictor, rows: Rows, options: PredictOptions, request_id: str | None = None
) -> Scores:
    """`request_id` is the id of a lone row. Many rows have it before their indices."""
    lengths, ids = set(map(len, rows.vectors)), rows.ids and as_json_values(rows.ids)
    if ids is not None:
        lengths.add(len(ids) - len(rows.malformed))
    if len(lengths) > 1:
        found = ", ".join(map(str, sorted(lengths)))
        detail = f"The features differ in length ({found}). Send each with one value to a row."
        raise Invalid("invalid_shape", detail)

    if lengths == {1} and not rows.malformed:
        lone_id = request_id if predictor.is_recorded else None
        return _score_row(predictor, rows.vectors, options, ids[0] if ids else lone_id)
    columns = [
        column._replace(values=as_json_values(list(column.values))) if column.values else column
        for column in rows.columns(predictor.scorer)
    ]
    batch = predictor.score(columns, options, rows.malformed)
    prefix = request_id and f"{request_id}-"
    predictions = predictor.predict_batch(batch, options, ids, id_prefix=prefix, all_or_none=True)
    return Scores.of(predictions)


def _score_row(
    predictor: Predictor, vectors: Sequence[Vector], options: PredictOptions, id: Any
) -> Scores:
    cells = [cells[0] if type(cells) is list else as_json_values(cells)[0] for cells in vectors]
    row = dict(zip(predictor.scorer.names, as_json_values(cells), strict=True))
    answer = predictor.predict_row(row, options, id)
    return Scores(
        np.array([answer["probability"]]),
        np.array([answer["label"]]),
        np.array([answer["score"]]) if "score" in answer else None,
        Ids.of("", [answer["id"]]) if "id" in answer else None,
        [worded_warning(**warning) for warning in answer.get("warnings", ())],
    )


def parse_with_arrays(text: bytes) -> Any:
    """As `parse_json`, but a list of numbers, or of equally long lists of them, may be an array."""
    if _HAS_SIMDJSON and len(text) >= _FEWEST_BYTES:
        # What simdjson refuses, such as NaN, is for `parse_json` to accept or to explain.
        with suppress(ValueError, RuntimeError, KeyError):
            if len(text) > _LARGEST_REUSED_BYTES:
                return _parse(simdjson.Parser(), text)
            with _parsing:  # a new parser would spend half its time on fresh memory
                return _parse(_parser, text)
    return parse_json(text)


def _parse(parser: "simdjson.Parser", text: bytes) -> Any:
    converter = _Converter()
    document = converter.convert(parser.parse(text), depth=0)
    # simdjson flattens any nesting into an array, so each list must be one that was accounted for.
    if converter.has_arrays and converter.lists != count_byte(text, ord("[")):
        raise ValueError("there may be a list among the numbers")
    return document


class _Converter:
    def __init__(self) -> None:
        self.lists, self.has_arrays = 0, False

    def convert(self, node: Any, depth: int) -> Any:
        """The protocols keep their cells within three levels of the top."""
        if isinstance(node, simdjson.Object):
            if depth > 2 or len(node) > _MOST_KEYS:
                return node.as_dict()
            return {key: self.convert(node[key], depth + 1) for key in node}
        if not isinstance(node, simdjson.Array):
            return node
        self.lists += 1
        if len(node) < _FEWEST_CELLS or (array := _as_array(node)) is None:
            are_tensors = depth == 1 and 0 < len(node) <= _MOST_KEYS and _is_tensor(node[0])
            return [self.convert(each, 2) for each in node] if are_tensors else node.as_list()
        self.lists += len(array) if array.ndim > 1 else 0
        self.has_arrays = True
        return array


def _is_tensor(node: Any) -> bool:
    return isinstance(node, simdjson.Object) and "datatype" in node and "shape" in node


def _as_array(node: Any) -> Any:
    shape = [len(node)]
    try:
        numbers = np.frombuffer(node.as_buffer(of_type="d"))
        if isinstance(node[0], simdjson.Array):
            (width,) = {len(row) for row in node}
            shape.append(width)
        numbers = numbers.reshape(shape)
        largest = max(numbers.flat[numbers.argmax()], -numbers.flat[numbers.argmin()])
    except (TypeError, ValueError):  # not all are numbers, or the lists differ in length
        return None
    return numbers if largest < _WHOLE_NUMBERS_ARE_EXACT else None
