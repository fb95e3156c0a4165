"""Exact constant regimes under a quantile loss, by refining cells of levels.

Some value of y is a best level for each regime. Within a cell of such values, fixing each row's
side makes the loss linear and never larger, so the cell's two ends bound it. One pass bounds
all splits at once; cells and positions that cannot beat the best split are discarded, and the
other cells divided. A pass takes time in proportion to the rows, and not to their pairs.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from segreg.kernels.arrays import Floats, Ints
from segreg.kernels.levels import Lanes, Series, advance
from segreg.problem.problem import Problem
from segreg.search.budget import SECOND, Budget
from segreg.search.cells import Cells
from segreg.search.linear import Plane
from segreg.search.quantile_segments import QuantileRefinement

_FIRST_CELLS = 32
_NO_LIMIT = 1e300


def _work(rows: int, positions: int, lanes: int, k: int) -> float:
    return 3e4 + (rows + 2 * k * positions) * (4 + 0.1 * lanes)


@dataclass(frozen=True, eq=False)
class _Passes:
    """The programme on single positions, with each regime at one of ``levels``."""

    series: Series
    following: Ints
    tau: float
    levels: Floats
    sides: Floats
    budget: Budget

    @property
    def eligible(self) -> Ints:
        return self.series.eligible

    @cached_property
    def reversed(self) -> "_Passes":
        y, weights, edges, eligible = self.series
        rows = y[::-1].copy(), weights[::-1].copy()
        series = Series(*rows, edges[-1] - edges[::-1], self.following[::-1].copy())
        return _Passes(series, eligible[::-1], self.tau, self.levels, self.sides, self.budget)

    def costs_into(self, cell: int) -> Floats:
        y, weights, edges, _ = self.reversed.series
        series = Series(y, weights, edges[-1 - cell :], np.arange(cell + 1).clip(0, 1))
        return self.sweep(series, 1)[0][1, ::-1][: self.eligible[cell]]

    def forward(self, k: int) -> tuple[Floats, Floats]:
        best = self.sweep(self.series, k - 1)[0][1:]
        return best, best

    def sweep(self, series: Series, k: int, room: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the least cost of 0 to ``k`` regimes up to each position, and the misses."""
        positions, count = len(series.edges), len(self.levels)
        best, state = np.full((k + 1, positions), np.inf), np.full((k + 3, count), np.inf)
        best[0, 0] = state[:2] = 0.0
        lanes = Lanes(self.levels, self.sides, state[0], state[1], state[3:], state[2])
        room = np.full_like(best, _NO_LIMIT) if room is None else room
        work = _work(series.edges[-1] - series.edges[0], positions, count, k)
        size = int(positions * 0.05 * SECOND / work) + 1
        for first in range(1, positions, size):
            stop = min(first + size, positions)
            self.budget.spend(work * (stop - first) / positions)
            advance(series, self.tau, lanes, first, stop, best, room)
        return best, lanes.misses


class LevelRefinement(QuantileRefinement):
    """The search for problems whose only regressor is 1."""

    def __init__(self, problem: Problem, ks: list[int], budget: Budget) -> None:
        super().__init__(problem, ks, budget)
        self._tau = problem.loss.tau
        self._weights = problem.weights * problem.loss.steepness
        self._values = np.unique(problem.y)

    def run(self, penalties: Mapping[int, float]) -> None:
        """Search until each k of ``penalties`` is proven, or loses on ``log(cost) + penalty``."""
        points = Cells(*[np.arange(self._units + 1)] * 2)
        cells = Cells(np.array([0]), np.array([len(self._values) - 1]))
        with self._budget.stoppable():
            while targets := self._targets(penalties):
                k, sizes = max(targets), cells.sizes
                size = -(-sizes.sum() // max(_FIRST_CELLS, 3 * np.count_nonzero(sizes > 2)))
                cells = cells.split(max(min(size, -(-sizes.max() // 3)), 2))
                passes = self._passes(points, cells)
                work = 2 * _work(len(self._weights), len(points), 2 * len(cells), k)
                if work > self._budget.work and math.isfinite(self.costs[k]):
                    return
                if cells.sizes.max() <= 2:  # every value is a lane, with the rows' true sides
                    self._raise_bounds(targets, self._follow(passes, points, k), exact=True)
                    return
                points, cells = self._narrow(passes, points, cells, penalties)

    def _narrow(
        self, passes: _Passes, points: Cells, cells: Cells, penalties: Mapping[int, float]
    ) -> tuple[Cells, Cells]:
        """Improve the splits and their bounds; return the positions and levels that are left."""
        targets = self._targets(penalties)
        most = max(targets)
        after = passes.sweep(passes.reversed.series, most)[0][:, ::-1]
        totals = {k: float(after[k, 0]) for k in targets}
        # Better splits are yet to be found, so misses are first measured from the bounds.
        room = np.full_like(after, -np.inf)
        spare = max(targets[k] - totals[k] for k in targets)
        spare = min(max(spare, 0.0), 2 * float(self._weights @ np.abs(self._problem.y)))
        for k in targets:
            if math.isfinite(totals[k]):
                room[: k + 1] = np.maximum(room[: k + 1], totals[k] + spare - after[k::-1])
        before, misses = passes.sweep(passes.series, most, room)
        through = {k: before[1:k] + after[k - 1 : 0 : -1] for k in targets}
        for costs in through.values():
            self._offer(self._segments.nearest_split(np.sort(points.low[costs.argmin(axis=1)])))
        self._raise_bounds(targets, totals)
        targets = self._targets(penalties)
        alive = np.zeros(len(points), bool)
        for k, target in targets.items():
            alive |= (through[k] <= target).any(axis=0)
        needed = max([0.0, *(target - totals[k] for k, target in targets.items())])
        useful = misses.reshape(2, -1).min(axis=0) + spare <= needed + self._source.rounding(spare)
        return points.keep(alive), Cells(cells.low[useful], cells.high[useful])

    def _passes(self, points: Cells, cells: Cells) -> _Passes:
        low, high, sides = self._values[[cells.low, cells.high, cells.middles]]
        # In a cell of outliers all rows lie outward, or those near its inner end would be free.
        wide = (high - low > 8 * np.sort(high - low)[len(cells) // 2]) & (cells.sizes > 2)
        sides = np.where(wide, np.where(low > 0, low, self._values[cells.high - 1]), sides)
        eligible, following = points.partners(self._segments)
        series = Series(self._problem.y, self._weights, self._segments.cuts[points.low], eligible)
        levels, sides = np.append(low, high), np.append(sides, sides)
        return _Passes(series, following, self._tau, levels, sides, self._budget)

    def _fit_units(self, start: int, stop: int) -> Plane:
        rows = slice(*self._segments.cuts[[start, stop]])
        y, weights = self._problem.y[rows], self._weights[rows]
        if not weights.min() == weights.max() > 0:
            return super()._fit_units(start, stop)
        self._budget.work -= 2e4 + 10 * len(y)
        rank = max(math.ceil(self._tau * len(y) - 1e-9) - 1, 0)
        level = np.partition(y, rank)[rank]
        cost = float(weights @ ((y - level) * (self._tau - (y < level))))
        return Plane(np.array([level]), cost, cost)


def quantile_search(problem: Problem, ks: list[int], budget: Budget) -> QuantileRefinement:
    """Return the quickest exact search for segments under a plain quantile loss."""
    constant = problem.x.shape[1] == 1 and (problem.x == 1).all()
    return (LevelRefinement if constant else QuantileRefinement)(problem, ks, budget)
