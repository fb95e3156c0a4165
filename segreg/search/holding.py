"""How many rows segments can hold within a width: bounds for ordered losses, and proofs."""

import math
from functools import partial

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.inliers import Corners, Layer, hold, hold_in_blocks
from segreg.problem.problem import Problem
from segreg.search.budget import SECOND, Budget

Split = tuple[Ints, Floats]
"""Labels and coefficients."""

_WIDTHS = 16


def corner_work(rows: int, q: int, per_row: float = 0.5) -> float:
    """Return the work of trying every corner of so many rows."""
    corners = sum(math.comb(rows, ties) * 2**ties for ties in range(min(q, rows) + 1))
    return float(min(corners, 10**100)) * (25 + 3 * q + per_row * rows)


def holding_work(problem: Problem, k: int) -> float:
    """Return the work of one call of ``holding``."""
    n, q = problem.x.shape
    return k * corner_work(n, q, 0.5 if problem.segments.units == 1 else 3.0)


def _work_space(edges: Ints, eligible: Ints, before: Ints, q: int) -> tuple[Corners, Layer]:
    n, count = edges[-1], len(edges)
    corners = Corners(
        np.zeros((q + 1, q + 1, n + q)), np.zeros(q + 1, np.int64), np.zeros(n + 1, np.int64)
    )
    after, starts = np.full(count, -n - 1), np.zeros(count, np.int64)
    return corners, Layer(edges, eligible, before, after, starts, np.zeros((count, q)))


def _rows(problem: Problem) -> Floats:
    return np.ascontiguousarray(np.column_stack([problem.x, problem.y]))


def block_bound(problem: Problem, k: int, distances: Floats, work: float, budget: Budget) -> float:
    """Return a lower bound on a monotone loss, from about ``work``; a fit has these distances.

    All but ``k - 1`` blocks of rows lie within one regime. So no fit holds more rows within a
    width than the blocks' own best planes do, which bounds each rank's distance from below.
    """
    (n, q), loss = problem.x.shape, problem.loss
    counted = np.sort(distances)[: n if loss.ranks is None else np.flatnonzero(loss.ranks)[-1] + 1]
    shares = np.arange(1, _WIDTHS + 1) / _WIDTHS
    widths = shares * counted[-1]
    if loss.outliers is None:  # every rank counts, and a few far rows must not stretch the steps
        widths = np.sort(np.append(widths[1::2], np.quantile(counted, shares[::2])))
    size, ideal = min(q + 1, n), min(n, math.sqrt(4 * q * n / (k - 1)) if k > 1 else n)

    def block_work(rows: int) -> float:
        return _WIDTHS * corner_work(rows, q)

    def affordable(rows: int) -> bool:
        return block_work(rows) <= min(work * rows / n, 0.3 * SECOND)

    if block_work(size) * n / size > 4 * work:
        return 0.0
    while (larger := size + 1 + size // 16) <= ideal and affordable(larger):
        size = larger
    size = n // -(-n // size) if n // -(-n // size) > q else size
    rows, held = _rows(problem), np.zeros((n // size, _WIDTHS), np.int64)

    def count(blocks: Ints) -> None:
        space = _work_space(np.array([0, size]), np.arange(2), np.zeros(2, np.int64), q)
        hold_in_blocks(rows[blocks[0] * size :], widths, held[blocks[0] : blocks[-1] + 1], *space)

    jobs = min(int(len(held) * block_work(size) / 2e7) + 1, len(held))
    batches = np.array_split(np.arange(len(held)), jobs)
    budget.map_counted(count, batches, len(held) * block_work(size) / jobs)
    beyond = (size - np.sort(held, axis=0)[k - 1 :]).sum(axis=0)
    least = np.zeros(n)
    for width, far in zip(widths, beyond, strict=True):
        least[n - far :] = width
    return loss.value(least, problem.weights)


def holding(problem: Problem, k: int, width: float, wanted: int, budget: Budget) -> Split | None:
    """Return a fit with ``wanted`` rows within ``width``, or None if there is none."""
    (n, q), segments, rows = problem.x.shape, problem.segments, _rows(problem)
    work = holding_work(problem, 1)
    # Early first rows have far more corners after them.
    shares = np.linspace(1, 0, int(work / (0.05 * SECOND)) + 2) ** (1 / q)
    firsts = np.unique(np.round(n * (1 - shares)).astype(np.int64)).tolist()

    def extend(before: Ints, job: int) -> Layer:
        corners, layer = _work_space(segments.cuts, segments.eligible, before, q)
        hold(rows, width, firsts[job], firsts[job + 1], corners, layer)
        return layer

    before, layers = np.where(segments.cuts == 0, 0, -n - 1), []
    for _ in range(k):
        jobs = range(len(firsts) - 1)
        layers.append(budget.map_counted(partial(extend, before), jobs, work / len(jobs)))
        before = np.max([layer.after for layer in layers[-1]], axis=0)
        before[before < 0] = -n - 1
    if before[-1] < wanted:
        return None
    edges, coef = [segments.units], []
    for parts in reversed(layers):
        layer = parts[int(np.argmax([part.after[edges[-1]] for part in parts]))]
        coef.append(layer.coef[edges[-1]])
        edges.append(int(layer.starts[edges[-1]]))
    return segments.labels(np.array(edges[-2:0:-1], np.int64)), np.array(coef[::-1])
