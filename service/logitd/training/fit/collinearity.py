"""Terms that are exactly collinear, which no data could tell apart."""

from dataclasses import replace

import numpy as np

from logitd.model.arrays import Mask
from logitd.model.expression import Floats
from logitd.model.spelling import fold
from logitd.training.fit.algebra import Factored
from logitd.training.fit.design import Design


def is_clearly_independent(gram: Floats) -> bool:
    return bool((Factored(gram, jitter=1e-13).pivots > 1e-8 * gram.diagonal() + 1e-100).all())


def drop_collinear(design: Design, gram: Floats, wide: bool, lasso: bool) -> tuple[Design, Design]:
    """Without each term that others add up to: for the linear fit, and as the terms' names decide.

    The linear fit keeps the earlier terms, as R does. Which are kept changes what a penalty pulls
    on, so penalties follow the names, and the columns' order makes no difference. In a `wide`
    table, of more terms than rows, all terms past the rows would go: there only copies of a single
    term do.
    """
    find = _unlike_earlier if wide else _beyond_earlier
    names = sorted(range(1, design.width), key=lambda at: _precedence(design.names[at]))
    order = np.array([0, *names])
    kept, by_name = find(gram), np.empty(len(order), np.bool_)
    if kept.all():
        return design, design
    by_name[order] = find(gram[np.ix_(order, order)])
    named = design.keep(by_name)
    if lasso or wide or kept.sum() != by_name.sum():
        return named, named
    change = Factored(gram[np.ix_(by_name, by_name)]).solve(gram[np.ix_(by_name, kept)])
    return replace(design.keep(kept), ridge_shape=change.T @ named.ridge_shape @ change), named


def _precedence(term: str) -> tuple[int, str]:
    """A level that repeats another column spells it out, so the shortest level is the original.

    `internet=No` is kept, and not `backup=No internet service`.
    """
    return len(term.partition("=")[2]), fold(term)


def _beyond_earlier(gram: Floats) -> Mask:
    """A collinear term's pivot is nothing but the jitter, so it grows with the jitter.

    A term that no row has, as in an empty cell of an interaction, has not even that.
    """
    is_beyond = Factored(gram, jitter=4e-13).pivots < 2 * Factored(gram, jitter=1e-13).pivots
    return is_beyond & (gram.diagonal() > 0)


def _unlike_earlier(gram: Floats) -> Mask:
    centred = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
    alike = centred**2 >= np.outer(centred.diagonal(), centred.diagonal()) * (1 - 1e-12)
    return np.append(True, ~np.triu(alike, 1).any(axis=0))
