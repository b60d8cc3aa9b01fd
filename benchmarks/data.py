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
    return pl.DataFrame(columns | {"y": _outcomes(random, log_odds)})


def bent_table(rows, seed=0):
    """Ten numbers, each with a curve, and ten pairs of them."""
    random = np.random.default_rng(seed + 1)
    numbers = random.normal(size=(10, rows))
    waves = np.sin(numbers * np.linspace(1, 2.5, 10)[:, None] + np.arange(10)[:, None])
    pairs = np.tanh(numbers) * np.tanh(np.roll(numbers, 1, axis=0))
    log_odds = 0.5 * waves.sum(axis=0) + 0.7 * pairs.sum(axis=0)
    columns = {f"x{place}": values.round(4) for place, values in enumerate(numbers)}
    return pl.DataFrame(columns | {"y": _outcomes(random, log_odds)})


def texts(rows, seed=0):
    """Texts of about fifteen words from 50,000, whose frequencies follow Zipf's law."""
    truth, random = np.random.default_rng(0), np.random.default_rng(seed + 1)
    letters = truth.choice(list("abcdefghijklmnopqrstuvwxyz"), (50_000, 7))
    words = pl.Series(["".join(word[: 3 + place % 5]) for place, word in enumerate(letters)])
    shares = 1 / (np.arange(len(words)) + 3)
    owners = np.repeat(np.arange(rows), random.integers(5, 26, rows))
    codes = random.choice(len(words), len(owners), p=shares / shares.sum())
    values = truth.normal(0, 1.5, len(words)) * (truth.random(len(words)) < 0.2)
    frame = pl.DataFrame({"row": owners, "text": words.gather(codes)})
    frame = frame.group_by("row", maintain_order=True).agg(pl.col("text").str.join(" "))
    return frame.select("text", y=_outcomes(random, np.bincount(owners, values[codes])))


def _outcomes(random, log_odds):
    return (random.random(len(log_odds)) < 1 / (1 + np.exp(-log_odds))).astype(np.int8)


def usual_table(rows, seed=0):
    """Twenty numbers and five categories."""
    return table(rows, 20, (3, 5, 8, 12, 30), seed)
