"""Example bodies. They fit a model named `people`, trained on examples/people.csv."""

PERSON = {"age": 34, "weight": 81, "height": 183}
PEOPLE = [
    PERSON | {"sex": "male"},
    {"age": 64, "weight": 57, "height": 165, "sex": "female"},
    {"age": 76, "weight": 72, "height": 170, "sex": "male"},
    {"age": 29, "weight": 74, "height": 173, "sex": "female"},
]
TENSORS = {
    "inputs": [
        {"name": name, "datatype": "FP64", "shape": [1], "data": [value]}
        for name, value in PERSON.items()
    ]
}
DESCRIPTION = {
    "target": "sex",
    "positive": "male",
    "negative": "female",
    "features": [{"name": name} for name in PERSON],
    "intercept": -41.5,
    "coefficients": {"age": 0.0, "weight": 0.1, "height": 0.2},
}
