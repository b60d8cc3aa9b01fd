"""The least that one could write by hand: validate ten numbers, and do the arithmetic."""

import math

from fastapi import FastAPI
from pydantic import BaseModel, create_model

WEIGHTS = {f"x{place}": 0.01 * (place - 4) for place in range(10)}
Features = create_model("Features", **dict.fromkeys(WEIGHTS, (float, ...)))
app = FastAPI()


class Request(BaseModel):
    features: Features


class Answer(BaseModel):
    probability: float
    label: int


@app.post("/predict")
async def predict(request: Request) -> Answer:
    log_odds = sum(weight * getattr(request.features, name) for name, weight in WEIGHTS.items())
    probability = 1 / (1 + math.exp(-log_odds))
    return Answer(probability=probability, label=int(probability >= 0.5))
