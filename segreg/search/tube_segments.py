"""Exact segments under the largest residual, by collecting runs of rows that no tube can hold.

The few rows that support a segment's tube prove that any segment around them is as wide. Each
round takes a split that avoids all such runs that are too wide, and its segments add more.
When no split is left, the best one seen is optimal. Unlike a greedy sweep, this holds under
any ``min_size``.
"""

from itertools import pairwise

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.problem import Candidate, Problem
from segreg.problem.structures import Segments
from segreg.search.budget import Budget
from segreg.search.linear import Plane, chebyshev


def narrowest_segments(problem: Problem, k: int, budget: Budget) -> Candidate:
    """Return the split into ``k`` segments whose widest tube is narrowest."""
    segments, loss = problem.segments, problem.loss
    planes: dict[tuple[int, int], Plane] = {}
    runs: list[tuple[float, float, float]] = []  # first unit, last unit, width

    def measure(edges: list[int]) -> float:
        for span in set(pairwise(edges)) - planes.keys():
            start, stop = segments.cuts[list(span)]
            planes[span], support = chebyshev(problem.x[start:stop], problem.y[start:stop])
            budget.work -= 3e5 + 25.0 * (stop - start) * (problem.x.shape[1] + 1)
            rows = start + support if len(support) else [start, stop - 1]
            units = np.searchsorted(segments.cuts, rows, side="right") - 1
            runs.append((units.min(), units.max(), planes[span].bound))
        return max(planes[span].value for span in pairwise(edges))

    best = [0, *segments.even_split(k).tolist(), segments.units]
    width, bound, tried = measure(best), 0.0, set()
    with budget.stoppable():
        while width > problem.resolution and budget.work > 0:
            budget.spend(1e5 * k + 20.0 * k * segments.units + 200 * len(runs))
            target = min(
                width * (1 - max(budget.gap, 5e-7) / loss.power),
                loss.width_of(budget.cutoff) * (1 + 1e-7),
            )
            edges = _avoiding(segments, k, np.array(runs), target)
            if edges is None:
                bound = target
                break
            if tuple(edges) in tried:  # only rounding keeps its proof short of the target
                break
            tried.add(tuple(edges))
            if (found := measure(edges)) < width:
                best, width = edges, found
                budget.report(loss.of_width(width), 0.0)
    bound = bound or _bound(segments, k, np.array(runs))
    coef = np.array([planes[span].coef for span in pairwise(best)])
    return Candidate(segments.labels(np.array(best[1:-1], np.int64)), coef, loss.of_width(bound))


def _avoiding(segments: Segments, k: int, runs: Floats, target: float) -> list[int] | None:
    """Return the edges of a central split with no run as wide as ``target`` in a segment."""
    first, last = runs[runs[:, 2] >= target, :2].astype(np.int64).T
    earliest: Ints = np.zeros(segments.units + 1, np.int64)
    np.maximum.at(earliest, last + 1, first + 1)
    earliest, eligible = np.maximum.accumulate(earliest), segments.eligible
    reached = [np.arange(segments.units + 1) == 0]
    for _ in range(k):
        counts = np.append(0, reached[-1].cumsum())
        reached.append(counts[eligible] > counts[earliest])
    if not reached.pop()[-1]:
        return None
    edges = [segments.units]
    for starts in reversed(reached):
        options = np.flatnonzero(starts[earliest[edges[-1]] : eligible[edges[-1]]])
        edges.append(int(earliest[edges[-1]] + options[len(options) // 2]))
    return edges[::-1]


def _bound(segments: Segments, k: int, runs: Floats) -> float:
    """Return the largest width that the runs collected so far force on every split."""
    widths = np.unique(np.append(runs[:, 2], 0.0))
    low, high = 0, len(widths)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (
            (middle, high)
            if _avoiding(segments, k, runs, widths[middle]) is None
            else (low, middle)
        )
    return float(widths[low])
