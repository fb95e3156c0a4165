"""Exact segments under the absolute and quantile losses: refinement with another cost."""

import math
from collections.abc import Mapping
from functools import cache
from itertools import pairwise

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.problem.problem import Candidate, Problem
from segreg.search.budget import Budget
from segreg.search.cells import Cells
from segreg.search.linear import Plane, quantile_fit, quantile_work
from segreg.search.quantile_costs import QuantileCosts, Table
from segreg.search.refinement import Passes, Refinement

_MOST_MOVES = 8
_MOST_FENCED = 6


class QuantileRefinement(Refinement):
    """The search for the best split into each of several numbers of regimes."""

    _starts_loose = True  # an outlier inside a cell must not come for free
    _ties_abound = True

    def __init__(self, problem: Problem, ks: list[int], budget: Budget) -> None:
        self._tables = QuantileCosts(problem, budget)
        super().__init__(problem, ks, budget, self._tables)
        self._fit = cache(self._fit_units)
        self._settled: set[bytes] = set()

    def run(self, penalties: Mapping[int, float]) -> None:
        """Search until each k of ``penalties`` is proven, or loses on ``log(cost) + penalty``."""
        self._tables.forget()  # a regime that was too long for other targets may matter now
        if self._budget.work == math.inf:  # a clock may stop even the first round
            with self._budget.stoppable():
                self._settle(max(penalties))
        super().run(penalties)

    def candidate(self, k: int) -> Candidate:
        """Return the best split into ``k`` regimes, with its coefficients."""
        planes = self._planes(self.breaks[k])
        bound = sum(plane.bound for plane in planes) if k in (1, self._units) else self.bounds[k]
        coef = np.array([plane.coef for plane in planes])
        return Candidate(self._segments.labels(self.breaks[k]), coef, bound, tolerance=1e-8)

    def _first_cells(self) -> Cells:
        """Fence in the few values that outweigh a break.

        Inside a cell with room for two breaks such a row would cost nothing, and then no other
        cell could be discarded. So it lies between cells, and those near it are narrow.
        """
        segments, units, sizes = self._segments, self._units, np.abs(self._problem.y)
        gross = np.flatnonzero(sizes > np.median(sizes) * max(len(sizes) / 10, 100))
        if units == 1 or len(gross) > _MOST_FENCED:
            return Cells.everything(units)
        after = segments.cuts.searchsorted(gross, side="right")
        span = np.minimum(segments.reach[after - 1], units) - (after - 1)
        span = np.maximum(span, after - segments.eligible[after])
        fences = after[:, None] + np.outer(span, np.arange(-4, 5)) // 5
        low = np.unique(np.append(fences.clip(1, units), [0, 1, units]))
        return Cells(low, np.append(low[1:] - 1, units))

    def _fewest_cells(self, k: int) -> int:
        return max(24, 3 * k)

    def _drift(self, k: int) -> float:
        return 8 if k == 2 else 1  # its two long runs pivot all the way past the break

    def _learn(
        self, programme: Passes, leave: Floats, after: Floats, targets: Mapping[int, float]
    ) -> None:
        if isinstance(programme, Table):
            self._tables.limit(programme, leave, after, targets)

    def _improve(self, positions: Ints, spread: int, ks: list[int]) -> None:
        """Try breaks at ``positions``, then move each k's breaks to where its fits want them."""
        known = [self.breaks[k] for k in ks if math.isfinite(self.costs[k])]
        self._try(Cells.at(np.concatenate([positions, *known]), self._units), max(ks))
        for k in ks:
            if k > 1:
                self._settle(k)

    def _settle(self, k: int) -> None:
        problem, segments, breaks = self._problem, self._segments, self.breaks[k]
        for _ in range(_MOST_MOVES):
            if breaks.tobytes() in self._settled:
                return
            self._settled.add(breaks.tobytes())
            self._budget.spend(1e5 + 40.0 * k * len(problem.y))
            planes = self._offer(breaks)
            options = problem.all_residuals(np.array([plane.coef for plane in planes]))
            labels = segments.cheapest(problem.loss.distances(options) * problem.weights[:, None])
            breaks = segments.edges(labels)[1:-1]

    def _offer(self, breaks: Ints) -> list[Plane]:
        """Keep a split if it is the best so far, and return its fits."""
        planes, k = self._planes(breaks), len(breaks) + 1
        if (cost := sum(plane.value for plane in planes)) < self.costs[k]:
            self.breaks[k], self.costs[k] = breaks, cost
        return planes

    def _planes(self, breaks: Ints) -> list[Plane]:
        return [self._fit(*span) for span in pairwise([0, *breaks.tolist(), self._units])]

    def _fit_units(self, start: int, stop: int) -> Plane:
        problem, loss = self._problem, self._problem.loss
        rows = slice(*self._segments.cuts[[start, stop]])
        x, y, weights = problem.x[rows], problem.y[rows], problem.weights[rows]
        self._budget.work -= quantile_work(*x.shape)
        return quantile_fit(x, y, weights * loss.steepness, loss.tau, None)
