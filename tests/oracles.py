"""Slow, plain answers that share no code with segreg, and generated data."""

from functools import cache
from itertools import combinations, pairwise

import numpy as np
import pandas as pd


def series(n=120, q=3, k=3, size=3.0, seed=0, freq="D"):
    """Return k equal regimes whose coefficients differ by ``size``, and their formula."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(n), rng.normal(size=(n, q - 1))])
    regime = np.arange(n) * k // n
    coef = 1 + size * ((regime[:, None] + np.arange(q)) % 2)
    df = pd.DataFrame({f"x{i}": x[:, i] for i in range(1, q)}, index=range(n))
    df["y"] = (x * coef).sum(axis=1) + rng.normal(size=n)
    df.index = pd.date_range("2001-01-01", periods=n, freq=freq, name="date")
    return df, "y ~ " + (" + ".join(df.columns[:-1]) or "1")


def segment_cost(x, y, weights=None):
    """Return cost(a, b): the least-squares loss of rows a:b, by SVD."""
    roots = np.sqrt(np.ones(len(y)) if weights is None else weights)

    @cache
    def cost(a, b):
        design, response = x[a:b] * roots[a:b, None], y[a:b] * roots[a:b]
        coef = np.linalg.lstsq(design, response, rcond=1e-9)[0]
        return float(np.sum((response - design @ coef) ** 2))

    return cost


def splits(n, k, min_size, allowed=None):
    """Yield the edges of every split of n rows into k runs."""
    for breaks in combinations(range(1, n) if allowed is None else allowed, k - 1):
        edges = (0, *breaks, n)
        if min(np.diff(edges)) >= min_size:
            yield edges


def enumerate_splits(cost, n, k, min_size, allowed=None):
    """Return (loss, breaks) of the best split, trying every one."""
    return min(
        (sum(cost(a, b) for a, b in pairwise(edges)), list(edges[1:-1]))
        for edges in splits(n, k, min_size, allowed)
    )


def programme(table, k):
    """Return (loss, breaks) by the textbook programme on a table of all segments' costs."""
    best, pointers = table[0], []
    for _ in range(k - 1):
        options = best[:, None] + table
        pointers.append(options.argmin(axis=0))
        best = options.min(axis=0)
    path = [len(table) - 1]
    for pointer in reversed(pointers):
        path.append(int(pointer[path[-1]]))
    return best[-1], path[:0:-1]


def moment_table(x, y, min_size):
    """Return all segments' costs from cumulative moments, which suits well-scaled data only."""
    n, q = x.shape
    z = np.column_stack([x, y])
    sums = np.concatenate([np.zeros((1, q + 1, q + 1)), np.cumsum(z[:, :, None] * z[:, None], 0)])
    table = np.full((n + 1, n + 1), np.inf)
    for a in range(n - min_size + 1):
        m = sums[a + min_size :] - sums[a]
        for i in range(q):
            m = m - m[:, :, i, None] * m[:, None, i] / m[:, i, i, None, None]
        table[a, a + min_size :] = m[:, q, q]
    return table


def positions(res):
    """Return the rows at which a result's regimes start, for data that is in order."""
    return res.regimes["nobs"].cumsum().tolist()[:-1]
