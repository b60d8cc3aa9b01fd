"""Synthetic tables: correlated numbers in unlike units, and categories of uneven levels."""

import numpy as np
import polars as pl


def table(rows, numbers, levels=(), seed=0, useful=None):
    """`levels` gives each category's size. Only the first `useful` numbers bear on `y`."""
    truth, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    shared, log_odds, columns = random.normal(size=rows), np.full(rows, -0.5), {}
    for place in range(numbers):
        values = random.normal(size=rows) + 0.7 * shared
        if place < (useful or numbers):
            log_odds += values * truth.normal() * 1.2 / np.sqrt(useful or numbers)
        columns[f"x{place}"] = ((values + place % 5) * 10.0 ** (place % 3)).round(4 - place % 3)
    for place, size in enumerate(levels):
        shares = 1 / np.sqrt(np.arange(1, size + 1))
        codes = random.choice(size, rows, p=shares / shares.sum())
        log_odds += truth.normal(0, 0.3, size)[codes]
        columns[f"c{place}"] = pl.Series([f"level{n:03}" for n in range(size)]).gather(codes)
    columns["y"] = (random.random(rows) < 1 / (1 + np.exp(-log_odds))).astype(np.int8)
    return pl.DataFrame(columns)


def usual_table(rows, seed=0):
    """Twenty numbers and five categories."""
    return table(rows, 20, (3, 5, 8, 12, 30), seed)
