"""Least trimmed squares on segments: a proof for few rows, and a bound for many."""

import math

import numpy as np

from segreg.kernels.arrays import Bools, Floats, Ints
from segreg.kernels.squares import Blocks
from segreg.kernels.trimmed import Path, Tails, explore
from segreg.problem.problem import Problem
from segreg.search.budget import SECOND, Budget
from segreg.search.holding import Split
from segreg.search.least_squares import LeastSquares, row_work

_MOST_ROWS = 150
_MOST_CELLS = 5e7
_BLOCK_OVERHEAD = 8e4


def dropped_rows(problem: Problem) -> int | None:
    """Return how many rows the loss leaves out, if it is the sum of the others' squares."""
    head = problem.loss.head
    return len(problem.y) - head[0] if head is not None and head[1].is_squares else None


def can_branch(problem: Problem, k: int) -> bool:
    """Return whether ``least_trimmed_squares`` takes a problem."""
    n, dropped = len(problem.y), dropped_rows(problem)
    return dropped is not None and n <= _MOST_ROWS and n * n * (k + 1) * dropped <= _MOST_CELLS


def least_trimmed_squares(
    problem: Problem, k: int, dropped: int, cutoff: float, budget: Budget
) -> tuple[float, Split | None]:
    """Return a bound on the trimmed sum of squares, and the best fit if it is below ``cutoff``.

    The bound is 0 if the work does not reach.
    """
    rows, segments = np.column_stack([problem.x, problem.y]), problem.segments
    tails = _solve(rows, *_starts(problem, k), dropped, cutoff, budget)[0]
    if tails is None:
        return 0.0, None
    edges, coef, least = [0], [], float(tails.whole[0, k, dropped])
    if least >= cutoff:
        return cutoff, None
    for regimes in range(k, 0, -1):
        start, entry = edges[-1], (edges[-1], regimes, dropped)
        kept = start + np.flatnonzero(tails.kept[entry][start : tails.ends[entry]])
        coef.append(LeastSquares.of(problem.x[kept], problem.y[kept], np.ones(len(kept))).coef)
        edges.append(int(tails.ends[entry]))
        dropped -= edges[-1] - start - len(kept)
    return least, (segments.labels(np.searchsorted(segments.cuts, edges[1:-1])), np.array(coef))


def trimmed_bound(
    problem: Problem, k: int, dropped: int, price: float, work: float, budget: Budget
) -> float:
    """Return a lower bound on the trimmed sum of squares, from about ``work``.

    All but ``k - 1`` blocks of rows lie within one regime. Each is solved on its own, with a
    price for a dropped row in place of the limit on their number; the best is near ``price``.
    """
    (n, q), rows = problem.x.shape, np.column_stack([problem.x, problem.y])
    least, prices = q + 4, price * np.geomspace(0.02, 2, 24)
    if n / least * _BLOCK_OVERHEAD > work:
        return 0.0
    ideal = min(max(int(math.sqrt(4 * q * n / (k - 1))) if k > 1 else n, least), _MOST_ROWS)
    first, size, costs = 0, least, []
    while first + q < n and budget.work > 0:
        block = rows[first : first + size]
        reach, possible = np.zeros(len(block) + 1, np.int64), np.zeros((len(block) + 1, 1), bool)
        most = min(math.ceil(size * (dropped / n + 0.2)), len(block))
        with budget.at_most(work / 8):
            tails, spent = _solve(block, reach, possible, most, math.inf, budget)
        if tails is not None:  # with yet more rows dropped, the rest may cost nothing
            table = np.append(tails.rest[0, 0], 0.0)[:, None]
            costs.append((table + np.outer(np.arange(most + 2), prices)).min(axis=0))
        first += len(block)
        step = 1 + size // 8
        size = min(size + step, ideal) if 2 * spent < work * size / n else max(size - 1, least)
    totals = np.sort(np.reshape(costs, (-1, len(prices))), axis=0)[::-1][k - 1 :].sum(axis=0)
    return max(float((totals - dropped * prices).max()), 0.0)


def _solve(
    rows: Floats, reach: Ints, possible: Bools, dropped: int, cutoff: float, budget: Budget
) -> tuple[Tails | None, float]:
    """Return the filled tables, unless that is hopeless, and the work that it took."""
    (n, width), k = rows.shape, possible.shape[1]
    whole = np.full((n + 1, k + 1, dropped + 1), np.inf)
    whole[:, 1:][possible], whole[n, 0] = cutoff, 0.0
    ends, kept = np.zeros(whole.shape, np.int64), np.zeros((*whole.shape, n), np.uint8)
    tails = Tails(whole, np.full((n + 1, k, dropped + 1), cutoff), reach, possible, ends, kept)
    drops, tried = np.zeros((2, n + 1), np.int64)
    path = Path(np.zeros((n + 1, width + 2, width)), drops, tried, np.zeros(1))
    blocks = Blocks(np.ascontiguousarray(rows), np.ones(n), np.arange(n + 1))
    node = 20 + row_work(width) + k * dropped
    chunk, start, row, total, at_start = int(0.02 * SECOND / node), n, n, _BLOCK_OVERHEAD, 0.0
    budget.spend(_BLOCK_OVERHEAD)
    while start >= 0:
        if at_start * (start + 1) * (1 + start / 4) > budget.work:  # each start is harder
            return None, total
        budget.spend(0)
        reached, row, left = explore(blocks, tails, path, start, row, chunk)
        work = (chunk - left) * node
        budget.work -= work
        start, total, at_start = reached, total + work, (at_start + work) * (reached == start)
    return tails, total


def _starts(problem: Problem, k: int) -> tuple[Ints, Bools]:
    """Return each row's earliest end of a regime, and whether one with r more can start there."""
    segments, n = problem.segments, len(problem.y)
    reach, possible = np.full(n + 1, n + 1), np.zeros((n + 1, k), bool)
    reach[segments.cuts] = np.append(segments.cuts, n + 1)[
        segments.reach.clip(0, segments.units + 1)
    ]
    earliest = segments.cuts[segments.nearest_split(np.zeros(k - 1, np.int64))]
    latest = segments.cuts[segments.nearest_split(np.full(k - 1, segments.units))]
    possible[0, k - 1] = True
    for r, first, last in zip(range(k - 2, -1, -1), earliest, latest, strict=True):
        possible[segments.cuts, r] = (first <= segments.cuts) & (segments.cuts <= last)
    return reach, possible
