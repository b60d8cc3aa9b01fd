"""What the OpenAPI document needs to be told of a route."""

from dataclasses import dataclass, field
from typing import Any

from logitd.options import Options

Bodies = dict[str, Any]
"""By media type, a Python type or a JSON Schema."""

JSON, PROBLEM, BYTES = "application/json", "application/problem+json", "application/octet-stream"


@dataclass(frozen=True)
class Operation:
    tag: str
    summary: str
    answers: dict[int, Bodies]
    query: type[Options] = Options
    body: Bodies = field(default_factory=dict)
    example: object = None
    """Of a JSON body."""
    headers: dict[str, str] = field(default_factory=dict)
    errors: Bodies = field(default_factory=dict)
    """Its own shape of error, beside the one that all routes have."""
    notes: str = ""
    model: str = "people"
    """The name that a viewer fills in. A route that stores or erases must not name a real model."""
    summary_with_ref: str = ""
    """Of the path with `/versions/{ref}`, if that does something else."""
