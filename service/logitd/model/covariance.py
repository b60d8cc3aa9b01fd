"""How uncertain a row's log-odds are.

The log-odds are linear in the intercept and the cells of the effects' tables. A version stores a
root R of their covariance, with a row for the intercept and then for each cell. A row of data that
takes the shares x of those has the variance |x R|^2.
"""

import base64
import io
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from logitd.model.arrays import Corner
from logitd.model.effects import Effect
from logitd.model.expression import Floats

Z_95 = NormalDist().inv_cdf(0.975)
MOST_ENTRIES = 500_000
_EXACT_ENTRIES = 20_000


def pack(root: Floats) -> str:
    """As base64 of a `.npy` file, in single precision if it is large."""
    scales = np.abs(root).max(axis=1)
    fits_single = ((scales == 0) | ((scales > 1e-30) & (scales < 1e30))).all()
    file = io.BytesIO()
    np.save(file, root.astype(np.float32) if root.size > _EXACT_ENTRIES and fits_single else root)
    return base64.b64encode(file.getvalue()).decode()


def unpack(text: str) -> Floats:
    root: Floats = np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)
    return root


def by_effect(root: Floats, effects: Sequence[Effect]) -> list[Floats]:
    """Each effect's rows of the root, which come after the intercept's."""
    return np.split(root[1:], np.cumsum([len(effect.values) for effect in effects]))[:-1]


def combine(matrix: Floats, corners: Sequence[Corner]) -> Floats:
    """(rows, columns): each row's mix of a matrix that has a row for each cell."""
    first, *others = (
        matrix.take(cells, axis=0) * (1 if shares is None else shares[:, None])
        for cells, shares in corners
    )
    return sum(others, first)
