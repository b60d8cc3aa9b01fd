"""A version as a file, in the format that a caller asks for."""

import csv
import io
from typing import NamedTuple

from logitd.errors import NotInstalled
from logitd.exchange.sql import to_sql
from logitd.model.points import Bin, scorecard
from logitd.model.spelling import inert
from logitd.model.version import Version
from logitd.options import ExportOptions
from logitd.registry.store import seal


class Rendered(NamedTuple):
    content: bytes
    media_type: bytes
    extension: str


def render(version: Version, options: ExportOptions) -> Rendered:
    if options.format == "json":
        return Rendered(seal(version), b"application/json", "json")
    if options.format == "scorecard":
        return Rendered(_as_csv(scorecard(version)), b"text/csv; charset=utf-8", "csv")
    if options.format == "sql":
        table = version.model if options.table is None else options.table
        query = to_sql(version, table, options.keep, options.explain)
        return Rendered(query.encode(), b"text/plain; charset=utf-8", "sql")
    try:
        from logitd.exchange.onnx import to_onnx
    except ModuleNotFoundError:
        detail = "The onnx package is not installed. Install logitd[onnx], or use format=sql."
        raise NotInstalled("missing_extra", detail) from None
    return Rendered(to_onnx(version), b"application/octet-stream", "onnx")


def _as_csv(card: list[Bin]) -> bytes:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(Bin._fields)
    for name, label, rows, rate, points in card:
        writer.writerow([inert(name), inert(label), f"{rows:.15g}", f"{rate:.6g}", points])
    return text.getvalue().encode()
