"""Four simpler methods, scored on the same held-out rows as the model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from logitd.arrays import Floats, weighted
from logitd.gam.algebra import Factored
from logitd.gam.blocks import Block, Response, Sums, Weigh
from logitd.gam.linear import Fold, LinearProblem
from logitd.gam.matrix import DesignMatrix
from logitd.model.metrics import Baseline
from logitd.training.design import Design
from logitd.training.linear import LinearModel
from logitd.training.validation import Rule, Validation, linear_rule


def score_baselines(
    model: LinearModel, validation: Validation, folds: list[Fold]
) -> list[Baseline]:
    """They have the linear model's terms. Two need X'WX, which a sparse fit cannot afford."""
    problem = model.problem
    methods: dict[str, Callable[[LinearProblem], Rule]] = {
        "base_rate": _base_rate,
        "naive_bayes": partial(_naive_bayes, model.design),
        "perceptron": _perceptron,
        "linear_regression": _linear_regression,
    }
    if problem.is_sparse:
        del methods["naive_bayes"], methods["linear_regression"]
    baselines = []
    for name, learn in methods.items():
        has_probability = name != "perceptron"  # which has only a side of a line to offer
        judge = validation if has_probability else replace(validation, threshold=0.5)
        rules = [(fold, learn(problem.weighted_by(fold.kept))) for fold in folds]
        tallies = [judge.score(problem.X, *rule) for rule in rules]
        is_ranked = validation.ranks_folds_together and name != "base_rate"  # whose scores all tie
        averages = [_average(problem.X, rule) for _, rule in rules if is_ranked]
        metrics = dict(judge.metrics(tallies, averages))
        metrics |= {} if has_probability else {"log_loss": None, "brier": None}
        baselines.append(Baseline.model_validate(metrics | {"name": name}))
    return baselines


def _average(X: DesignMatrix, rule: Rule) -> float:
    return X.blocks.sum(partial(_total, rule)) / sum(X.totals.rows)


def _total(rule: Rule, block: Block) -> float:
    return float(rule(block).sum())


def _one_outcome(weigh: Weigh, sign: int, response: Response) -> Floats:
    return weighted((response.signs == sign).astype(np.float64), weigh(response))


def _grams(X: DesignMatrix) -> list[Floats]:
    """X'WX of the negative rows and of the positive: their counts, sums and squares."""
    return [replace(X, weigh=partial(_one_outcome, X.weigh, s)).gram() for s in (-1, 1)]


def _base_rate(problem: LinearProblem) -> Rule:
    return linear_rule(problem.X, problem.X.base_rate_beta())


def _naive_bayes(design: Design, problem: LinearProblem) -> Rule:
    """Within an outcome, numbers are independent normals and other terms independent coins."""
    is_number, scales = _numbers(design)
    X = replace(problem.X, basis=problem.X.basis * scales)
    linear, quadratic = np.zeros(X.width), np.zeros(X.width)
    for sign, gram in zip((-1, 1), _grams(X), strict=True):
        count = max(gram[0, 0], 1e-9)
        mean, chance = gram[0] / count, (gram[0].clip(0, count) + 1) / (count + 2)
        variance = np.maximum(gram.diagonal() / count - mean**2, 1e-6)
        normal, coin = -(np.log(variance) + mean**2 / variance) / 2, np.log1p(-chance)
        slopes = np.where(is_number, mean / variance, np.log(chance) - coin)
        slopes[0] = np.log(count) + np.where(is_number, normal, coin)[1:].sum()
        linear += sign * slopes
        quadratic -= sign * is_number / (2 * variance)
    return partial(_quadratic, X.basis @ linear, X.basis @ quadratic)


def _numbers(design: Design) -> tuple[Floats, Floats]:
    """Which terms are numbers, and the scale that makes each other term 0 or 1."""
    by_effect = np.array([*(not effect.shape(design.scope) for effect in design.effects), False])
    is_number = by_effect[design.owners]
    return is_number, np.where(is_number, 1, design.scales)


def _quadratic(linear: Floats, quadratic: Floats, block: Block) -> Floats:
    return block.times(linear) + quadratic[: len(block.numbers)] @ block.numbers**2


def _perceptron(problem: LinearProblem) -> Rule:
    """The averaged batch perceptron, on the sample: add up the rows that it gets wrong."""
    X = problem.sample or problem.X
    beta, total = np.zeros(X.width), np.zeros(X.width)
    for epoch in range(200):
        mistakes = X.blocks.sum(partial(_mistakes, X.basis @ beta, X.weigh))[0]
        beta += X.basis.T @ mistakes / X.weight
        total += beta * (epoch >= 100)
    return partial(Block.times, slots=X.basis @ total / 100)


def _mistakes(slots: Floats, weigh: Weigh, block: Block) -> Sums:
    signs = block.response.signs
    wrong = block.times(slots) * signs <= 0
    return Sums([block.totals(weighted((signs * wrong).astype(np.float64), weigh(block.response)))])


def _linear_regression(problem: LinearProblem) -> Rule:
    """Least squares on 0 and 1, read as a probability."""
    negatives, positives = _grams(X := problem.X)
    beta = Factored(negatives + positives + 1e-8 * np.eye(X.width)).solve(positives[0])
    return partial(_as_log_odds, X.basis @ beta)


def _as_log_odds(slots: Floats, block: Block) -> Floats:
    fitted = block.times(slots)
    chance: Floats = fitted.clip(0.001, 0.999)
    return np.log(chance / (1 - chance)) + (fitted - chance)  # the excess keeps the ranking
