"""Four simpler methods, scored on the same held-out rows as the model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from logitd.model.expression import Floats
from logitd.model.metrics import Baseline
from logitd.training.design import Design
from logitd.training.kernel import Block, Weigh, weighted
from logitd.training.likelihood import Likelihood
from logitd.training.linear import Factored
from logitd.training.validation import Rule, Validation, linear_rule


def score_baselines(validation: Validation, design: Design, sample: Block) -> list[Baseline]:
    methods: dict[str, Callable[[Likelihood], Rule]] = {
        "base_rate": _base_rate,
        "naive_bayes": partial(_naive_bayes, design),
        "perceptron": partial(_perceptron, sample),
        "linear_regression": _linear_regression,
    }
    baselines = []
    for name, learn in methods.items():
        if name == "perceptron":  # it has a side of a line to offer, and no probability
            metrics = replace(validation, threshold=0.5).score(learn)
            metrics = metrics.model_copy(update={"log_loss": None, "brier": None})
        else:
            metrics = validation.score(learn)
        baselines.append(Baseline.model_validate(dict(metrics, name=name)))
    return baselines


def _one_outcome(weigh: Weigh, sign: int, block: Block) -> Floats:
    return weighted((block.signs == sign).astype(np.float64), weigh(block))


def _grams(data: Likelihood) -> list[Floats]:
    """X'WX of the negative rows and of the positive: their counts, sums and squares."""
    return [replace(data, weigh=partial(_one_outcome, data.weigh, s)).gram() for s in (-1, 1)]


def _base_rate(data: Likelihood) -> Rule:
    return linear_rule(data, data.base_rate_theta())


def _naive_bayes(design: Design, data: Likelihood) -> Rule:
    """Within an outcome, numbers are independent normals and other terms independent coins."""
    is_number = np.array([False, *(term.kind == "value" for term in design.terms)])
    linear, quadratic = np.zeros(data.width), np.zeros(data.width)
    for sign, gram in zip((-1, 1), _grams(data), strict=True):
        count = max(gram[0, 0], 1e-9)
        mean, chance = gram[0] / count, (gram[0].clip(0, count) + 1) / (count + 2)
        variance = np.maximum(gram.diagonal() / count - mean**2, 1e-6)
        normal, coin = -(np.log(variance) + mean**2 / variance) / 2, np.log1p(-chance)
        slopes = np.where(is_number, mean / variance, np.log(chance) - coin)
        slopes[0] = np.log(count) + np.where(is_number, normal, coin)[1:].sum()
        linear += sign * slopes
        quadratic -= sign * is_number / (2 * variance)
    return partial(_quadratic, data.basis @ linear, data.basis @ quadratic)


def _quadratic(linear: Floats, quadratic: Floats, block: Block) -> Floats:
    return block.log_odds(linear) + quadratic[: len(block.numbers)] @ block.numbers**2


def _perceptron(sample: Block, data: Likelihood) -> Rule:
    """The averaged batch perceptron, on the sample: add up the rows that it gets wrong."""
    weights = weighted(sample.signs.astype(np.float64), data.weigh(sample))
    theta, total = np.zeros(data.width), np.zeros(data.width)
    for epoch in range(200):
        wrong = sample.log_odds(data.basis @ theta) * sample.signs <= 0
        theta += data.basis.T @ sample.totals(weights * wrong) / data.weight
        total += theta * (epoch >= 100)
    return linear_rule(data, total / 100)


def _linear_regression(data: Likelihood) -> Rule:
    """Least squares on 0 and 1, read as a probability."""
    negatives, positives = _grams(data)
    theta = Factored(negatives + positives + 1e-8 * np.eye(data.width)).solve(positives[0])
    return partial(_as_log_odds, data.basis @ theta)


def _as_log_odds(slots: Floats, block: Block) -> Floats:
    fitted = block.log_odds(slots)
    chance: Floats = fitted.clip(0.001, 0.999)
    return np.log(chance / (1 - chance)) + (fitted - chance)  # the excess keeps the ranking
