"""How uncertain a row's log-odds are.

The log-odds are linear in the intercept and the cells of the effects' tables. A version stores a
root R of their covariance: the intercept's row with the version, and the rows of each effect's
cells with that effect, so that no order of the effects can mismatch them. A row of data that takes
the shares x of those cells has the variance |x R|^2.
"""

import base64
import io
from collections.abc import Sequence

import numpy as np

from logitd.arrays import Floats
from logitd.model.arrays import Columns, Corner
from logitd.model.effects import Effect, Scope

MOST_ENTRIES = 500_000
_EXACT_ENTRIES = 20_000


def compact(root: Floats) -> Floats:
    """In single precision, if it is large."""
    scales = np.abs(root).max(axis=1)
    fits_single = ((scales == 0) | ((scales > 1e-30) & (scales < 1e30))).all()
    return root.astype(np.float32) if root.size > _EXACT_ENTRIES and fits_single else root


def pack(rows: Floats) -> str:
    """As base64 of a `.npy` file."""
    file = io.BytesIO()
    np.save(file, rows)
    return base64.b64encode(file.getvalue()).decode()


def unpack(text: str | None) -> Floats:
    root: Floats = np.load(io.BytesIO(base64.b64decode(text or "")), allow_pickle=False)
    return root


def combine(matrix: Floats, corners: Sequence[Corner]) -> Floats:
    """(rows, columns): each row's mix of a matrix that has a row for each cell."""
    first, *others = (
        matrix.take(cells, axis=0) * (1 if shares is None else shares[:, None])
        for cells, shares in corners
    )
    return sum(others, first)


def against_average(matrix: Floats, effect: Effect, scope: Scope, columns: Columns) -> Floats:
    """The same for the effect's contribution: each row's mix, less that of the average row."""
    mixes = combine(matrix, effect.corners(scope, columns))
    if effect.shape(scope):
        mixes -= effect.centre(scope) * matrix[-1]
    return mixes
