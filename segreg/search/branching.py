"""Exact segments for any convex loss and any restrictions, by branch and bound on the breaks.

A node gives each break an interval. The rows between two intervals surely belong to one
regime, and the best fit of those rows alone bounds every split in the node.
"""

import heapq
import math
from itertools import count

import numpy as np

from segreg.problem.problem import Candidate, Problem
from segreg.search.budget import Budget
from segreg.search.local import Fit, LocalSearch
from segreg.search.refit import EXACT, Refitter

Ends = tuple[int, ...]
_GAP = 1e-7


def branch_on_breaks(problem: Problem, best: Fit, budget: Budget) -> Candidate:
    """Improve a fit until it is proven or the budget is spent."""
    k, refitter, segments = len(best.coef), Refitter(problem, budget), problem.segments
    cuts, reach = segments.cuts, segments.reach
    latest = segments.eligible - 1
    order, closed = count(), math.inf

    def cutoff() -> float:
        return best.value * (1 - max(budget.gap, _GAP)) - problem.floor

    def visit(low: list[int], high: list[int], inherited: float) -> None:
        """Bound the node whose regime j starts in ``low[j]`` to ``high[j]``, and queue it."""
        nonlocal best, closed
        for j in range(1, k):
            low[j] = max(low[j], reach[min(low[j - 1], segments.units)])
            high[k - j] = min(high[k - j], latest[max(high[k - j + 1], 0)])
        if any(a > b for a, b in zip(low, high, strict=True)):
            return
        budget.spend(4e4 + 5e3 * k)
        cores = [range(cuts[high[j]], cuts[max(low[j + 1], high[j])]) for j in range(k)]
        leaf = low == high
        start = best.coef if problem.restrictions is not None or not leaf else None
        plane = refitter.fit(
            cores, start, _GAP / 10 if leaf else 1e-3, cutoff(), bound_only=not leaf
        )
        bound = max(plane.bound, inherited)
        if leaf and plane.value < best.value:
            best = Fit(
                segments.labels(np.array(low[1:-1], dtype=np.int64)), plane.coef, plane.value
            )
        if leaf or bound >= cutoff():
            closed = min(closed, bound)
        else:  # of equal bounds the newest goes first, to reach a leaf
            heapq.heappush(queue, (bound, -next(order), tuple(low), tuple(high)))

    root = ((0, *[0] * (k - 1), segments.units), (0, *[segments.units] * k))
    queue: list[tuple[float, int, Ends, Ends]] = []
    working = 0.0
    with budget.stoppable():
        visit(list(root[0]), list(root[1]), 0.0)
        while queue and queue[0][0] < cutoff() and budget.work > 0:
            working, _, low, high = heapq.heappop(queue)
            j = int(np.argmax(np.subtract(high, low)))
            middle = (low[j] + high[j]) // 2
            visit(list(low), [*high[:j], middle, *high[j + 1 :]], working)
            visit([*low[:j], middle + 1, *low[j + 1 :]], list(high), working)
            budget.report(best.value, working)
        working = queue[0][0] if queue else math.inf
    return Candidate(best.labels, best.coef, min(working, closed, best.value))


def one_regime(problem: Problem, budget: Budget) -> Candidate:
    """Return the best single fit under a convex loss."""
    labels, coef, _ = LocalSearch(problem, 1, budget, 0).best
    bound = 0.0
    with budget.stoppable():
        coef, _, bound = Refitter(problem, budget).fit(
            [range(len(labels))], gap=max(budget.gap, EXACT)
        )
    return Candidate(labels, coef, bound)
