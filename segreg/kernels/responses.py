"""Least-squares segments of many responses on the same regressors, as a bootstrap needs them.

Factors are those of ``kernels.squares``. A row's rotations depend on x alone, so they are
found once and applied to all responses, which lie side by side in the last axis.
"""

from typing import NamedTuple

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.jit import kernel, step
from segreg.kernels.squares import rotation


class Rows(NamedTuple):
    """Regressors (n, q) and responses (n, draws); unit ``u`` is ``cuts[u]:cuts[u + 1]``."""

    x: Floats
    y: Floats
    cuts: Ints


class Factors(NamedTuple):
    """The factors of one run of rows.

    Attributes
    ----------
    x
        Shape (q + 2, q): the factor of x, its columns' sums of squares, and the new row.
    y
        Shape (q + 2, draws): each response's column of the factor, what is left of its new
        value, and its residual sum of squares.
    """

    x: Floats
    y: Floats


@step
def _absorb(rows: Rows, unit: int, factors: Factors) -> None:
    """Add the rows of a unit to the factors."""
    factor, tile = factors
    q, draws = np.uint64(factor.shape[1]), np.uint64(tile.shape[1])
    lengths, rest, left, costs = factor[q], factor[-1], tile[q], tile[-1]
    for row in range(rows.cuts[unit], rows.cuts[unit + 1]):
        for i in range(q):
            rest[i] = rows.x[row, i]
            lengths[i] += rest[i] * rest[i]
        for draw in range(draws):
            left[draw] = rows.y[row, draw]
        weight = 1.0
        for i in range(q):
            value = rest[i]
            factor[i, i], keep, take = rotation(factor[i, i], lengths[i], weight, value)
            weight *= keep
            for j in range(np.uint64(i + 1), q):
                old, new = factor[i, j], rest[j]
                factor[i, j], rest[j] = keep * old + take * new, new - value * old
            for draw in range(draws):
                old, new = tile[i, draw], left[draw]
                tile[i, draw], left[draw] = keep * old + take * new, new - value * old
        for draw in range(draws):
            costs[draw] += weight * left[draw] * left[draw]


@kernel
def running_costs(rows: Rows, units: Ints, factors: Factors, costs: Floats) -> None:
    """Add ``units`` to the factors one by one, noting each response's cost after each."""
    for count in range(len(units)):
        _absorb(rows, units[count], factors)
        for draw in range(costs.shape[1]):
            costs[count, draw] = factors.y[-1, draw]


@kernel
def split_all(rows: Rows, reach: Ints, factors: Factors, best: Floats, previous: Ints) -> None:
    """Run the dynamic programme for every response.

    ``best[m, end]`` falls to the least cost of the units before ``end`` with ``m`` breaks, and
    ``previous[m, end]`` is the last of them. Layer 0 must be filled in, and the others infinite.
    """
    units, draws, costs = len(reach) - 1, np.uint64(best.shape[2]), factors.y[-1]
    for end in range(1, units + 1):
        layers = len(best) - (end < units)
        if end < units and (reach[end] > units or layers == 1):
            continue
        for i in range(len(factors.x)):
            for j in range(factors.x.shape[1]):
                factors.x[i, j] = 0.0
            for draw in range(draws):
                factors.y[i, draw] = 0.0
        for start in range(end - 1, reach[0] - 1, -1):
            _absorb(rows, start, factors)
            if reach[start] > end:
                continue
            for m in range(1, layers):
                before, least, last = best[m - 1, start], best[m, end], previous[m, end]
                if before[0] == np.inf:
                    break
                for draw in range(draws):
                    cost, known = before[draw] + costs[draw], least[draw]
                    last[draw] += (cost <= known) * (start - last[draw])
                    least[draw] = min(cost, known)
