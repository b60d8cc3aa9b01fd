"""A model's inputs as JSON Schema, and a typical row of them."""

from typing import Any

from logitd.model.inputs import Input, Rules
from logitd.model.model import Model


def example_row(model: Model) -> dict[str, float | str]:
    """A row that the model scores: each number near its average, each category's commonest."""
    rules = model.rules("reject")
    return {feature.name: _example(feature, rules) for feature in model.features}


def features_schema(model: Model) -> dict[str, Any]:
    """The plain spelling of a row. The service also reads others, such as `"1"` for `1`."""
    lenient = model.on_unknown == "average"
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"The inputs that predict {model.target}",
        "type": "object",
        "properties": {feature.name: feature.json_schema(lenient) for feature in model.features},
        "required": [feature.name for feature in model.features],
        "examples": [example_row(model)],
    }


def _example(feature: Input, rules: Rules) -> float | str:
    """The first candidate that earns no warning: an average can be a code for missing, like 0."""
    candidates = feature.examples()
    readings = ((cell, feature.read(cell, rules)) for cell in candidates)
    return next((cell for cell, r in readings if not (r.error or r.warning)), candidates[0])
