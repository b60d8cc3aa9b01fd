"""A model's inputs as JSON Schema, and a typical row of them."""

from typing import Any

from logitd.model.model import OTHER, CategoryInput, Feature, Model, NumberInput
from logitd.scoring.readers import Reader, make_readers


def example_row(model: Model) -> dict[str, float | str]:
    """A row that the model scores: each number near its average, each category's commonest."""
    return {reader.name: _example(reader) for reader in make_readers(model)}


def features_schema(model: Model) -> dict[str, Any]:
    """The plain spelling of a row. The service also reads others, such as `"1"` for `1`."""
    lenient = model.on_unknown == "average"
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"The inputs that predict {model.target}",
        "type": "object",
        "properties": {feature.name: _property(feature, lenient) for feature in model.features},
        "required": [feature.name for feature in model.features],
        "examples": [example_row(model)],
    }


def _property(feature: Feature, lenient: bool) -> dict[str, Any]:
    nullable = feature.nullable or lenient
    kind = "number" if feature.type == "number" else "string"
    schema: dict[str, Any] = {"type": [kind, "null"] if nullable else kind}
    if feature.type == "number":
        if feature.min is not None and feature.max is not None:  # no bounds: others are scored too
            schema["description"] = f"Training saw {feature.min:.10g} to {feature.max:.10g}."
    elif feature.pooled or lenient:
        schema["examples"] = feature.levels
    else:
        schema["enum"] = [*feature.levels, None] if nullable else feature.levels
    return schema


def _example(reader: Reader) -> float | str:
    """The first candidate that earns no warning: an average can be a code for missing, like 0."""
    feature = reader.feature
    candidates = _numbers(feature) if feature.type == "number" else _levels(feature)
    readings = ((cell, reader.read(cell, "reject")) for cell in candidates)
    return next((cell for cell, r in readings if not (r.error or r.warning)), candidates[0])


def _numbers(feature: NumberInput) -> list[float | str]:
    """The shortest first. A column whose ends are whole numbers most likely holds only those."""
    ends = [end for end in (feature.min, feature.max) if end is not None]
    whole = ends and all(end.is_integer() for end in ends) and (feature.flag or ends[-1] > 1)
    rounded = [float(f"{feature.mean:.{digits}g}") for digits in (4, 8, 17)]
    nearest = [round(feature.mean)] if whole and abs(feature.mean) < 2**53 else []
    return [*nearest, *rounded, *ends, feature.mean + 1]


def _levels(feature: CategoryInput) -> list[float | str]:
    shares = dict(zip(feature.levels, feature.shares, strict=True))
    return [*sorted(shares, key=lambda level: (level == OTHER, -shares[level]))]
